"""Measures the CPU time that translation spends outside the search, and that of the command for one sentence.

Usage: python benchmarks/text_overhead.py MODEL FILE LINE_COUNT [SOURCE]
"""

import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import taiyaku

REPEAT_COUNT = 5


class ReplayBackend:
    """Runs each distinct call once, and then replays its result. `seconds` is the CPU time of all calls."""

    is_thread_safe = False

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.results: dict[str, Any] = {}
        self.seconds = 0.0

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        return partial(self._replay_call, method_name)

    def _replay_call(self, method_name: str, *arguments: Any) -> Any:
        start_time = time.process_time()
        key = repr((method_name, arguments))
        if key not in self.results:
            self.results[key] = getattr(self.backend, method_name)(*arguments)
        self.seconds += time.process_time() - start_time
        return self.results[key]


def measure_text_seconds(model: Any, calls: list[list[str]], source: str | None, plain: bool) -> float:
    timer = timeit.Timer(
        lambda: [model.translations(lines, source, plain=plain) for lines in calls],
        timer=lambda: time.process_time() - model.backend.seconds,
    )
    return min(timer.repeat(REPEAT_COUNT, 1))


def get_child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    model_name, path, line_count, *languages = sys.argv[1:]
    source = languages[0] if languages else None
    lines = Path(path).read_text(encoding="utf-8").splitlines()[: int(line_count)]
    model: Any = taiyaku.load(model_name, "cpu")
    model.backend = ReplayBackend(model.backend)
    for mode in ("plain", "default"):
        for name, calls in {"in one call": [lines], "a call each": [[line] for line in lines]}.items():
            seconds = measure_text_seconds(model, calls, source, mode == "plain")
            print(f"{mode}, {name}: {1e6 * seconds / len(lines):.0f} µs a line")
    command = [sys.executable, "-m", "taiyaku", "translate", model_name, *(["--source", source] if source else [])]
    run_command = partial(subprocess.run, command, input=lines[0].encode(), capture_output=True, check=True)
    for name, clock in {"CPU": get_child_seconds, "wall": time.perf_counter}.items():
        print(f"command, {name}: {min(timeit.repeat(run_command, timer=clock, repeat=REPEAT_COUNT, number=1)):.2f} s")


if __name__ == "__main__":
    main()
