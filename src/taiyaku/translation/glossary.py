"""Source terms that have one fixed translation."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs
from taiyaku.text.languages import LanguagePair, check_language_order
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX, PlaceholderSyntax, find_placeholders
from taiyaku.utils.errors import UserError

# Two letters of a script with word spaces, or two katakana: ペン is not a word of ペンギン.
_INSIDE_WORD = re.compile(r"[^\W\u0e00-\u109f\u1780-\u17ff\u2e80-\U0003ffff]{2}|[ァ-ヺー]{2}")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n\"“‘«¿¡(>])\W*$")
_SENTENCE_START_CONTEXT = 8  # characters
_PLURAL_ENDING = re.compile(r"(?:(?<=[a-z]{3})s|(?<=[sxzh])es)\b")
MAX_ENDING_LENGTH = 3  # of the target term, where the source term is a plural


class TermMatch(NamedTuple):
    start: int
    end: int
    translation: str
    is_inflected: bool = False


class Glossary:
    def __init__(self, terms: Mapping[str, str]) -> None:
        entries = ((normalize_line(term), normalize_line(translation)) for term, translation in terms.items())
        self.terms = {term: translation for term, translation in entries if term and translation}
        self._lengths_by_initial: dict[str, set[int]] = defaultdict(set)
        self._terms_by_lowercase: dict[str, list[str]] = defaultdict(list)
        for term in self.terms:
            self._terms_by_lowercase[term.lower()].append(term)
            self._lengths_by_initial[term[0].lower()].add(len(term))

    def __len__(self) -> int:
        return len(self.terms)

    def reversed(self) -> "Glossary":
        """Return the glossary for the opposite direction. Of terms that share a translation, the first is kept."""
        return Glossary({translation: term for term, translation in reversed(self.terms.items())})

    def find_terms(self, text: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> list[TermMatch]:
        """Return the matches outside placeholders, in order. Of two that overlap, the longer is kept."""
        candidates = []
        for start, character in enumerate(text):
            for length in self._lengths_by_initial.get(character.lower(), ()):
                if start + length <= len(text) and _is_word_boundary(text, start):
                    candidates += self._match_term(text, start, start + length)
        used_indices = {index for match in find_placeholders(text, syntax) for index in range(match.start, match.end)}
        matches = []
        for candidate in sorted(candidates, key=lambda match: (match.start - match.end, match.is_inflected)):
            indices = range(candidate.start, candidate.end)
            if used_indices.isdisjoint(indices):
                used_indices.update(indices)
                matches.append(candidate)
        return sorted(matches)

    def _match_term(self, text: str, start: int, end: int) -> list[TermMatch]:
        """A term's capitals must match, and its lower-case letters match in either case. A plural ending may follow."""
        phrase = text[start:end]
        for term in sorted(self._terms_by_lowercase.get(phrase.lower(), ()), key=phrase.__ne__):
            if all(expected == actual or expected.islower() for expected, actual in zip(term, phrase, strict=False)):
                if _is_word_boundary(text, end):
                    return [TermMatch(start, end, self.terms[term])]
                if ending := _PLURAL_ENDING.match(text, end):
                    return [TermMatch(start, ending.end(), self.terms[term], is_inflected=True)]
        return []


def _is_word_boundary(text: str, index: int) -> bool:
    return index == 0 or not _INSIDE_WORD.match(text, index - 1)


def find_missing_terms(matches: list[TermMatch], translation: str) -> list[TermMatch]:
    """Return the matches whose target term occurs in `translation` fewer times than it is required."""
    if not matches:
        return []
    required_counts = Counter(match.translation for match in matches)
    inflected_terms = {match.translation for match in matches if match.is_inflected}
    return [
        match
        for match in matches
        if _count_term(match.translation, translation, match.translation in inflected_terms)
        < required_counts[match.translation]
    ]


def _count_term(term: str, text: str, is_inflected: bool) -> int:
    """Count whole words with the term's case, or with an initial capital at the start of a sentence."""
    count = 0
    for match in re.finditer(f"(?i:{re.escape(term[0])}){re.escape(term[1:])}", text):
        start, end = match.span()
        is_sentence_start = _SENTENCE_START.search(text, max(start - _SENTENCE_START_CONTEXT, 0), start)
        has_case = match[0] == term or (match[0][0].isupper() and is_sentence_start)
        ends = range(end, end + MAX_ENDING_LENGTH + 1) if is_inflected else [end]
        if has_case and _is_word_boundary(text, start) and any(_is_word_boundary(text, index) for index in ends):
            count += 1
    return count


def read_glossary(path: str | Path, options: ReaderOptions) -> Glossary:
    terms: dict[str, str] = {}
    for term, translation in filter(all, read_pairs(path, options)):
        if terms.setdefault(term, translation) != translation:
            raise UserError(f"{path} translates {term!r} as both {terms[term]!r} and {translation!r}. Keep one.")
    if not terms:
        raise UserError(f"{path} has no terms. A glossary needs the columns {options.source} and {options.target}.")
    check_language_order(terms.items(), options.source, options.target)
    return Glossary(terms)


type GlossarySource = Glossary | Mapping[str, str] | str | Path


def resolve_glossary(glossary: GlossarySource | None, language_pair: LanguagePair) -> Glossary | None:
    if isinstance(glossary, str | Path):
        return read_glossary(glossary, ReaderOptions(*language_pair))
    if isinstance(glossary, Mapping):
        return Glossary(glossary)
    return glossary
