"""An experiment's report, and its Markdown and HTML forms."""

from dataclasses import dataclass
from typing import TypedDict

from taiyaku.config.schema import FlatConfig
from taiyaku.metrics.comparison import Comparison, SeedAggregate
from taiyaku.report.charts import Chart, Series, build_line_chart
from taiyaku.report.formatting import Table, escape_markdown, format_markdown_table, format_mean_std, format_number
from taiyaku.report.html import render_template
from taiyaku.report.tables import build_comparison_tables, build_length_table

# By key in log.jsonl.
CURVE_TITLES = {
    "dev_bleu": "dev BLEU",
    "dev_perplexity": "dev perplexity",
    "loss": "training loss",
    "discriminator_accuracy": "discriminator accuracy",
}

type Curves = dict[str, list[tuple[int, float]]]  # (step, value) points, by key of CURVE_TITLES


class AttentionExample(TypedDict):
    source: list[str]
    target: list[str]
    weights: list[list[float]]


class DiscriminatorOutput(TypedDict):
    """The probability that a translation is human, and each word's contribution to it."""

    human: float
    words: list[tuple[str, float]]


class Explanation(TypedDict):
    source: str
    verdicts: dict[str, DiscriminatorOutput]  # for the reference and for each error kind


@dataclass(frozen=True)
class DetectionSummary:
    pair_count: int
    auc: SeedAggregate | None
    length_auc: float | None


@dataclass(frozen=True)
class ErrorKindSummary:
    all_pairs: DetectionSummary
    length_matched: DetectionSummary


@dataclass(frozen=True)
class SystemReport:
    """`settings` holds the values that differ from the defaults. The examples come from the first seed."""

    recipe: str
    source: str
    target: str
    max_steps: int | None
    settings: FlatConfig
    seeds: list[int]
    seed_curves: list[Curves]
    detection: dict[str, ErrorKindSummary]
    attention_examples: list[AttentionExample]
    explanations: list[Explanation]


@dataclass(frozen=True)
class ExperimentReport:
    title: str
    notes: list[str]
    comparisons: list[Comparison]  # one per language pair
    systems: dict[str, SystemReport]


def format_experiment_markdown(report: ExperimentReport) -> str:
    blocks = [f"# {escape_markdown(report.title)}", *map(escape_markdown, report.notes)]
    for comparison in report.comparisons:
        blocks.append(escape_markdown(f"## {comparison.source_language} → {comparison.language}"))
        blocks += map(format_markdown_table, [*build_comparison_tables(comparison), build_length_table(comparison)])
    detection_table = _build_detection_table(report)
    if detection_table.rows:
        blocks += ["## Discriminator", format_markdown_table(detection_table)]
    return "\n\n".join(blocks)


def render_experiment_page(report: ExperimentReport) -> str:
    return render_template(
        "experiment.html",
        report=report,
        curve_charts=_build_curve_charts(report),
        detection_table=_build_detection_table(report),
        settings_table=_build_settings_table(report),
    )


def _build_detection_table(report: ExperimentReport) -> Table:
    rows = [
        [name, kind, *_format_detection_cells(summary.all_pairs), *_format_detection_cells(summary.length_matched)]
        for name, system in report.systems.items()
        for kind, summary in system.detection.items()
    ]
    note = (
        "Test references against copies with a phrase dropped or repeated; an AUC of 0.5 is chance. "
        "The last three columns use only clean and corrupted pairs of the same length ratio."
    )
    header = ["system", "error", "pairs", "AUC", "length ratio's AUC", "matched pairs", "AUC", "length ratio's AUC"]
    return Table("Error detection by the discriminator", header, rows, note, text_column_count=2)


def _format_detection_cells(summary: DetectionSummary) -> list[str]:
    return [str(summary.pair_count), format_mean_std(summary.auc, "auc"), format_number(summary.length_auc, "auc")]


def _build_settings_table(report: ExperimentReport) -> Table:
    assignments = {}
    for name, system in report.systems.items():
        settings = system.settings | {"max_steps": system.max_steps}
        assignments[name] = [f"{key}={value}" for key, value in settings.items() if value is not None]
    first_assignments, *other_assignments = assignments.values()
    shared = [assignment for assignment in first_assignments if all(assignment in other for other in other_assignments)]
    rows = [["(all)", "", "", ", ".join(shared)]]
    for name, system in report.systems.items():
        distinct = [assignment for assignment in assignments[name] if assignment not in shared]
        rows.append([name, system.recipe, str(len(system.seeds)), ", ".join(distinct)])
    header = ["system", "recipe", "seeds", "settings that differ from the defaults"]
    return Table("Settings", header, rows, "Every row decodes with plain beam search.", text_column_count=4)


def _build_curve_charts(report: ExperimentReport) -> list[Chart]:
    charts = []
    for key, title in CURVE_TITLES.items():
        series = [
            Series(color_index, curves[key])
            for color_index, system in enumerate(report.systems.values())
            for curves in system.seed_curves
            if curves.get(key)
        ]
        if series:
            charts.append(build_line_chart(title, "step", series, log_scale=key == "dev_perplexity"))
    return charts
