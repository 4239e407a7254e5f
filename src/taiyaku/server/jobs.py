"""Runs each large request on a thread of its own, so that its parsing and rendering stay off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from taiyaku.server.batcher import check_queue_size

MAX_CONCURRENT_JOBS = 8


class Job:
    def __init__(self, function: Callable[["Job"], Any]) -> None:
        self._function: Callable[[Job], Any] | None = function

    def run_function(self) -> Any:
        function = self._function
        if function is None:
            raise CancelledError
        return function(self)

    def cancel(self) -> None:
        self._function = None  # frees the request's text while the job is still in the executor's queue

    def check_cancelled(self) -> None:
        if self._function is None:
            raise CancelledError


class JobPool:
    """Use the pool from the event loop."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(MAX_CONCURRENT_JOBS)
        self.job_count = 0

    def submit_job[Result](self, function: Callable[[Job], Result]) -> asyncio.Future[Result]:
        """Schedule `function(job)`. Once the future is cancelled, `job.check_cancelled` raises."""
        check_queue_size(self.job_count - MAX_CONCURRENT_JOBS)
        job = Job(function)

        def remove_job(_: object) -> None:
            self.job_count -= 1
            job.cancel()

        future = asyncio.wrap_future(self.executor.submit(job.run_function))
        self.job_count += 1
        future.add_done_callback(remove_job)
        return future
