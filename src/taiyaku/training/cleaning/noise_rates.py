"""A hidden Markov model of the local misalignment rate, which pools the evidence of neighbouring pairs.

One doubtful pair is kept among good ones and dropped within a run of shifted lines. The same model covers scattered
noise at any rate, and a corpus whose files differ in quality.
"""

import numpy as np

NOISE_RATES = np.array([0.002, 0.03, 0.15, 0.35, 0.98], np.float32)  # one per state
SWITCH_PROBABILITY = 1e-4  # per pair, to each other state
MAX_LOG_RATIO = 6.0  # bounds the evidence of one pair, because a free translation can look arbitrarily bad
SEGMENT_LENGTH = 1024  # segments are independent, so that each step of the recursion is vectorized over them


def compute_noise_probabilities(log_ratios: np.ndarray) -> np.ndarray:
    """Return each pair's posterior probability of being misaligned.

    `log_ratios` has log p(pair | misaligned) - log p(pair | aligned), in corpus order.
    """
    pair_count = len(log_ratios)
    segment_count = -(-pair_count // SEGMENT_LENGTH)
    padded = np.pad(log_ratios.astype(np.float32), (0, -pair_count % segment_count))
    ratios_TB = np.exp(padded.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)).reshape(segment_count, -1).T
    noise_likelihoods_TBK = ratios_TB[:, :, None] * NOISE_RATES
    likelihoods_TBK = noise_likelihoods_TBK + (1 - NOISE_RATES)
    priors_TBK = _predict_states(likelihoods_TBK) * _predict_states(likelihoods_TBK[::-1])[::-1]
    probabilities_TB = (priors_TBK * noise_likelihoods_TBK).sum(2) / (priors_TBK * likelihoods_TBK).sum(2)
    return probabilities_TB.T.ravel()[:pair_count]


def _predict_states(likelihoods_TBK: np.ndarray) -> np.ndarray:
    """Return the unnormalized distribution of the state at each position, given the earlier positions."""
    predictions_TBK = np.empty_like(likelihoods_TBK)
    prediction_BK = np.ones_like(likelihoods_TBK[0])
    for position, likelihoods_BK in enumerate(likelihoods_TBK):
        predictions_TBK[position] = prediction_BK
        joint_BK = prediction_BK * likelihoods_BK
        prediction_BK = joint_BK / joint_BK.sum(1, keepdims=True) + SWITCH_PROBABILITY
    return predictions_TBK
