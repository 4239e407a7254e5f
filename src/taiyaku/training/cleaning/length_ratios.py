"""Compares each pair's length ratio with the corpus's own distribution, so that no language needs a constant."""

import numpy as np

SMOOTHING_BYTES = 20  # added to both lengths, because an abbreviation can have a much longer translation
MIN_EXTREME_FACTOR = 3.0
MIN_EXTREME_DEVIATIONS = 6.0
MAD_TO_STANDARD_DEVIATION = 1.4826


def compute_log_ratios(source_bytes: np.ndarray, target_bytes: np.ndarray, typical_ratio: float) -> np.ndarray:
    """Return the logarithm of each target's length over the length that `typical_ratio` predicts."""
    scale = np.sqrt(typical_ratio)
    return np.log((target_bytes / scale + SMOOTHING_BYTES) / (source_bytes * scale + SMOOTHING_BYTES))


def compute_typical_ratio(source_bytes: np.ndarray, target_bytes: np.ndarray) -> float:
    return float(np.median(target_bytes / source_bytes))


def find_extreme_ratios(source_bytes: np.ndarray, target_bytes: np.ndarray) -> np.ndarray:
    """Return a mask of the pairs that are far from the median ratio, both as a factor and in robust deviations."""
    if not len(source_bytes):
        return np.zeros(0, bool)
    distances = np.abs(
        compute_log_ratios(source_bytes, target_bytes, compute_typical_ratio(source_bytes, target_bytes))
    )
    standard_deviation = MAD_TO_STANDARD_DEVIATION * np.median(distances)
    return distances > max(np.log(MIN_EXTREME_FACTOR), MIN_EXTREME_DEVIATIONS * standard_deviation)
