"""Data parallelism over batches on a CPU, where a search step's small operations gain little from intra-op threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch

MAX_WORKERS = 4  # more would contend for the GIL


def map_parallel[Item, Result](
    function: Callable[[Item], Result], batches: Iterable[Item], device: torch.device
) -> list[Result]:
    """Apply `function` to each batch in inference mode, and return the results in order."""
    batches = list(batches)
    inference_function = torch.inference_mode()(function)
    thread_count = torch.get_num_threads()
    worker_count = min(MAX_WORKERS, thread_count, len(batches))
    if worker_count < 2 or device.type != "cpu":
        return list(map(inference_function, batches))
    pool = ThreadPoolExecutor(worker_count, initializer=_set_worker_threads, initargs=(thread_count // worker_count,))
    try:
        return list(pool.map(inference_function, batches))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)  # new threads inherit the last count that any thread has set


def _set_worker_threads(thread_count: int) -> None:
    torch.get_num_threads()  # a thread's first call copies the global count, which would overwrite `thread_count`
    torch.set_num_threads(thread_count)
