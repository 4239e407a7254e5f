"""Minimum Bayes risk decoding: ranks a sentence's samples by their mean chrF against all of its samples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched
from operator import attrgetter

import numpy as np

from taiyaku.inference.backend import Hypothesis

# sacreBLEU's settings.
CHRF_MAX_ORDER = 6
CHRF_BETA = 2
FEATURE_CHUNK_SIZE = 4096  # bounds the size of the indicator matrix


def rank_by_expected_chrf(samples: Sequence[Hypothesis], texts: Sequence[str]) -> list[Hypothesis]:
    """Return one sample per distinct text, best first, with its expected chrF as its score."""
    counts = Counter(texts)
    weights = np.array(list(counts.values())) / len(texts)
    expected_chrfs = compute_pairwise_chrf(list(counts)) @ weights
    ranked = [
        samples[texts.index(text)]._replace(score=expected_chrf)
        for text, expected_chrf in zip(counts, expected_chrfs.tolist(), strict=True)
    ]
    return sorted(ranked, key=attrgetter("score"), reverse=True)


def compute_pairwise_chrf(texts: Sequence[str]) -> np.ndarray:
    """Return sacreBLEU's sentence chrF, with a row per hypothesis and a column per reference."""
    texts = ["".join(text.split()) for text in texts]
    lengths = np.array(list(map(len, texts)))
    precisions = np.zeros((len(texts), len(texts)))
    for order in range(1, CHRF_MAX_ORDER + 1):
        precisions += _count_common_ngrams(texts, order) / np.maximum(1, lengths - order + 1)[:, None]
    precisions /= np.minimum.outer(lengths, lengths).clip(1, CHRF_MAX_ORDER)  # the orders that both texts have
    recalls = precisions.T
    denominators = np.maximum(CHRF_BETA**2 * precisions + recalls, np.finfo(float).tiny)
    return 100 * (1 + CHRF_BETA**2) * precisions * recalls / denominators


def _count_common_ngrams(texts: list[str], order: int) -> np.ndarray:
    """With the k-th occurrence of an n-gram as a binary feature, all clipped match counts are one matrix product."""
    rows_by_feature = defaultdict(list)
    for row, text in enumerate(texts):
        ngram_counts = Counter(text[start : start + order] for start in range(len(text) - order + 1))
        for ngram, count in ngram_counts.items():
            for occurrence in range(count):
                rows_by_feature[ngram, occurrence].append(row)
    match_counts = np.zeros((len(texts), len(texts)), np.float32)
    for chunk in batched((rows for rows in rows_by_feature.values() if len(rows) > 1), FEATURE_CHUNK_SIZE):
        indicators = np.zeros((len(chunk), len(texts)), np.float32)
        feature_indices = np.repeat(np.arange(len(chunk)), list(map(len, chunk)))
        indicators[feature_indices, [row for rows in chunk for row in rows]] = 1
        match_counts += indicators.T @ indicators
    np.fill_diagonal(match_counts, [max(0, len(text) - order + 1) for text in texts])
    return match_counts
