"""The pipeline's view of translation memories: results that need no model, and the matches that guide it."""

from collections.abc import Iterable

from taiyaku.memory.lookup import MemoryLookup
from taiyaku.memory.matches import Match
from taiyaku.text.languages import LanguagePair
from taiyaku.text.verification import verify_translation
from taiyaku.translation.glossary import find_missing_terms
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.results import ScoredText, TranslationResult, make_result

MAX_GUIDING_MATCHES = 4
SIMILARITY_MARGIN = 20  # below the best match


class MemoryReuse:
    def __init__(self, language_pair: LanguagePair, options: TranslationOptions) -> None:
        self.language_pair = language_pair
        self.options = options
        self.lookup = MemoryLookup(options.memories, language_pair, options.syntax)

    def find_results(self, texts: Iterable[str]) -> dict[str, TranslationResult]:
        return {text: result for text in texts if (result := self.find_result(text))}

    def find_result(self, text: str) -> TranslationResult | None:
        """An exact match is approved, so it is returned even if it lacks a glossary term, which is then reported."""
        reused = self.lookup.find_translation(text)
        if reused is None:
            return None
        glossary = self.options.glossary
        terms = glossary.find_terms(text, self.options.syntax) if glossary else []
        result = make_result([ScoredText(reused.text, 0.0)])
        result.match = reused.match
        result.missed_terms = [text[term.start : term.end] for term in find_missing_terms(terms, reused.text)]
        return None if result.missed_terms and reused.match.kind != "exact" else result

    def find_partial_result(self, text: str) -> TranslationResult | None:
        """Like `find_result`, for a part of a string. It must pass verification, which the whole string will face."""
        result = self.find_result(text)
        if result is None or verify_translation(text, result.text, *self.language_pair, self.options.syntax):
            return None
        return result

    def find_guiding_matches(self, sentence: str) -> list[Match]:
        matches = self.lookup.find_matches(sentence)[:MAX_GUIDING_MATCHES]
        return [match for match in matches if match.similarity >= matches[0].similarity - SIMILARITY_MARGIN]
