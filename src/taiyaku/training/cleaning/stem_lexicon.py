"""A cross-fitted lexicon of stems: a pair is looked up in a table that was counted without that pair's fold.

The model's own lexicon cannot judge its training pairs, because it aligns each rare word to whatever stands opposite.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taiyaku.data.sequences import PackedSequences
from taiyaku.training.cleaning.stems import STEM_ID_BITS, STEM_ID_COUNT, get_row_indices, select_rows

FOLD_COUNT = 4
CANDIDATES_PER_STEM = 4
MIN_ASSOCIATION = 0.05
COUNT_DISCOUNT = 0.7  # subtracted from each co-occurrence count, so that a single co-occurrence is weak evidence


class StemEvidence(NamedTuple):
    """Each field has a value per pair: a sum over the stems of one side."""

    matched: np.ndarray  # the association of the best candidate that the other side has
    matched_rarity: np.ndarray
    missed: np.ndarray  # the association of the best candidate, if the other side has neither a candidate nor a copy
    squared_missed: np.ndarray
    copied_rarity: np.ndarray


class Cooccurrences(NamedTuple):
    """Parallel arrays with an entry per pair of stems."""

    stem_ids: np.ndarray
    other_ids: np.ndarray
    associations: np.ndarray


@dataclass(frozen=True)
class StemLexicon:
    """One direction. Row `fold * STEM_ID_COUNT + stem_id` of each table holds the strongest candidate first."""

    candidate_ids: np.ndarray
    associations: np.ndarray
    rarities: np.ndarray  # by stem id: the negative logarithm of the fraction of the other side's texts that have it

    def compute_evidence(self, texts: PackedSequences, other_texts: PackedSequences, folds: np.ndarray) -> StemEvidence:
        rows = get_row_indices(texts)
        row_keys = rows << STEM_ID_BITS
        other_keys = np.append((get_row_indices(other_texts) << STEM_ID_BITS) | other_texts.ids, np.iinfo(np.int64).max)

        def is_in_other_text(ids: np.ndarray) -> np.ndarray:
            keys = row_keys | ids
            return other_keys[np.searchsorted(other_keys, keys)] == keys

        table_rows = folds[rows] * STEM_ID_COUNT + texts.ids
        candidate_ids = self.candidate_ids.take(table_rows, axis=0).T
        associations = self.associations.take(table_rows, axis=0).T
        present_associations = associations * np.stack([is_in_other_text(ids) for ids in candidate_ids])
        matched = present_associations.max(0)
        is_copied = is_in_other_text(texts.ids)
        missed = associations[0] * ((matched == 0) & ~is_copied)

        def sum_by_row(values: np.ndarray) -> np.ndarray:
            return np.bincount(rows, values, len(texts))

        return StemEvidence(
            matched=sum_by_row(matched),
            matched_rarity=sum_by_row((np.sqrt(present_associations) * self.rarities[candidate_ids]).max(0)),
            missed=sum_by_row(missed),
            squared_missed=sum_by_row(missed**2),
            copied_rarity=sum_by_row(is_copied * self.rarities[texts.ids]),
        )


def train_stem_lexicons(
    sources: PackedSequences, targets: PackedSequences, folds: np.ndarray
) -> tuple[StemLexicon, StemLexicon]:
    """Return the lexicon of source stems and that of target stems. `folds` has each pair's fold."""
    source_counts = _count_stems(sources, folds)
    target_counts = _count_stems(targets, folds)
    source_ids, target_ids, joint_counts = _count_cooccurrences(sources, targets, folds)
    forward = []
    backward = []
    for fold in range(FOLD_COUNT):
        associations = _compute_associations(
            joint_counts[fold],
            source_counts[fold][source_ids],
            target_counts[fold][target_ids],
            pair_count=max(1, int(np.sum(folds != fold))),
        )
        kept = np.flatnonzero(associations > MIN_ASSOCIATION)
        kept = kept[np.argsort(-associations[kept], kind="stable")]
        forward.append(Cooccurrences(source_ids[kept], target_ids[kept], associations[kept]))
        backward.append(Cooccurrences(target_ids[kept], source_ids[kept], associations[kept]))
    return _build_lexicon(forward, targets), _build_lexicon(backward, sources)


