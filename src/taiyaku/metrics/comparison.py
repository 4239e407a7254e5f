"""Compares systems on one test set: scores over seeds, scores by sentence length, and significance."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from taiyaku.metrics.drop import compute_drop_stats, compute_drop_std, is_aligner_installed
from taiyaku.metrics.evaluation_set import EvaluationSet, Lines
from taiyaku.metrics.scores import (
    METRIC_REDUCERS,
    SentenceStats,
    compute_corpus_scores,
    compute_sentence_stats,
    get_bleu_signature,
)
from taiyaku.metrics.significance import PairedTest, bootstrap_scores, compute_paired_test
from taiyaku.utils.errors import make_missing_extra_error

logger = logging.getLogger(__name__)

LENGTH_BIN_COUNT = 5
EXAMPLE_COUNT = 8

type SystemOutputs = Mapping[str, Sequence[Lines]]  # by system name, one output per seed


@dataclass(frozen=True)
class SeedAggregate:
    """`std` is the sample standard deviation, or None for a single seed."""

    mean: float
    std: float | None
    values: list[float]


@dataclass(frozen=True)
class SystemSummary:
    """Only experiments set `dev_bleu` and `published_scores`."""

    seed_count: int
    scores: dict[str, SeedAggregate]
    scores_by_length: dict[str, dict[str, float]]
    drop_std: float | None
    dev_bleu: SeedAggregate | None = None
    published_scores: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class SystemDifference:
    system: str
    baseline: str
    tests: dict[str, PairedTest]  # by metric


@dataclass(frozen=True)
class Example:
    line_number: int
    source: str | None
    references: list[str]
    outputs: dict[str, str]  # by system name, from the first seed


@dataclass(frozen=True)
class Comparison:
    language: str
    source_language: str | None
    sentence_count: int
    signature: str
    length_bin_sizes: dict[str, int]
    systems: dict[str, SystemSummary]
    differences: list[SystemDifference]
    examples: list[Example]


def compare_systems(outputs: SystemOutputs, evaluation_set: EvaluationSet) -> Comparison:
    stats = {
        name: [compute_sentence_stats(hypotheses, evaluation_set) for hypotheses in seed_outputs]
        for name, seed_outputs in outputs.items()
    }
    drop_stds = {}
    for name, seed_drop_stats in _compute_system_drop_stats(outputs, evaluation_set).items():
        for seed_stats, drop_stats in zip(stats[name], seed_drop_stats, strict=True):
            seed_stats["drop"] = drop_stats.sum(0)
        drop_stds[name] = float(np.mean([compute_drop_std(drop_stats) for drop_stats in seed_drop_stats]))
    # The first reference gives the length. BLEU's closest reference would make the bins depend on one system's output.
    lengths = np.array([len(evaluation_set.tokenize(line)) for line in evaluation_set.reference_sets[0]])
    length_bins = _make_length_bins(lengths)
    return Comparison(
        language=evaluation_set.language,
        source_language=evaluation_set.source_language,
        sentence_count=evaluation_set.sentence_count,
        signature=get_bleu_signature(evaluation_set),
        length_bin_sizes={label: len(indices) for label, indices in length_bins.items()},
        systems={name: _summarize_system(stats[name], length_bins, drop_stds.get(name)) for name in outputs},
        differences=_compute_differences(stats),
        examples=_select_examples(outputs, evaluation_set, lengths),
    )


def aggregate_seeds(values: Sequence[float]) -> SeedAggregate:
    std = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return SeedAggregate(float(np.mean(values)), std, list(values))


def _compute_system_drop_stats(outputs: SystemOutputs, evaluation_set: EvaluationSet) -> dict[str, list[np.ndarray]]:
    """Align all outputs in one call, which makes their DROP comparable. Return {} if DROP is unavailable."""
    if evaluation_set.sources is None:
        return {}
    if not is_aligner_installed():
        logger.warning(f"Skipping DROP. {make_missing_extra_error('DROP', 'align')}")
        return {}
    flat_outputs = [hypotheses for seed_outputs in outputs.values() for hypotheses in seed_outputs]
    flat_stats = iter(compute_drop_stats(flat_outputs, evaluation_set))
    return {name: [next(flat_stats) for _ in seed_outputs] for name, seed_outputs in outputs.items()}


def _make_length_bins(lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Return the sentence indices of bins of about equal size, by label."""
    quantiles = np.arange(1, LENGTH_BIN_COUNT) / LENGTH_BIN_COUNT
    edges = np.unique(np.quantile(lengths, quantiles, method="lower"))
    bin_indices = np.searchsorted(edges, lengths)
    length_bins = {}
    for bin_index in np.unique(bin_indices):
        indices = np.flatnonzero(bin_indices == bin_index)
        min_length = lengths[indices].min()
        max_length = lengths[indices].max()
        label = str(min_length) if min_length == max_length else f"{min_length}–{max_length}"
        length_bins[label] = indices
    return length_bins


def _summarize_system(
    seed_stats: list[SentenceStats], length_bins: dict[str, np.ndarray], drop_std: float | None
) -> SystemSummary:
    scores_by_length = {}
    for label, indices in length_bins.items():
        bin_stats = [{metric: rows[indices] for metric, rows in stats.items()} for stats in seed_stats]
        scores_by_length[label] = {metric: value.mean for metric, value in _aggregate_scores(bin_stats).items()}
    return SystemSummary(len(seed_stats), _aggregate_scores(seed_stats), scores_by_length, drop_std)


def _aggregate_scores(seed_stats: list[SentenceStats]) -> dict[str, SeedAggregate]:
    seed_scores = [compute_corpus_scores(stats) for stats in seed_stats]
    return {metric: aggregate_seeds([scores[metric] for scores in seed_scores]) for metric in seed_scores[0]}


def _compute_differences(stats: dict[str, list[SentenceStats]]) -> list[SystemDifference]:
    """Test each system against every earlier one."""
    names = list(stats)
    if len(names) < 2:
        return []
    resampled_scores = {}
    for metric, reduce_stats in METRIC_REDUCERS.items():
        if metric in stats[names[0]][0]:
            system_stats = [np.stack([seed_stats[metric] for seed_stats in stats[name]]) for name in names]
            resampled_scores[metric] = dict(zip(names, bootstrap_scores(system_stats, reduce_stats), strict=True))
    differences = []
    for baseline, system in combinations(names, 2):
        tests = {metric: compute_paired_test(rows[system], rows[baseline]) for metric, rows in resampled_scores.items()}
        differences.append(SystemDifference(system, baseline, tests))
    return differences


def _select_examples(outputs: SystemOutputs, evaluation_set: EvaluationSet, lengths: np.ndarray) -> list[Example]:
    """Select sentences at evenly spaced length ranks. The choice ignores the outputs, so it favors no system."""
    ranks = ((np.arange(EXAMPLE_COUNT) + 0.5) / EXAMPLE_COUNT * len(lengths)).astype(int)
    indices = np.argsort(lengths, kind="stable")[ranks].tolist()
    return [
        Example(
            line_number=index + 1,
            source=None if evaluation_set.sources is None else evaluation_set.sources[index],
            references=[references[index] for references in evaluation_set.reference_sets],
            outputs={name: seed_outputs[0][index] for name, seed_outputs in outputs.items()},
        )
        for index in dict.fromkeys(indices)
    ]
