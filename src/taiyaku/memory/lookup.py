"""Decides, for each text of a translation call, whether a stored translation is reused or only guides the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from taiyaku.formats.inline_tags import remove_inline_codes
from taiyaku.memory.matches import Match
from taiyaku.memory.repair import MatchRepairer
from taiyaku.memory.store import TranslationMemory
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholder_syntax import PlaceholderSyntax, find_placeholders
from taiyaku.text.spans import keep_outer_whitespace
from taiyaku.text.verification import verify_translation

MATCH_COUNT = 8
MAX_FUZZY_CHARACTERS = 5000  # a longer text is matched exactly, or sentence by sentence


class ReusedTranslation(NamedTuple):
    text: str
    match: Match


class MemoryLookup:
    """Later `memories` win. Searches are cached, so one instance serves one call."""

    def __init__(
        self, memories: Sequence[TranslationMemory], language_pair: LanguagePair, syntax: PlaceholderSyntax
    ) -> None:
        self.memories = memories[::-1]
        self.language_pair = language_pair
        self.syntax = syntax
        self._matches_by_text: dict[str, list[Match]] = {}

    def find_translation(self, text: str) -> ReusedTranslation | None:
        """Return the exact match, or else the best one that a rule can repair."""
        for memory in self.memories:
            if (match := memory.find_exact_match(text)) and not self._breaks_format(match):
                # A TMX or XLIFF target may have formatting that its source lacks, for which a document has no markup.
                target = remove_inline_codes(match.target, match.source)
                return ReusedTranslation(keep_outer_whitespace(text, target), match)
        # An excerpt's two sides are paired by position alone, which is not reliable enough to reuse one unedited.
        matches = [match for match in self.find_matches(text) if not match.is_excerpt]
        if matches:
            repairer = MatchRepairer(text.strip(), self.language_pair, self.syntax)
            for match in matches:
                if translation := repairer.repair_target(match.source, match.target):
                    return ReusedTranslation(keep_outer_whitespace(text, translation), replace(match, kind="repaired"))
        return None

    def find_matches(self, text: str) -> list[Match]:
        """Return the best fuzzy matches first."""
        if len(text) > MAX_FUZZY_CHARACTERS:
            return []
        if text not in self._matches_by_text:
            matches_by_source: dict[str, Match] = {}
            for memory in self.memories:
                for match in memory.find_fuzzy_matches(text, MATCH_COUNT):
                    matches_by_source.setdefault(match.source, match)
            matches = sorted(matches_by_source.values(), key=lambda match: -match.similarity)
            self._matches_by_text[text] = matches[:MATCH_COUNT]
        return self._matches_by_text[text]

    def _breaks_format(self, match: Match) -> bool:
        """Whether the text is declared as a format string, and the stored translation would fail to format."""
        if self.syntax.dialect in ("", "none"):
            return False
        field_spans = {
            (side, (placeholder.start, placeholder.end))
            for side, text in (("source", match.source), ("translation", match.target))
            for placeholder in find_placeholders(text, self.syntax)
            if placeholder.kind == "field"
        }
        return any(
            problem.kind == "placeholder_order"
            or (problem.kind.startswith("placeholder") and (problem.side, problem.span) in field_spans)
            for problem in verify_translation(match.source, match.target, *self.language_pair, self.syntax)
        )
