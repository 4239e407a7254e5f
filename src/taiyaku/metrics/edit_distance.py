"""Word edit distance within a band around the diagonal, by the bit-parallel algorithm of Myers (1999).

The band and the tie-breaking are those of sacreBLEU's TER. A text is a string with one character per word.
"""

import math
from collections import defaultdict
from typing import NamedTuple

BAND_RADIUS = 25


class WordAlignment(NamedTuple):
    """`hypothesis_indices[j]` is the hypothesis word that reference word j is aligned to or inserted after, or -1."""

    hypothesis_indices: list[int]
    hypothesis_errors: bytearray  # 1 for each word that is not matched
    reference_errors: bytearray


class _Row(NamedTuple):
    """Columns `start` to `stop`. Bit k of `rises` or `falls` marks a step of ±1 from column `origin + k`."""

    start: int
    stop: int
    origin: int
    origin_distance: int
    rises: int
    falls: int


class DistanceMatrix:
    """Row i and column j hold the distance between the first i hypothesis words and the first j reference words."""

    def __init__(self, hypothesis: str, reference: str) -> None:
        self.hypothesis = hypothesis
        self.reference = reference
        self._rows = _compute_rows(hypothesis, reference)
        self.distance = self._get_distance(len(hypothesis), len(reference))

    def _get_distance(self, row_index: int, column: int) -> float:
        start, stop, origin, origin_distance, rises, falls = self._rows[row_index]
        if not start <= column < stop:
            return math.inf
        mask = (1 << (column - origin)) - 1
        return origin_distance + (rises & mask).bit_count() - (falls & mask).bit_count()

    def align_words(self) -> WordAlignment:
        """Trace the best path back, preferring a match or substitution, then a deletion, then an insertion."""
        row_index = len(self.hypothesis)
        column = len(self.reference)
        alignment = WordAlignment([-1] * column, bytearray(b"\1" * row_index), bytearray(b"\1" * column))
        distance = self.distance
        while row_index and column:
            is_match = self.hypothesis[row_index - 1] == self.reference[column - 1]
            if self._get_distance(row_index - 1, column - 1) == distance - (not is_match):
                row_index -= 1
                column -= 1
                alignment.hypothesis_indices[column] = row_index
                if is_match:
                    alignment.hypothesis_errors[row_index] = alignment.reference_errors[column] = 0
                    continue
            elif self._get_distance(row_index - 1, column) == distance - 1:
                row_index -= 1
            else:
                column -= 1
                alignment.hypothesis_indices[column] = row_index - 1
            distance -= 1
        return alignment


def _compute_rows(hypothesis: str, reference: str) -> list[_Row]:
    position_bits: dict[str, int] = defaultdict(int)
    for position, word in enumerate(reference):
        position_bits[word] |= 1 << position
    slope = len(reference) / max(1, len(hypothesis))
    radius = math.ceil(slope / 2 + BAND_RADIUS) if slope / 2 > BAND_RADIUS else BAND_RADIUS
    column_count = len(reference) + 1
    rows = [_Row(0, column_count, 0, 0, (1 << len(reference)) - 1, 0)]
    for row_index, word in enumerate(hypothesis, 1):
        last_start, last_stop, last_origin, distance, rises, falls = rows[-1]
        diagonal = int(row_index * slope)
        start = max(0, diagonal - radius)
        stop = column_count if row_index == len(hypothesis) else min(column_count, diagonal + radius)
        origin = max(0, start - 1)
        mask = (1 << (stop - origin - 1)) - 1
        matches = position_bits[word]
        if start or last_stop != stop:
            # A match must begin in the last row's band. Past that band, the distance rises at every column.
            matches = (matches & ((1 << last_stop) - 1)) >> last_start << last_start >> origin
            rises |= -1 << (last_stop - last_origin - 1)
            dropped_mask = (1 << (origin - last_origin)) - 1
            distance += (rises & dropped_mask).bit_count() - (falls & dropped_mask).bit_count()
            rises >>= origin - last_origin
            falls >>= origin - last_origin
        equals_diagonal = (((matches & rises) + rises) ^ rises) | matches | falls
        vertical_rises = (falls | ~(equals_diagonal | rises)) << 1 | 1
        vertical_falls = (equals_diagonal & rises) << 1
        rises = (vertical_falls | ~(equals_diagonal | vertical_rises)) & mask
        falls = equals_diagonal & vertical_rises & mask
        rows.append(_Row(start, stop, origin, distance + 1, rises, falls))
    return rows
