"""RIBES (Isozaki et al. 2010), a rank correlation of word order.

Each word is encoded as one character, so that a context is a substring.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

PRECISION_EXPONENT = 0.25
BREVITY_EXPONENT = 0.10


class _ContextMatch(NamedTuple):
    width: int
    reference_start: int


def compute_sentence_ribes(hypothesis_words: list[str], reference_words: list[str]) -> float:
    """Return a score from 0 to 1."""
    word_codes: dict[str, str] = {}
    hypothesis = _encode_words(hypothesis_words, word_codes)
    reference = _encode_words(reference_words, word_codes)
    sorted_positions: list[int] = []
    ascending_pair_count = 0
    for index in range(len(hypothesis)):
        position = _align_word(hypothesis, reference, index)
        if position is not None:
            smaller_count = bisect_left(sorted_positions, position)
            ascending_pair_count += smaller_count
            sorted_positions.insert(smaller_count, position)

    aligned_count = len(sorted_positions)
    if aligned_count >= 2:
        normalized_kendall_tau = ascending_pair_count / math.comb(aligned_count, 2)
    elif aligned_count == len(reference) == 1:
        normalized_kendall_tau = 1.0
    else:
        return 0.0
    precision = aligned_count / len(hypothesis)
    brevity_penalty = min(1.0, math.exp(1 - len(reference) / len(hypothesis)))
    return normalized_kendall_tau * precision**PRECISION_EXPONENT * brevity_penalty**BREVITY_EXPONENT


def _encode_words(words: list[str], word_codes: dict[str, str]) -> str:
    return "".join(word_codes.setdefault(word.lower(), chr(len(word_codes))) for word in words)


def _align_word(hypothesis: str, reference: str, index: int) -> int | None:
    """Return the word's position in the reference, by the shortest context that is unique on both sides.

    The left context wins a tie.
    """

    def occurs_at_most_once(context: str) -> bool:
        return all(text.find(context) == text.rfind(context) for text in (hypothesis, reference))

    def find_shortest_context(get_context: Callable[[int], str], width_limit: int) -> _ContextMatch | None:
        # A wider context never occurs more often, so binary search applies. It bounds the cost of long repetitions.
        width = bisect_left(range(width_limit), True, key=lambda width: occurs_at_most_once(get_context(width)))
        if width == width_limit:
            return None
        reference_start = reference.find(get_context(width))
        return _ContextMatch(width, reference_start) if reference_start >= 0 else None

    word = hypothesis[index]
    if word not in reference:
        return None
    if occurs_at_most_once(word):
        return reference.index(word)
    left = find_shortest_context(lambda width: hypothesis[index - width : index + 1], index + 1)
    right = find_shortest_context(lambda width: hypothesis[index : index + width + 1], len(hypothesis) - index)
    if left and (right is None or left.width <= right.width):
        return left.reference_start + left.width
    return right.reference_start if right else None
