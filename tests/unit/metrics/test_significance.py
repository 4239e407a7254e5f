import numpy as np
import pytest

from taiyaku.metrics.scores import METRIC_REDUCERS
from taiyaku.metrics.significance import PairedTest, bootstrap_scores, compute_paired_test


def compare_means(system_values, baseline_values):
    """Each argument holds per-sentence values by seed."""
    stats = [np.stack([values, np.ones_like(values)], -1) for values in map(np.array, (system_values, baseline_values))]
    return compute_paired_test(*bootstrap_scores(stats, METRIC_REDUCERS["length_ratio"]))


def test_bootstrap_is_paired_and_matches_normal_approximation():
    generator = np.random.default_rng(1)
    baseline = generator.normal(size=400) * 50
    noise = generator.normal(size=400)
    gain = (noise - noise.mean()) / noise.std() + 0.1  # two standard errors
    result = compare_means([baseline + gain], [baseline])
    actual = [result.difference, result.lower_bound, result.upper_bound, result.p_value]
    assert actual == pytest.approx([0.1, 0.002, 0.198, 0.046], abs=0.02)
    assert compare_means([baseline], [baseline]) == PairedTest(0, 0, 0, 1)


def test_gain_within_seed_variance_is_not_significant():
    zeros = np.zeros(50)
    assert compare_means([zeros + 1] * 3, [zeros] * 3).p_value < 0.002
    assert compare_means([zeros - 4, zeros + 1, zeros + 6], [zeros] * 3).p_value > 0.3
