"""The tables of a comparison, which the terminal, Markdown and HTML outputs share."""

from taiyaku.metrics.comparison import Comparison
from taiyaku.metrics.significance import RESAMPLE_COUNT, PairedTest
from taiyaku.report.formatting import Table, format_mean_std, format_number

METRIC_LABELS = {
    "bleu": "BLEU",
    "ribes": "RIBES",
    "chrf": "chrF",
    "ter": "TER",
    "exact": "exact %",
    "rep": "REP",
    "drop": "DROP",
    "length_ratio": "length ratio",
}
SIGNIFICANCE_LEVEL = 0.05


def build_comparison_tables(comparison: Comparison) -> list[Table]:
    tables = [_build_score_table(comparison)]
    if comparison.differences:
        tables.append(_build_difference_table(comparison))
    return tables


def build_length_table(comparison: Comparison) -> Table:
    bin_sizes = comparison.length_bin_sizes
    rows = [
        [name, *(format_number(system.scores_by_length[label]["bleu"]) for label in bin_sizes)]
        for name, system in comparison.systems.items()
    ]
    rows.append(["(sentences)", *map(str, bin_sizes.values())])
    return Table("BLEU by reference length in words", ["system", *bin_sizes], rows)


def _get_metrics(comparison: Comparison) -> list[str]:
    first_system = next(iter(comparison.systems.values()))
    return [metric for metric in METRIC_LABELS if metric in first_system.scores]


def _build_score_table(comparison: Comparison) -> Table:
    systems = comparison.systems.values()
    columns = {"system": list(comparison.systems)}
    notes = []
    if any(system.seed_count > 1 for system in systems):
        columns["seeds"] = [str(system.seed_count) for system in systems]
        notes.append("Mean ± standard deviation over seeds.")
    if any(system.dev_bleu is not None for system in systems):
        columns["dev BLEU"] = [format_mean_std(system.dev_bleu) for system in systems]
    for metric in _get_metrics(comparison):
        label = METRIC_LABELS[metric]
        columns[label] = [format_mean_std(system.scores[metric], metric) for system in systems]
        published_scores = [system.published_scores.get(metric) for system in systems]
        if any(published_scores):
            columns[f"published {label}"] = [format_number(value) for value in published_scores]
    drop_stds = [system.drop_std for system in systems if system.drop_std is not None]
    if drop_stds:
        notes.append("Lower is better for TER, REP (repeats) and DROP (omissions).")
        notes.append(f"DROP's standard deviation over alignment runs is at most {max(drop_stds):.2f}.")
    else:
        notes.append("Lower is better for TER and REP (repeats).")
    notes.append(f"BLEU: {comparison.signature}")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(f"Scores on {comparison.sentence_count:,} sentences", list(columns), rows, " ".join(notes))


def _build_difference_table(comparison: Comparison) -> Table:
    other_metrics = [metric for metric in _get_metrics(comparison) if metric != "bleu"]
    header = ["system", "against", "BLEU", "95% interval", "p", *(METRIC_LABELS[metric] for metric in other_metrics)]
    rows = []
    for difference in comparison.differences:
        bleu_test = difference.tests["bleu"]
        rows.append(
            [
                difference.system,
                difference.baseline,
                _format_difference(bleu_test, "bleu"),
                f"{bleu_test.lower_bound:+.2f} to {bleu_test.upper_bound:+.2f}",
                f"{bleu_test.p_value:.3f}",
                *(_format_difference(difference.tests[metric], metric) for metric in other_metrics),
            ]
        )
    note = f"Paired bootstrap with {RESAMPLE_COUNT:,} resamples; † marks p < {SIGNIFICANCE_LEVEL} (two-sided)."
    if any(system.seed_count == 1 for system in comparison.systems.values()):
        note += " With one seed, the test covers the sampling of sentences but not the variance of training."
    return Table("Differences", header, rows, note, text_column_count=2)


def _format_difference(test: PairedTest, metric: str) -> str:
    text = format_number(test.difference, metric, signed=True)
    return f"† {text}" if test.p_value < SIGNIFICANCE_LEVEL else text
