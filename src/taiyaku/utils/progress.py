"""Progress reporting: a bar where stderr is a terminal, and periodic log records elsewhere."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from time import monotonic
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

logger = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 15
_ITEMS_PER_UPDATE = 2048


class _Measurement(NamedTuple):
    time: float
    fraction: float


class ProgressBar:
    def __init__(self, display: Progress, title: str, total: float, logs_progress: bool) -> None:
        self._display = display
        self._task_id = display.add_task(title, total=1, detail="")
        self._title = title
        self._total = total
        self._item_count = 0
        self._logs_progress = logs_progress
        self._last_log_time = monotonic()
        self._first_measurement: _Measurement | None = None

    def advance(self) -> None:
        """Count one of the `total` items."""
        self._item_count += 1
        if self._item_count % _ITEMS_PER_UPDATE == 0:
            self.update(self._item_count / self._total, f"{self._item_count:,} of {self._total:,}")

    def update(self, fraction: float, detail: str) -> None:
        """Show the completed `fraction`, `detail` and the estimated remaining time."""
        now = monotonic()
        fraction = min(fraction, 1)
        # A resumed run starts above 0, so the rate is measured from the first update.
        if self._first_measurement is None:
            self._first_measurement = _Measurement(now, fraction)
        first = self._first_measurement
        if fraction > first.fraction:
            remaining_seconds = (now - first.time) * (1 - fraction) / (fraction - first.fraction)
            detail += f", {timedelta(seconds=round(remaining_seconds))} left"
        self._display.update(self._task_id, completed=fraction, detail=detail)
        if self._logs_progress and now - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            logger.info("%s %.0f%%: %s", self._title, 100 * fraction, detail)


@contextmanager
def progress_bar(title: str, total: float, visible: bool = True) -> Iterator[ProgressBar]:
    """Yield a progress bar, which is silent unless `visible` is set and the logger is enabled for INFO."""
    is_enabled = visible and logger.isEnabledFor(logging.INFO)
    draws_bar = is_enabled and sys.stderr.isatty()
    display = Progress(
        TextColumn(title),
        BarColumn(20),
        TaskProgressColumn(),
        TextColumn("{task.fields[detail]}"),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        disable=not draws_bar,
        redirect_stdout=False,
    )
    with display if draws_bar else nullcontext():
        yield ProgressBar(display, title, total, logs_progress=is_enabled and not draws_bar)
