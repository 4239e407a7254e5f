"""Merges concurrent small requests into calls to one model, and interleaves the slices of large requests."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

MAX_QUEUE_SIZE = 512
MAX_CONCURRENT_CALLS = 4  # for a backend that merges them: one call's Python code then overlaps another's search
MAX_BATCH_CHARACTERS = 16_000
BATCH_TIMEOUT_SECONDS = 0.002


class BatchKey(NamedTuple):
    function: Callable[[list[str], Any], list[Any]]
    options: Hashable


class PendingRequest(NamedTuple):
    key: BatchKey
    lines: list[str]
    future: asyncio.Future[list[Any]]


class DynamicBatcher:
    """Without `merges_calls`, one thread makes every call, and a batch waits briefly for the usual clients."""

    def __init__(self, merges_calls: bool) -> None:
        self.merges_calls = merges_calls
        self.max_call_count = MAX_CONCURRENT_CALLS if merges_calls else 1
        # The extra thread is for a slice, which therefore takes none from the small requests.
        self.executor = ThreadPoolExecutor(self.max_call_count + 1 if merges_calls else 1)
        self.slice_queue = ThreadPoolExecutor(1)  # a mutex that, unlike threading.Lock, is first in, first out
        self.queue: list[PendingRequest] = []
        self.calls: set[Future[Any]] = set()
        self.expected_request_count = 0
        self.dispatch_handle: asyncio.Handle | None = None

    def submit_request[Options: Hashable, Result](
        self, function: Callable[[list[str], Options], list[Result]], lines: list[str], options: Options
    ) -> asyncio.Future[list[Result]]:
        """Schedule `function(lines, options)`. Waiting requests with equal `function` and `options` share a call.

        A request whose future is cancelled before its call starts is dropped.
        """
        if len(self.queue) >= MAX_QUEUE_SIZE:
            self._drop_cancelled_requests()
            check_queue_size(len(self.queue))
        future = asyncio.get_running_loop().create_future()
        self.queue.append(PendingRequest(BatchKey(function, options), lines, future))
        if len(self.calls) < self.max_call_count:
            self._schedule_dispatch()
        return future

    def run_slice[Result](self, function: Callable[[], Result]) -> Result:
        """Return `function()`, which runs after all earlier slices and after the calls that are then in flight.

        A call thus overlaps at most one slice. This blocks, so it must not run on the event loop.
        """

        def run_after_calls() -> Result:
            wait(self.calls.copy())
            return self.executor.submit(function).result()

        return self.slice_queue.submit(run_after_calls).result()

    def _schedule_dispatch(self) -> None:
        """Wait while the queue grows toward the previous batch's size, because its clients usually send again.

        A single client never waits.
        """
        is_waiting = len(self.queue) < self.expected_request_count
        if self.dispatch_handle is not None:
            if not self.expected_request_count:
                return
            self.dispatch_handle.cancel()
        loop = asyncio.get_running_loop()
        if is_waiting:
            self.dispatch_handle = loop.call_later(BATCH_TIMEOUT_SECONDS, self._dispatch_calls)
        else:
            self.expected_request_count = 0
            self.dispatch_handle = loop.call_soon(self._dispatch_calls)

    def _dispatch_calls(self) -> None:
        self.dispatch_handle = None
        self._drop_cancelled_requests()
        while self.queue and len(self.calls) < self.max_call_count:
            batch = self._pop_batch()
            call = self.executor.submit(_run_batch, batch)
            self.calls.add(call)
            asyncio.wrap_future(call).add_done_callback(partial(self._finish_call, call, batch))

    def _drop_cancelled_requests(self) -> None:
        self.queue = [request for request in self.queue if not request.future.cancelled()]

    def _pop_batch(self) -> list[PendingRequest]:
        """Remove the oldest request from the queue, with as many of those that share its key as fit."""
        key = self.queue[0].key
        batch = []
        remaining_requests = []
        character_count = 0
        for request in self.queue:
            if request.key == key and character_count < MAX_BATCH_CHARACTERS:
                batch.append(request)
                character_count += sum(map(len, request.lines))
            else:
                remaining_requests.append(request)
        self.queue = remaining_requests
        return batch

    def _finish_call(self, call: Future[Any], batch: list[PendingRequest], _: object) -> None:
        self.calls.remove(call)
        for request, outcome in zip(batch, call.result(), strict=True):
            if request.future.cancelled():
                continue
            if isinstance(outcome, Exception):
                request.future.set_exception(outcome)
            else:
                request.future.set_result(outcome)
        if not self.merges_calls:
            self.expected_request_count = len(batch) + len(self.queue)
        if self.queue:
            self._schedule_dispatch()


def check_queue_size(request_count: int) -> None:
    if request_count >= MAX_QUEUE_SIZE:
        raise HTTPException(429, f"The queue is full with {MAX_QUEUE_SIZE} requests. Retry later.")


def _run_batch(batch: list[PendingRequest]) -> list[list[Any] | Exception]:
    """Return each request's results, or its error. A batch that fails is bisected to isolate the failing request."""
    function, options = batch[0].key
    try:
        results = function([line for request in batch for line in request.lines], options)
    except Exception as error:
        midpoint = len(batch) // 2
        return _run_batch(batch[:midpoint]) + _run_batch(batch[midpoint:]) if midpoint else [error]
    outcomes: list[list[Any] | Exception] = []
    offset = 0
    for request in batch:
        outcomes.append(results[offset : offset + len(request.lines)])
        offset += len(request.lines)
    return outcomes
