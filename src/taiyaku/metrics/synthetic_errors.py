"""Generates translations with a dropped or repeated phrase, to evaluate error detectors.

These errors follow phrase boundaries, whereas the errors used in training are random token spans.
"""

import random
import re
from collections.abc import Sequence

from taiyaku.metrics.phrases import find_optional_spans, find_phrase_spans
from taiyaku.text.languages import lacks_word_spaces
from taiyaku.text.spans import Span

ERROR_KINDS = ("dropped", "dropped, fluent", "repeated")
MIN_DROPPED_FRACTION = 0.15
MAX_DROPPED_FRACTION = 0.4

_FINAL_PUNCTUATION = re.compile(r"[\s.!?。．！？]+")


def generate_synthetic_errors(references: Sequence[str], language: str, seed: int = 1) -> dict[str, list[str | None]]:
    """Return a corrupted copy of each reference by error kind, or None where the sentence allows no such error."""
    generator = random.Random(seed)
    errors: dict[str, list[str | None]] = {kind: [] for kind in ERROR_KINDS}
    for reference in references:
        # The final punctuation is kept, because its absence would reveal the error.
        text, ending = _split_final_punctuation(reference.strip())
        phrases = find_phrase_spans(text, language)
        optional_spans = find_optional_spans(text, language)
        is_unspaced = lacks_word_spaces(language) and text.count(" ") < len(phrases) - 1
        corrupted_texts = {
            "dropped": _drop_phrases(text, phrases, generator),
            "dropped, fluent": _delete_span(text, generator.choice(optional_spans)) if optional_spans else None,
            "repeated": _repeat_phrase(text, phrases, "" if is_unspaced else " ", generator),
        }
        for kind, corrupted_text in corrupted_texts.items():
            errors[kind].append(corrupted_text + ending if corrupted_text else None)
    return errors


def _split_final_punctuation(sentence: str) -> tuple[str, str]:
    # Matching the reversed text takes linear time, whereas a search for a pattern that ends in `$` is quadratic.
    match = _FINAL_PUNCTUATION.match(sentence[::-1])
    boundary = len(sentence) - (match.end() if match else 0)
    return sentence[:boundary], sentence[boundary:]


def _delete_span(text: str, span: Span) -> str:
    start, end = span
    remainder = (text[:start] + text[end:]).strip().rstrip(",、，")
    return remainder[:1].upper() + remainder[1:] if text[0].isupper() else remainder


def _drop_phrases(text: str, phrases: list[Span], generator: random.Random) -> str | None:
    candidates = [
        (start, end)
        for index, (start, _) in enumerate(phrases)
        for _, end in phrases[index:]
        if MIN_DROPPED_FRACTION <= (end - start) / len(text) <= MAX_DROPPED_FRACTION
    ]
    return _delete_span(text, generator.choice(candidates)) if candidates else None


def _repeat_phrase(text: str, phrases: list[Span], separator: str, generator: random.Random) -> str | None:
    """Insert a copy of a phrase directly after it or, with equal probability, after it or any later phrase."""
    if len(phrases) < 2:
        return None
    index = generator.randrange(len(phrases) - 1)
    start, end = phrases[index]
    position = end
    if generator.random() >= 0.5:
        _, position = generator.choice(phrases[index:-1])
    return text[:position] + text[start:end].strip() + separator + text[position:]
