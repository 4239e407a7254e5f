"""Removes tag pairs before translation, and projects them onto the target words that are aligned to their content."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from taiyaku.text.placeholders import SENTINEL_CHARACTERS, TAG_SENTINELS, MaskedText, find_tag_pairs
from taiyaku.text.spans import Span, locate_pieces

MIN_ALIGNMENT_SCORE = 0.02  # a word that scores less stays outside the pair, unless it lies between better ones
ALIGNMENT_SMOOTHING = 0.3  # the alignment score at which a word has half weight; particles score far less
LEXICAL_SCORE_FLOOR = 0.02  # lets attention alone align the words that the lexicon does not link
_NON_WORD_CHARACTERS = f"{TAG_SENTINELS} \u3000"


class TagPair(NamedTuple):
    opening: str
    closing: str
    span: Span  # in the text without tag pairs
    children: list["TagPair"]


class TokenizedText(NamedTuple):
    text: str
    tokens: list[str]


class TagInsertion(NamedTuple):
    offset: int
    tag: str


def extract_tag_pairs(masked: MaskedText) -> tuple[MaskedText, list[TagPair]]:
    """Return the text without the tag pairs that enclose words, and those pairs as a tree."""
    text = masked.text
    placeholders = masked.placeholders
    if not placeholders:
        return masked, []
    positions = [position for position, character in enumerate(text) if character in SENTINEL_CHARACTERS]
    closing_indices = {
        opening: closing
        for opening, closing in find_tag_pairs(placeholders)
        if text[positions[opening] + 1 : positions[closing]].strip(_NON_WORD_CHARACTERS)
    }
    if not closing_indices:
        return masked, []

    plain_text = ""
    consumed_length = 0
    offsets: dict[int, int] = {}
    for index in sorted({*closing_indices, *closing_indices.values()}):
        plain_text += text[consumed_length : positions[index]]
        follows_closing_tag = index - 1 in offsets and index - 1 not in closing_indices
        if index in closing_indices and follows_closing_tag and consumed_length == positions[index]:
            plain_text += " "  # the contents of </li><li> are separate words
        offsets[index] = len(plain_text)
        consumed_length = positions[index] + 1

    roots: list[TagPair] = []
    open_pairs = [(len(placeholders), roots)]
    for opening, closing in sorted(closing_indices.items()):
        while open_pairs[-1][0] < opening:
            open_pairs.pop()
        pair = TagPair(placeholders[opening].text, placeholders[closing].text, (offsets[opening], offsets[closing]), [])
        open_pairs[-1][1].append(pair)
        open_pairs.append((closing, pair.children))
    remaining = [placeholder for index, placeholder in enumerate(placeholders) if index not in offsets]
    return MaskedText(plain_text + text[consumed_length:], remaining), roots


def project_tag_pairs(
    pairs: list[TagPair],
    prefix: str,
    suffix: str,
    source: TokenizedText,
    target: TokenizedText,
    target_word_spans: list[Span],
    alignment_TS: np.ndarray,
) -> list[TagInsertion]:
    """Return each tag with its offset in `prefix + target.text + suffix`, in order. No tag splits a target word.

    The sentinels in `prefix` and `suffix` count as aligned words on both sides, so that a pair can enclose them.
    """
    body_end = len(prefix) + len(target.text)
    word_spans = [
        *pairwise(range(len(prefix) + 1)),
        *((start + len(prefix), end + len(prefix)) for start, end in target_word_spans),
        *pairwise(range(body_end, body_end + len(suffix) + 1)),
    ]
    alignment_TS = np.pad(alignment_TS, (len(prefix), len(suffix)))
    for index in (*range(len(prefix)), *range(-len(suffix), 0)):
        alignment_TS[index, index] = 1

    def locate_tokens(side: TokenizedText) -> np.ndarray:
        return np.array(locate_pieces(prefix + side.text + suffix, [*prefix, *side.tokens, *suffix])).T

    source_starts, source_ends = locate_tokens(source)
    target_starts, target_ends = locate_tokens(target)
    word_starts, word_ends = np.array(word_spans).T
    overlaps_WT = (word_starts[:, None] <= np.maximum(target_starts, target_ends - 1)) & (
        word_ends[:, None] > target_starts
    )
    alignment_WS = overlaps_WT @ alignment_TS

    def project_siblings(
        siblings: list[TagPair], first_word: int, stop_word: int, is_in_parent_S: np.ndarray
    ) -> Iterator[TagInsertion]:
        alignment = alignment_WS[first_word:stop_word]
        is_free = np.ones(stop_word - first_word, bool)
        projections = []
        for pair in siblings:
            is_inside_S = (source_starts < pair.span[1]) & (source_ends > pair.span[0])
            if (is_inside_S >= is_in_parent_S).all():
                gains = np.ones(len(is_free))
            else:
                margins = alignment @ np.where(is_inside_S, 1, -1) - MIN_ALIGNMENT_SCORE
                gains = margins / (alignment.sum(1) + ALIGNMENT_SMOOTHING)
            start, stop = _find_max_subarray(gains, is_free)
            is_free[start:stop] = False
            projections.append((first_word + start, first_word + stop, pair, is_inside_S))
        for start, stop, pair, is_inside_S in sorted(projections, key=lambda projection: projection[:2]):
            closing_offset = word_spans[stop - 1][1]
            yield TagInsertion(word_spans[start][0] if start < stop else closing_offset, pair.opening)
            yield from project_siblings(pair.children, start, stop, is_inside_S)
            yield TagInsertion(closing_offset, pair.closing)

    return list(project_siblings(pairs, 0, len(word_spans), source_ends > source_starts))


def _find_max_subarray(gains: np.ndarray, is_free: np.ndarray) -> Span:
    """Return the run of free words with the highest sum, or the empty run at the end if none is free."""
    best_sum = -np.inf
    best_run = (len(gains), len(gains))
    running_sum = 0.0
    start = 0
    for index, gain in enumerate(gains):
        if running_sum <= 0:
            running_sum = 0.0
            start = index
        running_sum = running_sum + gain if is_free[index] else -np.inf
        if running_sum > best_sum:
            best_sum = running_sum
            best_run = (start, index + 1)
    return best_run
