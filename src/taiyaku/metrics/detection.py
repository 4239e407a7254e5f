"""Measures how well a risk score detects dropped and repeated phrases."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from taiyaku.metrics.synthetic_errors import generate_synthetic_errors

type RiskFunction = Callable[[list[str], list[str]], Sequence[float]]

LENGTH_BUCKET_WIDTH = 0.05  # length-matched pairs differ by less than this in log length ratio


class DetectionScores(TypedDict):
    """The AUC of the risk and of the length ratio, on all pairs and on length-matched pairs."""

    pairs: int
    auc: float | None
    length_auc: float | None
    matched_pairs: int
    matched_auc: float | None
    matched_length_auc: float | None


class _Measurements(NamedTuple):
    risks: np.ndarray
    log_length_ratios: np.ndarray

    def select(self, indices: list[int]) -> "_Measurements":
        return _Measurements(self.risks[indices], self.log_length_ratios[indices])


def detection_table(
    risk: RiskFunction, sources: Sequence[str], references: Sequence[str], lang: str, seed: int = 1
) -> dict[str, DetectionScores]:
    """Return, by error kind, how well `risk` and the length ratio separate the references from corrupted copies.

    The length baseline knows the error kind: it ranks short translations first for drops, and long ones for repeats.
    """
    reference_measurements = _measure_pairs(risk, list(sources), list(references))
    table = {}
    for kind, texts in generate_synthetic_errors(references, lang, seed).items():
        indices = [index for index, text in enumerate(texts) if text]
        if not indices:
            continue
        negatives = reference_measurements.select(indices)
        positives = _measure_pairs(risk, [sources[index] for index in indices], [text for text in texts if text])
        length_sign = 1 if kind == "repeated" else -1
        auc, length_auc = _compute_aucs(negatives, positives, length_sign)
        matched_negatives, matched_positives = _match_by_length(negatives, positives)
        matched_auc, matched_length_auc = _compute_aucs(matched_negatives, matched_positives, length_sign)
        table[kind] = DetectionScores(
            pairs=len(indices),
            auc=auc,
            length_auc=length_auc,
            matched_pairs=len(matched_negatives.risks),
            matched_auc=matched_auc,
            matched_length_auc=matched_length_auc,
        )
    return table


def compute_auc(negative_scores: Sequence[float] | np.ndarray, positive_scores: Sequence[float] | np.ndarray) -> float:
    """Return the probability that a positive scores higher than a negative. A tie counts as one half."""
    sorted_negatives = np.sort(negative_scores)
    lower_counts = np.searchsorted(sorted_negatives, positive_scores, "left")
    lower_or_equal_counts = np.searchsorted(sorted_negatives, positive_scores, "right")
    return float((lower_counts + lower_or_equal_counts).mean() / 2 / len(sorted_negatives))


def _measure_pairs(risk: RiskFunction, sources: list[str], translations: list[str]) -> _Measurements:
    log_length_ratios = [
        math.log(max(len(translation), 1) / max(len(source), 1))
        for source, translation in zip(sources, translations, strict=True)
    ]
    return _Measurements(np.array(risk(sources, translations), dtype=float), np.array(log_length_ratios))


def _compute_aucs(
    negatives: _Measurements, positives: _Measurements, length_sign: int
) -> tuple[float | None, float | None]:
    """Return the AUC of the risk and that of the length ratio."""
    if len(negatives.risks) == 0:
        return None, None
    risk_auc = compute_auc(negatives.risks, positives.risks)
    length_auc = compute_auc(length_sign * negatives.log_length_ratios, length_sign * positives.log_length_ratios)
    return risk_auc, length_auc


def _match_by_length(negatives: _Measurements, positives: _Measurements) -> tuple[_Measurements, _Measurements]:
    """Pair each positive with an unused negative from the same length ratio bucket, and discard the rest."""
    unused_negatives = defaultdict(list)
    for index, bucket in enumerate(negatives.log_length_ratios // LENGTH_BUCKET_WIDTH):
        unused_negatives[bucket].append(index)
    negative_indices = []
    positive_indices = []
    for index, bucket in enumerate(positives.log_length_ratios // LENGTH_BUCKET_WIDTH):
        if unused_negatives[bucket]:
            negative_indices.append(unused_negatives[bucket].pop())
            positive_indices.append(index)
    return negatives.select(negative_indices), positives.select(positive_indices)
