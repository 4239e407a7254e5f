"""Finds pairs whose target translates another source, with a classifier that is trained on the corpus itself.

Its negative examples are decoys: a source with the target of a nearby pair. Its positive examples are the corpus's
pairs, weighted by their current probability of being aligned, and the two estimates alternate as in EM.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taiyaku.data.sequences import PackedSequences
from taiyaku.training.cleaning.length_ratios import compute_log_ratios, compute_typical_ratio
from taiyaku.training.cleaning.noise_rates import compute_noise_probabilities
from taiyaku.training.cleaning.stem_lexicon import FOLD_COUNT, train_stem_lexicons
from taiyaku.training.cleaning.stems import select_rows

logger = logging.getLogger(__name__)

MIN_PAIRS = 1000  # fewer pairs give no usable lexicon
MAX_LEXICON_PAIRS = 100_000
MAX_LEXICON_COOCCURRENCES = 12_000_000
MAX_SAMPLE_PAIRS = 75_000  # for the classifier
# Decoys exchange targets within a block or a neighbourhood. Both sizes are powers of 2.
BLOCK_SIZE = 32  # consecutive pairs that share a fold
NEIGHBOURHOOD_SIZE = 4
SAMPLE_BLOCK_SIZE = 8 * BLOCK_SIZE
SCORING_CHUNK_SIZE = 4096
EM_ITERATIONS = 7
NEWTON_ITERATIONS = 3  # per EM iteration
L2_PENALTY = 1.0
MIN_SEPARATION = 0.1  # between the mean logits of the decoys and the pairs; below it, they are indistinguishable
MIN_NOISE_PROBABILITY = 0.5
LOG_RATIO_MARGIN = 0.5  # in favour of keeping, so that a long run of uninformative pairs does not count as shifted
# Only the absence of known translations counts against a pair. Otherwise a list of rare terms would be dropped.
MAX_LOG_RATIO_PER_MISS = 2.0
TOLERATED_MISSES = 0.75


@dataclass(frozen=True)
class HashedCorpus:
    """The stems and the UTF-8 lengths of the pairs, in corpus order."""

    sources: PackedSequences
    targets: PackedSequences
    source_bytes: np.ndarray
    target_bytes: np.ndarray


class _FeatureChunk(NamedTuple):
    features: np.ndarray
    misses: np.ndarray  # `StemEvidence.missed` of both sides


class _FeatureExtractor:
    def __init__(self, corpus: HashedCorpus) -> None:
        rows = _draw_lexicon_rows(corpus)
        self.corpus = corpus
        self.typical_ratio = compute_typical_ratio(corpus.source_bytes, corpus.target_bytes)
        self.source_lexicon, self.target_lexicon = train_stem_lexicons(
            select_rows(corpus.sources, rows), select_rows(corpus.targets, rows), _get_folds(rows)
        )

    def extract_features(self, source_rows: np.ndarray, target_rows: np.ndarray) -> np.ndarray:
        return np.concatenate([chunk.features for chunk in self.iterate_chunks(source_rows, target_rows)])

    def iterate_chunks(self, source_rows: np.ndarray, target_rows: np.ndarray) -> Iterator[_FeatureChunk]:
        """Yield a row for each source with its given target, which must be in the same fold."""
        for start in range(0, len(source_rows), SCORING_CHUNK_SIZE):
            chunk = slice(start, start + SCORING_CHUNK_SIZE)
            yield self._extract_chunk(source_rows[chunk], target_rows[chunk])

    def _extract_chunk(self, source_rows: np.ndarray, target_rows: np.ndarray) -> _FeatureChunk:
        sources = select_rows(self.corpus.sources, source_rows)
        targets = select_rows(self.corpus.targets, target_rows)
        folds = _get_folds(source_rows)
        source_evidence = self.source_lexicon.compute_evidence(sources, targets, folds)
        target_evidence = self.target_lexicon.compute_evidence(targets, sources, folds)
        sums = np.stack([*source_evidence, *target_evidence])
        scales = np.sqrt(sources.lengths + targets.lengths + 1.0)
        length_log_ratios = compute_log_ratios(
            self.corpus.source_bytes[source_rows], self.corpus.target_bytes[target_rows], self.typical_ratio
        )
        features = np.vstack([sums / scales, np.sqrt(sums), np.abs(length_log_ratios), scales, np.ones_like(scales)])
        return _FeatureChunk(features.T, source_evidence.missed + target_evidence.missed)


def find_misaligned_pairs(corpus: HashedCorpus) -> np.ndarray:
    """Return a mask of the misaligned pairs."""
    pair_count = len(corpus.sources)
    if pair_count < MIN_PAIRS:
        return np.zeros(pair_count, bool)
    extractor = _FeatureExtractor(corpus)
    sample_rows = _draw_sample_rows(pair_count)
    features = extractor.extract_features(sample_rows, sample_rows)
    # In a mostly shifted corpus, a neighbour's target is often the right one, so the first decoys are more distant.
    distant_features = extractor.extract_features(sample_rows, sample_rows[_draw_partners(len(features), BLOCK_SIZE)])
    weights = _update_weights(np.zeros(features.shape[1]), features, distant_features, np.ones(2 * len(features)))
    if np.mean((distant_features - features) @ weights) < MIN_SEPARATION:
        logger.warning(
            "The targets match their own sources no better than those of nearby pairs, so no pair is dropped as "
            "misaligned. Check that the whole corpus is not shifted by a line."
        )
        return np.zeros(pair_count, bool)
    weights = _run_em(weights, features, extractor, sample_rows)

    all_rows = np.arange(pair_count)
    log_ratios = [
        np.minimum(
            chunk.features @ weights - LOG_RATIO_MARGIN, MAX_LOG_RATIO_PER_MISS * (chunk.misses - TOLERATED_MISSES)
        )
        for chunk in extractor.iterate_chunks(all_rows, all_rows)
    ]
    return compute_noise_probabilities(np.concatenate(log_ratios)) > MIN_NOISE_PROBABILITY


def _get_folds(rows: np.ndarray) -> np.ndarray:
    return rows // BLOCK_SIZE % FOLD_COUNT


def _draw_lexicon_rows(corpus: HashedCorpus) -> np.ndarray:
    rows = np.random.default_rng(1).permutation(len(corpus.sources))[:MAX_LEXICON_PAIRS]
    cooccurrence_counts = corpus.sources.lengths[rows] * corpus.targets.lengths[rows]
    return rows[np.cumsum(cooccurrence_counts, dtype=np.int64) <= MAX_LEXICON_COOCCURRENCES]


def _draw_sample_rows(pair_count: int) -> np.ndarray:
    """Return whole blocks of rows, in corpus order, to train the classifier on.

    They are drawn independently of the lexicon's rows. Otherwise the lexicon would know their topics better than those
    of the other rows, which would then look misaligned.
    """
    shuffled_blocks = np.random.default_rng(2).permutation(pair_count // SAMPLE_BLOCK_SIZE)
    blocks = np.sort(shuffled_blocks[: MAX_SAMPLE_PAIRS // SAMPLE_BLOCK_SIZE])
    return (blocks[:, None] * SAMPLE_BLOCK_SIZE + np.arange(SAMPLE_BLOCK_SIZE)).ravel()


def _draw_partners(row_count: int, group_size: int) -> np.ndarray:
    """Return, for each row, another random row of its group of `group_size` consecutive rows."""
    return np.arange(row_count) ^ np.random.default_rng(0).integers(1, group_size, row_count)


def _run_em(
    weights: np.ndarray, features: np.ndarray, extractor: _FeatureExtractor, sample_rows: np.ndarray
) -> np.ndarray:
    """Return weights whose logit is log p(pair | misaligned) - log p(pair | aligned).

    These decoys are close neighbours, which share a topic with the source, as the target of a shifted line does.
    """
    partners = _draw_partners(len(features), NEIGHBOURHOOD_SIZE)
    decoy_features = extractor.extract_features(sample_rows, sample_rows[partners])
    # Noise among the positives flattened the initial logits, so only their order is used.
    log_ratios = features @ weights
    aligned_probabilities = (log_ratios <= np.median(log_ratios)).astype(float)
    for _ in range(EM_ITERATIONS):
        # If the partner is shifted, its target may be the right one. Both classes get the same total weight.
        decoy_weights = aligned_probabilities * aligned_probabilities[partners]
        decoy_weights *= aligned_probabilities.sum() / max(1, decoy_weights.sum())
        weights = _update_weights(weights, features, decoy_features, np.append(aligned_probabilities, decoy_weights))
        aligned_probabilities = 1 - compute_noise_probabilities(features @ weights)
    return weights


def _update_weights(
    weights: np.ndarray, features: np.ndarray, decoy_features: np.ndarray, example_weights: np.ndarray
) -> np.ndarray:
    """Take Newton steps on a logistic regression in which the decoys have label 1."""
    inputs = np.concatenate([features, decoy_features])
    labels = np.repeat([0.0, 1.0], len(features))
    for _ in range(NEWTON_ITERATIONS):
        predictions = (1 + np.tanh(inputs @ weights / 2)) / 2
        gradient = inputs.T @ (example_weights * (predictions - labels)) + L2_PENALTY * weights
        hessian = (inputs.T * (example_weights * predictions * (1 - predictions))) @ inputs
        weights = weights - np.linalg.solve(hessian + L2_PENALTY * np.eye(len(weights)), gradient)
    return weights
