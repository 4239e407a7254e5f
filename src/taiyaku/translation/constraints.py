"""What one sentence's translation must contain, and the escalating ways to get it from a model."""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from taiyaku.text.entities import blank_entities
from taiyaku.text.languages import LanguagePair
from taiyaku.text.numbers import Number, compare_numbers, extract_numbers, localize_number
from taiyaku.text.placeholder_syntax import PlaceholderSyntax, blank_placeholders, find_placeholders
from taiyaku.text.placeholders import FixedSpan
from taiyaku.text.strings import has_fields_in_order
from taiyaku.translation.glossary import TermMatch, find_missing_terms

MIN_LENGTH_FRACTION = 0.4  # of the expected length outside terms and numbers; less means that the rest was dropped
# A code such as A4 or 3D, or a range, is masked whole. An ordinal's suffix is masked with it, and then dropped.
_CODE_PREFIX = re.compile(r"[A-Za-z]{1,8}$")
_CODE_SUFFIX = re.compile(r"(?P<ordinal>(?:st|nd|rd|th)\b)|[A-Z][A-Za-z]{0,7}| ?[-–～:] ?[A-Z]{0,3}\d+(?![.,]?\d)")


class Strategy(IntEnum):
    """In the order tried. A mask hides its text's meaning from the model, so masks come late and few."""

    PROJECT_TAGS = 0
    BIAS_MISSING = 1
    MASK_MISSING = 2
    MASK_ALL = 3
    MASK_ALL_AND_BAN_SYNTAX = 4


@dataclass(slots=True)
class Violations:
    missing_terms: list[TermMatch] = field(default_factory=list)
    missing_numbers: list[Number] = field(default_factory=list)
    invented_count: int = 0  # numbers and placeholders that the source lacks
    other_count: int = 0
    has_invalid_tags: bool = False

    @property
    def count(self) -> int:
        return (
            len(self.missing_terms)
            + len(self.missing_numbers)
            + self.invented_count
            + self.other_count
            + self.has_invalid_tags
        )


class SentenceConstraints:
    """With `is_plain`, only the glossary's terms are enforced."""

    def __init__(
        self,
        sentence: str,
        terms: list[TermMatch],
        language_pair: LanguagePair,
        syntax: PlaceholderSyntax,
        is_plain: bool,
    ) -> None:
        self.sentence = sentence
        self.terms = terms
        self.language_pair = language_pair
        self.syntax = syntax
        self.is_plain = is_plain
        self.min_letter_count = 0.0
        self.placeholder_count, self.blanked_sentence = self._blank_placeholders(sentence)

    def _blank_placeholders(self, text: str) -> tuple[int, str]:
        placeholders = find_placeholders(text, self.syntax)
        return len(placeholders), blank_entities(blank_placeholders(text, placeholders))

    def find_violations(self, translation: str) -> Violations:
        missing_terms = find_missing_terms(self.terms, translation)
        if self.is_plain:
            return Violations(missing_terms, other_count=self._is_truncated(translation))
        placeholder_count, blanked_translation = self._blank_placeholders(translation)
        missing_numbers, invented_numbers = compare_numbers(
            self.blanked_sentence, blanked_translation, *self.language_pair
        )
        is_reordered = (
            self.placeholder_count > 1 and self.syntax.needs_field_order and not has_fields_in_order(translation)
        )
        return Violations(
            missing_terms,
            missing_numbers,
            invented_count=len(invented_numbers) + max(0, placeholder_count - self.placeholder_count),
            other_count=is_reordered + (placeholder_count < self.placeholder_count) + self._is_truncated(translation),
        )

    def set_min_length(self, free_translation: str) -> None:
        """From now on, reject a translation that has its terms at the cost of the rest of the sentence."""
        source_count = _count_letters(self.sentence)
        term_count = sum(_count_letters(self.sentence[term.start : term.end]) for term in self.terms)
        expected_count = _count_letters(free_translation) * (1 - term_count / max(1, source_count))
        self.min_letter_count = MIN_LENGTH_FRACTION * expected_count

    def _is_truncated(self, translation: str) -> bool:
        if not self.min_letter_count:
            return False
        for term in self.terms:
            translation = translation.replace(term.translation, "", 1)
        return _count_letters(translation) < self.min_letter_count

    def get_fixed_spans(self, strategy: Strategy, violations: Violations) -> list[FixedSpan]:
        """Return the terms and numbers that `strategy` biases or masks."""
        terms = violations.missing_terms
        numbers = violations.missing_numbers
        if strategy >= Strategy.MASK_ALL:
            terms = self.terms
            numbers = [] if self.is_plain else extract_numbers(self.blanked_sentence, self.language_pair.source)
        term_spans = [FixedSpan(term.start, term.end, term.translation, is_term=True) for term in terms]
        # A code can hold several numbers, as in H2SO4. Each then has a narrower span to fall back on.
        number_spans = [self._get_number_span(number) for number in numbers]
        return term_spans + list(map(self._extend_to_code, number_spans)) + number_spans

    def _get_number_span(self, number: Number) -> FixedSpan:
        text = localize_number(self.sentence[number.start : number.end], *self.language_pair)
        has_sign = self.sentence[: number.start].endswith(("-", "−")) and len(number.readings) == 1
        start = number.start - 1 if has_sign else number.start
        return FixedSpan(start, number.end, self.sentence[start : number.start] + text)

    def _extend_to_code(self, span: FixedSpan) -> FixedSpan:
        start, end, text = span[:3]
        if prefix := _CODE_PREFIX.search(self.blanked_sentence, max(0, start - 8), start):
            start = prefix.start()
            text = prefix[0] + text
        if suffix := _CODE_SUFFIX.match(self.blanked_sentence, end):
            end = suffix.end()
            text += "" if suffix["ordinal"] else suffix[0]
        return FixedSpan(start, end, text)


def _count_letters(text: str) -> int:
    return sum(map(str.isalpha, text))
