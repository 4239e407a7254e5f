"""Check a translation against its source: numbers, placeholders, their order, tag pairs and the accelerator."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from taiyaku.text.accelerators import blank_accelerator_suffixes, find_accelerators
from taiyaku.text.entities import blank_entities
from taiyaku.text.field_order import is_positional, number_fields
from taiyaku.text.numbers import compare_numbers
from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    PlaceholderMatch,
    PlaceholderSyntax,
    blank_placeholders,
    find_placeholders,
    pair_tags,
)

ProblemKind = Literal[
    "number_lost",
    "number_altered",
    "number_invented",
    "placeholder_lost",
    "placeholder_invented",
    "placeholder_order",
    "tag_order",
    "accelerator",
]


class Problem(NamedTuple):
    """`span` is a pair of character offsets into the text that `side` names."""

    kind: ProblemKind
    side: Literal["source", "translation"]
    span: tuple[int, int]
    message: str


def verify_translation(
    source: str,
    translation: str,
    source_language: str,
    target_language: str,
    syntax: PlaceholderSyntax = DEFAULT_SYNTAX,
) -> list[Problem]:
    """Return the problems of `translation`. Verify an ICU message branch by branch."""
    expected = find_placeholders(source, syntax)
    actual = find_placeholders(translation, syntax)
    problems: list[Problem] = []
    if expected or actual:
        problems += _check_placeholders(expected, actual, syntax) or _check_tag_order(expected, actual)
    problems += _check_accelerator(source, translation, syntax)
    source = blank_accelerator_suffixes(blank_entities(blank_placeholders(source, expected)))
    translation = blank_accelerator_suffixes(blank_entities(blank_placeholders(translation, actual)))
    problems += _check_numbers(source, translation, source_language, target_language)
    return problems


def _check_placeholders(
    expected: list[PlaceholderMatch], actual: list[PlaceholderMatch], syntax: PlaceholderSyntax
) -> list[Problem]:
    expected_keys = number_fields(expected, syntax)
    actual_keys = number_fields(actual, syntax)
    expected_texts = [placeholder.text for placeholder in expected]
    actual_texts = [placeholder.text for placeholder in actual]
    positional = [placeholder for placeholder in actual if is_positional(placeholder, syntax)]
    has_same_arguments = Counter(expected_keys) == Counter(actual_keys)
    if Counter(expected_texts) == Counter(actual_texts):
        if has_same_arguments:
            return []
        message = "The translation reorders format fields that have no argument numbers."
        return [Problem("placeholder_order", "translation", (positional[0].start, positional[-1].end), message)]
    # A format string cannot mix numbered and positional fields.
    if has_same_arguments and not positional:
        return []
    problems = []
    for start, end, text, _ in _find_surplus(expected, actual_texts):
        problems.append(Problem("placeholder_lost", "source", (start, end), f"The translation lacks {text!r}."))
    for start, end, text, _ in _find_surplus(actual, expected_texts):
        message = f"The translation has an extra {text!r}."
        problems.append(Problem("placeholder_invented", "translation", (start, end), message))
    return problems


def _find_surplus(placeholders: list[PlaceholderMatch], other_texts: list[str]) -> Iterator[PlaceholderMatch]:
    remaining = Counter(other_texts)
    for placeholder in placeholders:
        remaining[placeholder.text] -= 1
        if remaining[placeholder.text] < 0:
            yield placeholder


def _check_tag_order(expected: list[PlaceholderMatch], actual: list[PlaceholderMatch]) -> list[Problem]:
    if _count_nested_pairs(actual) >= _count_nested_pairs(expected):
        return []
    message = "The translation closes a tag before it opens, or its tag pairs overlap."
    return [Problem("tag_order", "translation", (actual[0].start, actual[-1].end), message)]


def _count_nested_pairs(placeholders: list[PlaceholderMatch]) -> int:
    closing_indices: list[int] = []
    pair_count = 0
    for opening, closing in sorted(pair_tags(match.text if match.kind == "tag" else "" for match in placeholders)):
        while closing_indices and closing_indices[-1] < opening:
            closing_indices.pop()
        pair_count += not closing_indices or closing < closing_indices[-1]
        closing_indices.append(closing)
    return pair_count


def _check_accelerator(source: str, translation: str, syntax: PlaceholderSyntax) -> list[Problem]:
    expected = find_accelerators(source, syntax)
    if len(expected) != 1:
        return []
    marker, _, start, end = expected[0]
    expected_count = len(find_accelerators(source, syntax, marker))
    actual_count = len(find_accelerators(translation, syntax, marker))
    if actual_count == expected_count:
        return []
    message = f"Expected {expected_count} accelerator marked with {marker!r}, but the translation has {actual_count}."
    return [Problem("accelerator", "source", (start, end), message)]


def _check_numbers(source: str, translation: str, source_language: str, target_language: str) -> Iterator[Problem]:
    lost, invented = compare_numbers(source, translation, source_language, target_language)
    for old, new in zip(lost, invented, strict=False):
        message = f"The number {source[old.start : old.end]} became {translation[new.start : new.end]}."
        yield Problem("number_altered", "translation", (new.start, new.end), message)
    for start, end, *_ in lost[len(invented) :]:
        yield Problem("number_lost", "source", (start, end), f"The translation lacks the number {source[start:end]}.")
    for start, end, *_ in invented[len(lost) :]:
        message = f"The number {translation[start:end]} is not in the source."
        yield Problem("number_invented", "translation", (start, end), message)
