"""Translation edit rate (Snover et al. 2006), with the edit counts of sacreBLEU at a fraction of its time.

A text is a string with one character per word, which makes slicing and RapidFuzz fast.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from statistics import fmean
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from taiyaku.metrics.edit_distance import DistanceMatrix
from taiyaku.text.words import get_bleu_tokenizer_name, split_words

# sacreBLEU's limits.
MAX_SHIFT_LENGTH = 10
MAX_SHIFT_DISTANCE = 50
MAX_SHIFT_CANDIDATES = 1000  # per sentence. The round that reaches it is discarded


class Shift(NamedTuple):
    start: int
    length: int
    destination: int


def split_ter_words(line: str, language: str, pretokenized: bool) -> list[str]:
    """sacreBLEU's TER splits at whitespace, so a language without word spaces takes BLEU's words instead."""
    if get_bleu_tokenizer_name(language, pretokenized) == "13a":
        return line.lower().split()
    return [word.lower() for word in split_words(line, language, pretokenized)]


def compute_ter_stats(hypothesis_words: list[str], references: Sequence[list[str]]) -> tuple[int, float]:
    """Return the lowest edit count over `references`, and their mean length."""
    return min(count_edits(hypothesis_words, words) for words in references), fmean(map(len, references))


def compute_ter(summed_stats: np.ndarray) -> float:
    edit_count, reference_length = summed_stats.tolist()
    return 100 * edit_count / reference_length if reference_length else 100.0 * (edit_count > 0)


def count_edits(hypothesis_words: list[str], reference_words: list[str]) -> int:
    """Return the number of greedily chosen shifts plus the remaining edit distance."""
    if hypothesis_words == reference_words:
        return 0
    characters = {word: chr(index) for index, word in enumerate({*hypothesis_words, *reference_words})}
    hypothesis, reference = ("".join(map(characters.__getitem__, side)) for side in (hypothesis_words, reference_words))
    matrix = DistanceMatrix(hypothesis, reference)
    shift_count = 0
    candidate_budget = MAX_SHIFT_CANDIDATES
    while True:
        shifts = list(islice(_iterate_shifts(matrix), candidate_budget))
        candidate_budget -= len(shifts)
        shifted_matrix = _apply_best_shift(matrix, shifts) if candidate_budget else None
        if shifted_matrix is None:
            return shift_count + int(matrix.distance)
        matrix = shifted_matrix
        shift_count += 1


def _iterate_shifts(matrix: DistanceMatrix) -> Iterator[Shift]:
    """Yield each move of a phrase to where the reference has it, if both occurrences contain an error."""
    hypothesis = matrix.hypothesis
    reference = matrix.reference
    hypothesis_indices, hypothesis_errors, reference_errors = matrix.align_words()
    destinations = [0, *(index + 1 for index in hypothesis_indices)]
    positions_by_word = defaultdict(list)
    for position, word in enumerate(reference):
        if 1 in reference_errors[position : position + MAX_SHIFT_LENGTH]:
            positions_by_word[word].append(position)
    for start, word in enumerate(hypothesis):
        positions = positions_by_word.get(word)
        if not positions or (first_error := hypothesis_errors.find(1, start, start + MAX_SHIFT_LENGTH)) < 0:
            continue
        first_index = bisect_left(positions, start - MAX_SHIFT_DISTANCE)
        for position in positions[first_index : bisect_right(positions, start + MAX_SHIFT_DISTANCE)]:
            min_length = 1 + max(first_error - start, reference_errors.find(1, position) - position)
            for length in range(min_length, min(MAX_SHIFT_LENGTH, len(hypothesis) - start) + 1):
                overlaps_itself = start <= hypothesis_indices[position] < start + length
                if overlaps_itself or not reference.startswith(hypothesis[start : start + length], position):
                    break
                for destination, _ in groupby(destinations[position : position + length + 1]):
                    yield Shift(start, length, destination)


def _apply_best_shift(matrix: DistanceMatrix, shifts: list[Shift]) -> DistanceMatrix | None:
    """Return None if no shift lowers the distance. Ties go to the longest phrase, and then to the earliest.

    RapidFuzz's distance has no band, so it is a lower bound, and usually only the first candidate needs a matrix.
    """
    candidates = []
    for shift in shifts:
        shifted = _move_phrase(matrix.hypothesis, shift)
        lower_bound = Levenshtein.distance(shifted, matrix.reference, score_cutoff=int(matrix.distance))
        if lower_bound < matrix.distance:
            candidates.append((lower_bound, (-shift.length, shift.start, shift.destination), shifted))
    best_matrix = None
    best_key: tuple[float, tuple[int, ...]] = (matrix.distance, ())
    for lower_bound, tie_breaker, shifted in sorted(candidates):
        if (lower_bound, tie_breaker) >= best_key:
            break
        shifted_matrix = DistanceMatrix(shifted, matrix.reference)
        if (shifted_matrix.distance, tie_breaker) < best_key:
            best_matrix = shifted_matrix
            best_key = (shifted_matrix.distance, tie_breaker)
    return best_matrix


def _move_phrase(text: str, shift: Shift) -> str:
    start, length, destination = shift
    remainder = text[:start] + text[start + length :]
    index = destination - length if destination > start + length else destination
    return remainder[:index] + text[start : start + length] + remainder[index:]
