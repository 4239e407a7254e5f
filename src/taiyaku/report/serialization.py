"""The public JSON forms of `score --json` and of an experiment's results.json."""

from collections.abc import Sequence
from typing import Any

from taiyaku.metrics.comparison import Comparison, Example, SeedAggregate, SystemDifference, SystemSummary
from taiyaku.report.experiment import ErrorKindSummary, ExperimentReport, SystemReport

type Json = dict[str, Any]


def serialize_file_scores(comparison: Comparison, file_names: Sequence[str]) -> list[Json]:
    """Return one object per item of `file_names`, which are system names and may repeat."""
    records = []
    for name in file_names:
        system = comparison.systems[name]
        differences = [difference for difference in comparison.differences if difference.system == name]
        records.append(
            {
                "file": name,
                **{metric: aggregate.mean for metric, aggregate in system.scores.items()},
                "by_length": system.scores_by_length,
                "drop_spread": system.drop_std,
                "sentences": comparison.sentence_count,
                "signature": comparison.signature,
                "against": {difference.baseline: _serialize_tests(difference) for difference in differences},
            }
        )
    return records


def serialize_experiment_report(report: ExperimentReport) -> Json:
    return {
        "title": report.title,
        "notes": report.notes,
        "comparisons": [_serialize_comparison(comparison) for comparison in report.comparisons],
        "rows": {name: _serialize_system_report(system) for name, system in report.systems.items()},
    }


def _serialize_comparison(comparison: Comparison) -> Json:
    return {
        "lang": comparison.language,
        "source_lang": comparison.source_language,
        "sentences": comparison.sentence_count,
        "signature": comparison.signature,
        "length_bins": comparison.length_bin_sizes,
        "systems": {name: _serialize_system_summary(system) for name, system in comparison.systems.items()},
        "differences": [
            {"system": difference.system, "baseline": difference.baseline, "metrics": _serialize_tests(difference)}
            for difference in comparison.differences
        ],
        "examples": [_serialize_example(example) for example in comparison.examples],
    }


def _serialize_system_summary(system: SystemSummary) -> Json:
    return {
        "seeds": system.seed_count,
        "scores": {metric: _serialize_aggregate(aggregate) for metric, aggregate in system.scores.items()},
        "by_length": system.scores_by_length,
        "drop_spread": system.drop_std,
        "dev_bleu": _serialize_aggregate(system.dev_bleu),
        "published": dict(system.published_scores),
    }


def _serialize_aggregate(aggregate: SeedAggregate | None) -> Json | None:
    if aggregate is None:
        return None
    return {"mean": aggregate.mean, "spread": aggregate.std, "values": aggregate.values}


def _serialize_tests(difference: SystemDifference) -> Json:
    return {
        metric: {"difference": test.difference, "low": test.lower_bound, "high": test.upper_bound, "p": test.p_value}
        for metric, test in difference.tests.items()
    }


def _serialize_example(example: Example) -> Json:
    [reference] = example.references  # an experiment has one reference per sentence
    return {"line": example.line_number, "source": example.source, "reference": reference, "outputs": example.outputs}


def _serialize_system_report(system: SystemReport) -> Json:
    return {
        "recipe": system.recipe,
        "source": system.source,
        "target": system.target,
        "max_steps": system.max_steps,
        "settings": system.settings,
        "seeds": system.seeds,
        "curves": system.seed_curves,
        "detection": {kind: _serialize_detection(summary) for kind, summary in system.detection.items()},
        "attention": system.attention_examples,
        "explanations": system.explanations,
    }


def _serialize_detection(summary: ErrorKindSummary) -> Json:
    return {
        "pairs": summary.all_pairs.pair_count,
        "auc": _serialize_aggregate(summary.all_pairs.auc),
        "length_auc": summary.all_pairs.length_auc,
        "matched_pairs": summary.length_matched.pair_count,
        "matched_auc": _serialize_aggregate(summary.length_matched.auc),
        "matched_length_auc": summary.length_matched.length_auc,
    }
