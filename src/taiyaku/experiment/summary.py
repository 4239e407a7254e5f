"""Builds an experiment's report from the stored result of each row and seed."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from taiyaku.config.loader import dump_config
from taiyaku.config.schema import Config
from taiyaku.experiment.config import ExperimentConfig, SystemConfig
from taiyaku.experiment.data import LinesByLanguage
from taiyaku.experiment.results import EvaluationTexts, ModelOutputs, RunResult
from taiyaku.metrics.comparison import Comparison, SeedAggregate, aggregate_seeds, compare_systems
from taiyaku.metrics.detection import DetectionScores
from taiyaku.metrics.evaluation_set import EvaluationSet
from taiyaku.metrics.scores import compute_bleu, compute_bleu_stats
from taiyaku.report.experiment import DetectionSummary, ErrorKindSummary, ExperimentReport, SystemReport
from taiyaku.text.languages import LanguagePair

type ResultsBySystem = dict[str, list[RunResult]]  # only rows with a result, each in ascending order of seed


class _ComparisonKey(NamedTuple):
    """Outputs are comparable if they have the same direction and the same tokenization for scoring."""

    language_pair: LanguagePair
    pretokenized: bool


def summarize_results(
    experiment: ExperimentConfig, results: ResultsBySystem, train_sample: LinesByLanguage | None
) -> ExperimentReport:
    systems = {system.name: system for system in experiment.rows}
    notes = list(experiment.notes)
    unfinished_names = [name for name in systems if name not in results]
    if unfinished_names:
        notes.append(f"Not run yet: {'; '.join(unfinished_names)}.")
    for name, seed_results in results.items():
        notes += _describe_config_differences(name, seed_results)
    texts = next(iter(results.values()))[0].texts
    return ExperimentReport(
        title=experiment.title,
        notes=notes,
        comparisons=[
            _compare_outputs(key, outputs, systems, texts, train_sample)
            for key, outputs in _group_outputs(results).items()
        ],
        systems={name: _summarize_system(systems[name], seed_results) for name, seed_results in results.items()},
    )


def _describe_config_differences(name: str, results: list[RunResult]) -> list[str]:
    """Return a note for each seed that was trained with other values than the previous one, as `autosize` can cause."""
    configs = [(result.seed, result.trained_config) for result in results if result.trained_config is not None]
    notes = []
    if 0 < len(configs) < len(results) and results[0].setup.config.get("autosize"):
        notes.append(f"The seeds of {name} come from different releases, whose `autosize` may select different models.")
    for (previous_seed, previous_config), (seed, config) in pairwise(configs):
        differences = [
            f"{key} is {value} and {config[key]}"
            for key, value in previous_config.items()
            if key in config and config[key] != value
        ]
        if differences:
            notes.append(f"Seeds {previous_seed} and {seed} of {name} differ: {', '.join(differences)}.")
    return notes


def _group_outputs(results: ResultsBySystem) -> dict[_ComparisonKey, dict[str, list[ModelOutputs]]]:
    groups: dict[_ComparisonKey, dict[str, list[ModelOutputs]]] = defaultdict(lambda: defaultdict(list))
    for name, seed_results in results.items():
        for result in seed_results:
            for outputs in result.outputs:
                language_pair = LanguagePair(outputs.source, outputs.target)
                groups[_ComparisonKey(language_pair, result.setup.config["data.pretokenized"])][name].append(outputs)
    return groups


def _compare_outputs(
    key: _ComparisonKey,
    outputs: dict[str, list[ModelOutputs]],
    systems: dict[str, SystemConfig],
    texts: EvaluationTexts,
    train_sample: LinesByLanguage | None,
) -> Comparison:
    source, target = key.language_pair
    evaluation_set = EvaluationSet(
        reference_sets=[texts.test[target]],
        language=target,
        pretokenized=key.pretokenized,
        sources=texts.test[source],
        source_language=source,
        train_pairs=zip(train_sample[source], train_sample[target], strict=True) if train_sample else None,
    )
    test_outputs = {name: [output.test for output in seed_outputs] for name, seed_outputs in outputs.items()}
    comparison = compare_systems(test_outputs, evaluation_set)
    summaries = {}
    for name, summary in comparison.systems.items():
        dev_stats = [
            compute_bleu_stats(output.dev, texts.dev[target], target, key.pretokenized) for output in outputs[name]
        ]
        system = systems[name]
        published_scores = system.published if key.language_pair.is_translation else system.published_autoencoder
        summaries[name] = replace(
            summary,
            dev_bleu=aggregate_seeds([compute_bleu(stats.sum(0)) for stats in dev_stats]),
            published_scores={str(metric): value for metric, value in published_scores.items()},
        )
    return replace(comparison, systems=summaries)


def _summarize_system(system: SystemConfig, results: list[RunResult]) -> SystemReport:
    first = results[0]
    defaults = dump_config(Config()) | first.setup.snapshot.defaults
    config = first.trained_config or first.setup.config
    return SystemReport(
        recipe=Path(system.recipe).name,
        source=first.setup.source,
        target=first.setup.target,
        max_steps=first.setup.max_steps,
        settings={key: value for key, value in config.items() if value != defaults.get(key)},
        seeds=[result.seed for result in results],
        seed_curves=[result.curves for result in results],
        detection={
            kind: _summarize_detection([result.detection[kind] for result in results]) for kind in first.detection
        },
        attention_examples=first.attention,
        explanations=first.explanations,
    )


def _summarize_detection(seed_scores: list[DetectionScores]) -> ErrorKindSummary:
    """The pair counts and the length baselines do not depend on the model, so they come from the first seed."""
    first = seed_scores[0]
    auc = _aggregate_aucs([scores["auc"] for scores in seed_scores])
    matched_auc = _aggregate_aucs([scores["matched_auc"] for scores in seed_scores])
    return ErrorKindSummary(
        all_pairs=DetectionSummary(first["pairs"], auc, first["length_auc"]),
        length_matched=DetectionSummary(first["matched_pairs"], matched_auc, first["matched_length_auc"]),
    )


def _aggregate_aucs(aucs: list[float | None]) -> SeedAggregate | None:
    defined_aucs = [auc for auc in aucs if auc is not None]
    return aggregate_seeds(defined_aucs) if defined_aucs else None
