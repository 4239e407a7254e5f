"""Renders self-contained HTML pages: no external resources, and all user text escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from taiyaku.metrics.comparison import Comparison
from taiyaku.report.charts import Chart, Series, build_line_chart
from taiyaku.report.highlighting import highlight_differences
from taiyaku.report.tables import METRIC_LABELS, build_comparison_tables, build_length_table

LENGTH_CHART_METRICS = ("bleu", "rep", "length_ratio")


def render_template(template_name: str, **variables: object) -> str:
    environment = Environment(
        loader=PackageLoader("taiyaku.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "build_comparison_tables": build_comparison_tables,
        "build_length_charts": _build_length_charts,
        "build_length_table": build_length_table,
        "highlight_differences": highlight_differences,
    }
    return environment.get_template(template_name).render(variables)


def render_comparison_page(comparison: Comparison) -> str:
    return render_template("comparison.html", comparison=comparison)


def _build_length_charts(comparison: Comparison, color_order: list[str]) -> list[Chart]:
    """A system's index in `color_order` selects its color."""
    charts = []
    for metric in LENGTH_CHART_METRICS:
        series = []
        for name, system in comparison.systems.items():
            points = [(index, scores[metric]) for index, scores in enumerate(system.scores_by_length.values())]
            series.append(Series(color_order.index(name), points))
        bin_labels = list(comparison.length_bin_sizes)
        charts.append(build_line_chart(METRIC_LABELS[metric], "words in the reference", series, bin_labels))
    return charts
