"""Fits the reranking weights by coordinate ascent on the dev set."""

from collections.abc import Callable

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.calibration.dev_set import choose_metric
from taiyaku.inference.backend import InferenceBackend
from taiyaku.inference.requests import build_decoding_options, build_requests
from taiyaku.metrics.scores import compute_bleu, compute_bleu_stats, compute_chrf, compute_chrf_stats, count_repetitions
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds
from taiyaku.translation.reranking import NBestFeatures

type Weights = dict[str, float]

WEIGHT_GRID: dict[str, list[float]] = {
    "reverse": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3, 1.6],
    "length": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0],
    "coverage": [0.0, 0.25, 0.5, 1.0, 1.5],
    "negative_repeat_count": [0.0, 0.5, 1.0, 2.0, 4.0],
}
ASCENT_ITERATIONS = 3
ERROR_PENALTY = 0.5  # BLEU or chrF points per point of REP or DROP
LENGTH_PENALTY = 20  # BLEU or chrF points for a length ratio that is off by 1


def fit_rerank_weights(
    artifacts: ModelArtifacts,
    backend: InferenceBackend,
    language_pair: LanguagePair,
    sources: TokenIds,
    targets: TokenIds,
    references: list[str],
    length_ratio: float,
) -> Weights:
    """Maximize BLEU or chrF, less penalties for repetitions, omissions and length. Zero weights are omitted."""
    beam_size = artifacts.config.search.beam
    requests = build_requests(artifacts, language_pair, sources, length_ratio)
    options = build_decoding_options(
        artifacts, language_pair, beam_size, penalize_repetition=True, min_hypothesis_count=beam_size
    )
    features = NBestFeatures(artifacts, backend, language_pair, sources, backend.generate(requests, options))

    language = language_pair.target
    pretokenized = artifacts.config.data.pretokenized
    row_references = [references[index] for index in features.sentence_indices]
    bleu_stats = compute_bleu_stats(features.texts, row_references, language, pretokenized)
    repetition_counts = count_repetitions(features.texts, row_references, language, pretokenized)
    drop_counts = features.compute_drop_counts(targets)
    chrf_stats = None
    if choose_metric(references, language, pretokenized) == "chrf":
        chrf_stats = compute_chrf_stats(features.texts, row_references)

    def compute_objective(weights: Weights) -> float:
        ranked_rows = np.lexsort((-features.compute_scores(weights), features.sentence_indices))
        best_rows = ranked_rows[features.sentence_offsets]
        summed_stats = bleu_stats[best_rows].sum(0)
        quality = compute_bleu(summed_stats) if chrf_stats is None else compute_chrf(chrf_stats[best_rows].sum(0))
        hypothesis_length = summed_stats[0]
        reference_length = max(summed_stats[1], 1)
        missing_coverage, expected_coverage = drop_counts[best_rows].sum(0)
        repetition_rate = repetition_counts[best_rows].sum() / reference_length
        drop_rate = missing_coverage / max(expected_coverage, 1)
        error_points = 100 * (repetition_rate + drop_rate)
        return quality - ERROR_PENALTY * error_points - LENGTH_PENALTY * abs(hypothesis_length / reference_length - 1)

    grid = dict(WEIGHT_GRID)
    if language_pair.reversed() not in artifacts.language_pairs:
        del grid["reverse"]
    return {name: weight for name, weight in run_coordinate_ascent(compute_objective, grid).items() if weight}


def run_coordinate_ascent(compute_objective: Callable[[Weights], float], grid: dict[str, list[float]]) -> Weights:
    """Start from the middle of `grid`, and maximize over one weight at a time."""
    weights = {name: values[len(values) // 2] for name, values in grid.items()}
    for _ in range(ASCENT_ITERATIONS):
        for name, values in grid.items():
            # The current value comes first and wins ties, so an uninformative dev set changes nothing.
            candidates = [weights | {name: value} for value in [weights[name], *values]]
            weights = max(candidates, key=compute_objective)
    return weights
