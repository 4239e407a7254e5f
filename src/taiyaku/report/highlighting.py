"""Splits text into fragments, so that a page or the terminal can highlight spans."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from taiyaku.text.normalization import normalize_line
from taiyaku.text.words import find_word_spans


class Highlight(NamedTuple):
    start: int
    end: int
    kind: str


class Fragment(NamedTuple):
    """`kind` is empty for text that is not highlighted."""

    text: str
    kind: str


def split_fragments(text: str, highlights: Sequence[Highlight]) -> list[Fragment]:
    """Return fragments that cover the whole text. An overlap belongs to the highlight that starts first."""
    fragments = []
    position = 0
    for highlight in sorted(highlights):
        start = max(highlight.start, position)
        end = max(highlight.end, position)
        fragments.append(Fragment(text[position:start], ""))
        fragments.append(Fragment(text[start:end], highlight.kind))
        position = end
    fragments.append(Fragment(text[position:], ""))
    return [fragment for fragment in fragments if fragment.text]


def highlight_differences(text: str, references: Sequence[str], language: str) -> list[Fragment]:
    """Highlight the words of `text` that differ from the most similar reference."""
    text = normalize_line(text)
    spans = find_word_spans(text, language)
    words = [text[start:end] for start, end in spans]
    matchers = []
    for reference in map(normalize_line, references):
        reference_words = [reference[start:end] for start, end in find_word_spans(reference, language)]
        matchers.append(SequenceMatcher(None, words, reference_words))
    highlights = []
    for operation, first_index, stop_index, _, _ in max(matchers, key=SequenceMatcher.ratio).get_opcodes():
        if operation in ("replace", "delete"):
            start, _ = spans[first_index]
            _, end = spans[stop_index - 1]
            highlights.append(Highlight(start, end, "differs"))
    return split_fragments(text, highlights)
