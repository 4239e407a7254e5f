"""A trained model's error detector: one small MLP scores the source's tokens, and another the translation's."""

from collections.abc import Iterator, Mapping

import numpy as np

from taiyaku.artifacts.model import Calibration
from taiyaku.quality.features import FeatureColumn, SentenceFeatures
from taiyaku.quality.results import SIDES, ErrorKind, ErrorSpan, Side, Verdict, make_span
from taiyaku.quality.token_classifier import compute_sigmoid, compute_token_logits, find_marked_runs, pool_logits

SIDE_LOGIT_MARGIN = 1.0  # a side whose logit is this close to the other's is marked too
# The model judges a source that it can recover from its own translation. These are mean log-probabilities per token.
MIN_ROUND_TRIP_SCORE = -5.5
MAX_ROUND_TRIP_DEFICIT = 2.0  # below the dev set's
MAX_LENGTH_DEVIATION = 3.0  # above the dev set's mean log length, in standard deviations
UNJUDGED_LOGIT = -3.0  # at the dev set's length ratio

type FeaturePair = tuple[SentenceFeatures, SentenceFeatures]
type Weights = Mapping[str, np.ndarray]


def predict_errors(calibration: Calibration, pairs: list[FeaturePair]) -> list[Verdict]:
    weights = {name: np.array(values, np.float32) for name, values in calibration.detector_weights.items()}
    return [
        _judge_pair(weights, calibration.detector_threshold, pair)
        if _is_in_domain(weights, pair[0])
        else _rate_length_ratio(weights, pair[0])
        for pair in pairs
    ]


def compute_risk(weights: Weights, pair: FeaturePair) -> float:
    return _judge_pair(weights, 1.0, pair).risk


def _judge_pair(weights: Weights, threshold: float, pair: FeaturePair) -> Verdict:
    sentences = dict(zip(SIDES, pair, strict=True))
    token_logits = {side: compute_token_logits(weights, side, sentences[side].features) for side in SIDES}
    side_logits = {side: pool_logits(token_logits[side]) for side in SIDES}
    risk = compute_sigmoid(np.logaddexp(side_logits["source"], side_logits["translation"]))
    spans: list[ErrorSpan] = []
    if risk > threshold:
        for side in SIDES:
            if side_logits[side] > min(0, max(side_logits.values()) - SIDE_LOGIT_MARGIN):
                spans += _find_error_spans(side, sentences[side], token_logits[side])
    return Verdict(risk, risk > threshold, spans, compute_sigmoid(side_logits["source"]))


def _is_in_domain(weights: Weights, source: SentenceFeatures) -> bool:
    """The translation under test has no effect on the result. The stored feature means describe the dev set."""

    def compute_round_trip_score(features: np.ndarray) -> float:
        return np.mean(features[..., FeatureColumn.REVERSE_LOG_PROB] - features[..., FeatureColumn.REVERSE_GAIN])

    dev_score = compute_round_trip_score(weights["source.feature_mean"])
    min_score = max(MIN_ROUND_TRIP_SCORE, dev_score - MAX_ROUND_TRIP_DEFICIT)
    is_too_long = _standardize_feature(weights, source, FeatureColumn.LOG_LENGTH) > MAX_LENGTH_DEVIATION
    return compute_round_trip_score(source.features) >= min_score and not is_too_long


def _rate_length_ratio(weights: Weights, source: SentenceFeatures) -> Verdict:
    """The length ratio still ranks the pairs that the model cannot judge, but is too weak to flag one."""
    deviation = _standardize_feature(weights, source, FeatureColumn.LOG_CHARACTER_RATIO)
    risk = min(compute_sigmoid(UNJUDGED_LOGIT - deviation), 0.5)
    return Verdict(risk, False, [], omission_risk=risk, judged=False)


def _standardize_feature(weights: Weights, source: SentenceFeatures, column: FeatureColumn) -> float:
    difference = source.features[0, column] - weights["source.feature_mean"][column]
    return float(difference / weights["source.feature_std"][column])


def _find_error_spans(side: Side, sentence: SentenceFeatures, logits: np.ndarray) -> Iterator[ErrorSpan]:
    for token_indices in find_marked_runs(sentence.text, sentence.word_spans, logits):
        start = sentence.word_spans[token_indices[0]][0]
        end = sentence.word_spans[token_indices[-1]][1]
        kind: ErrorKind = "omitted"
        if side == "translation":
            kind = "repeated" if sentence.repeats[token_indices, 0].any() else "added"
        yield make_span(kind, side, sentence.text, (start, end))
