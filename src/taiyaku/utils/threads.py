"""Runs a function on a few threads that never delay Ctrl-C."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Return the results in order. The calling thread is one of `thread_count`. After an error, no item is started.

    The other threads are daemons. A `ThreadPoolExecutor` would finish its running items before the process exits.
    """
    if min(thread_count, len(items)) < 2:
        return list(map(function, items))
    pending_indices = deque(range(len(items)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def process_items() -> None:
        while True:
            try:
                index = pending_indices.popleft()
            except IndexError:
                return
            results[index] = function(items[index])

    def run_worker() -> None:
        try:
            process_items()
        except BaseException as error:
            pending_indices.clear()
            errors.append(error)

    threads = [threading.Thread(target=run_worker, daemon=True) for _ in range(min(thread_count, len(items)) - 1)]
    try:
        for thread in threads:
            thread.start()
        process_items()
    finally:
        pending_indices.clear()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def get_thread_count() -> int:
    """Follow OMP_NUM_THREADS, as torch does."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1