def _compute_associations(
    joint_counts: np.ndarray, source_counts: np.ndarray, target_counts: np.ndarray, pair_count: int
) -> np.ndarray:
    """Return the co-occurrences beyond chance, divided by the geometric mean of the two stems' smoothed counts."""
    excess_counts = joint_counts - COUNT_DISCOUNT - source_counts * target_counts / pair_count
    return excess_counts / np.sqrt((source_counts + 1) * (target_counts + 1))


def _count_stems(texts: PackedSequences, folds: np.ndarray) -> np.ndarray:
    """Return, by fold and stem id, the number of texts outside that fold that have the stem."""
    keys = np.repeat(folds, texts.lengths) * STEM_ID_COUNT + texts.ids
    return _sum_other_folds(keys, STEM_ID_COUNT)


def _count_cooccurrences(
    sources: PackedSequences, targets: PackedSequences, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the source and target ids of the stems that co-occur more than once, and their counts as above."""
    rows = get_row_indices(sources)
    opposite_stems = select_rows(targets, rows)
    source_keys = (sources.ids.astype(np.int64) << STEM_ID_BITS) * FOLD_COUNT + folds[rows]
    keys = np.repeat(source_keys, opposite_stems.lengths)
    keys += opposite_stems.ids * FOLD_COUNT
    keys.sort()
    has_successor = (keys[1:] ^ keys[:-1]) < FOLD_COUNT  # the next key differs at most in its fold
    is_first = ~np.append(False, has_successor)
    is_repeated = ~is_first | np.append(has_successor, False)
    keys = keys[is_repeated]
    is_first = is_first[is_repeated]
    source_ids, target_ids = np.divmod(keys[is_first] // FOLD_COUNT, STEM_ID_COUNT)
    entry_keys = keys % FOLD_COUNT * len(source_ids) + np.cumsum(is_first) - 1
    return source_ids, target_ids, _sum_other_folds(entry_keys, len(source_ids))


def _sum_other_folds(keys: np.ndarray, entry_count: int) -> np.ndarray:
    """Count the keys `fold * entry_count + entry`, and return for each fold the counts of all the others."""
    counts = np.bincount(keys, minlength=FOLD_COUNT * entry_count).reshape(FOLD_COUNT, entry_count).astype(np.float32)
    return counts.sum(0) - counts


def _build_lexicon(cooccurrences_by_fold: list[Cooccurrences], other_texts: PackedSequences) -> StemLexicon:
    """Each fold's entries must be in descending order of association."""
    shape = (FOLD_COUNT * STEM_ID_COUNT, CANDIDATES_PER_STEM)
    candidate_ids = np.zeros(shape, np.int32)
    associations = np.zeros(shape, np.float32)
    for fold, entries in enumerate(cooccurrences_by_fold):
        order = np.argsort(entries.stem_ids, kind="stable")
        stem_ids = entries.stem_ids[order]
        ranks = np.arange(len(order)) - np.searchsorted(stem_ids, stem_ids)
        is_kept = ranks < CANDIDATES_PER_STEM
        cells = (fold * STEM_ID_COUNT + stem_ids[is_kept], ranks[is_kept])
        candidate_ids[cells] = entries.other_ids[order[is_kept]]
        associations[cells] = entries.associations[order[is_kept]]
    text_counts = np.bincount(other_texts.ids, minlength=STEM_ID_COUNT)
    rarities = np.log((len(other_texts) + 2) / (text_counts + 2)).astype(np.float32)
    return StemLexicon(candidate_ids, associations, rarities)
