"""The geometry of a line chart. Pages render it as SVG, so the browser can lay out labels in any script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

TICK_INTERVAL_COUNT = 5

type Point = tuple[float, float]


class Series(NamedTuple):
    color_index: int
    points: Sequence[Point]


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class Chart:
    """Coordinates range from 0 to 1, with the origin at the bottom left."""

    title: str
    x_label: str
    series: list[Series]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def build_line_chart(
    title: str, x_label: str, series: list[Series], categories: Sequence[str] = (), log_scale: bool = False
) -> Chart:
    """With `categories`, each x is an index into them. `log_scale` applies to the y axis."""
    series = [line for line in series if line.points]
    if log_scale:
        series = [Series(line.color_index, [(x, math.log10(y)) for x, y in line.points]) for line in series]
    points = [point for line in series for point in line.points]
    x_values = _compute_tick_values([0, *(x for x, _ in points)])
    y_values = _compute_tick_values([y for _, y in points])

    def scale_x(x: float) -> float:
        if categories:
            return (x + 0.5) / len(categories)
        return (x - x_values[0]) / (x_values[-1] - x_values[0])

    def scale_y(y: float) -> float:
        return (y - y_values[0]) / (y_values[-1] - y_values[0])

    if categories:
        x_ticks = [Tick(scale_x(index), category) for index, category in enumerate(categories)]
    else:
        x_ticks = [Tick(scale_x(x), f"{x:,.8g}") for x in x_values]
    y_ticks = [Tick(scale_y(y), _format_y_label(y, log_scale)) for y in y_values]
    scaled_series = [Series(line.color_index, [(scale_x(x), scale_y(y)) for x, y in line.points]) for line in series]
    return Chart(title, x_label, scaled_series, x_ticks, y_ticks)


def _compute_tick_values(values: list[float]) -> list[float]:
    """Return multiples of a round step that enclose `values`."""
    minimum = min(values)
    maximum = max(values)
    value_range = (maximum - minimum) or abs(maximum) or 1
    min_step = value_range / TICK_INTERVAL_COUNT
    magnitude = 10 ** math.floor(math.log10(min_step))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_step * 0.999)
    first_multiple = math.floor(minimum / step)
    last_multiple = max(math.ceil(maximum / step), first_multiple + 1)
    return [step * multiple for multiple in range(first_multiple, last_multiple + 1)]


def _format_y_label(y: float, log_scale: bool) -> str:
    if log_scale:
        y = float(f"{10**y:.2g}")  # two significant digits
    return f"{y:,.6g}"
