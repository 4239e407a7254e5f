"""The paired bootstrap (Koehn 2004), over sentences and over each system's seeds."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class PairedTest:
    """The observed difference, the bounds of its 95% confidence interval, and its two-sided p-value."""

    difference: float
    lower_bound: float
    upper_bound: float
    p_value: float


def bootstrap_scores(system_stats: list[np.ndarray], reduce_stats: Callable[[np.ndarray], float]) -> np.ndarray:
    """Return one row per system: its observed mean score over seeds in column 0, then the mean on each resample.

    Each system's statistics have shape [seed, sentence, statistic]. All systems share each sample of sentences, which
    pairs the test. Seeds are sampled per system, so that the variance of training also widens the interval.
    """
    generator = np.random.default_rng(0)
    system_stats = [stats.astype(float) for stats in system_stats]
    sentence_count = system_stats[0].shape[1]
    columns = [[fmean(map(reduce_stats, stats.sum(1))) for stats in system_stats]]
    for _ in range(RESAMPLE_COUNT):
        sentence_indices = generator.integers(sentence_count, size=sentence_count)
        sentence_weights = np.bincount(sentence_indices, minlength=sentence_count).astype(float)
        column = []
        for stats in system_stats:
            seed_indices = generator.integers(len(stats), size=len(stats))
            summed_stats = (sentence_weights @ stats)[seed_indices]
            column.append(fmean(map(reduce_stats, summed_stats)))
        columns.append(column)
    return np.array(columns).T


def compute_paired_test(system_scores: np.ndarray, baseline_scores: np.ndarray) -> PairedTest:
    """Compare two rows of `bootstrap_scores`."""
    differences = system_scores - baseline_scores
    observed = differences[0]
    resampled = differences[1:]
    lower_bound, upper_bound = np.percentile(resampled, [2.5, 97.5])
    extreme_count = np.sum(np.abs(resampled - observed) >= abs(observed) - 1e-9)
    p_value = (extreme_count + 1) / (len(resampled) + 1)
    return PairedTest(float(observed), float(lower_bound), float(upper_bound), float(p_value))
