"""Feeds the sentences of concurrent jobs to threads that each run one continuous batch."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from taiyaku.config.schema import MAX_POSITIONS
from taiyaku.inference.backend import MAX_GUIDE_CONTEXT, Hypothesis
from taiyaku.inference.compiled.job import Job
from taiyaku.inference.compiled.layout import END_OF_RESULTS, MAX_SENTENCES, Network, OutputLayer, Workspace
from taiyaku.inference.compiled.network import WeightBinder, allocate_workspace
from taiyaku.inference.compiled.program import Program
from taiyaku.kernels.compiled.int8 import check_status
from taiyaku.kernels.compiled.native import NativeFunction, compile_function, get_target_description
from taiyaku.utils.cache import load_or_build
from taiyaku.utils.errors import UserError
from taiyaku.utils.threads import get_thread_count

KERNEL_SOURCES = ("kernels/compiled/*.py", "inference/compiled/*_kernels.py", "inference/compiled/layout.py")
CONSTANT_SOURCES = ("inference/compiled/program.py", "inference/constraints.py")
# A signal handler cannot run while its thread is in a kernel, so longer searches get a thread of their own.
MAX_CALLER_NODES = 1024

logger = logging.getLogger(__name__)
_kernel_lock = threading.Lock()
_kernel: NativeFunction | None = None


def _load_kernel(example_argument: tuple[Network, Workspace]) -> NativeFunction:
    def compile_kernel() -> bytes:
        logger.info("Compiling the kernels for this processor, which takes half a minute, once.")
        from taiyaku.inference.compiled.batch_kernels import run_until_report

        return compile_function(run_until_report, example_argument)

    global _kernel
    with _kernel_lock:
        if _kernel is None:
            sources = KERNEL_SOURCES + CONSTANT_SOURCES
            key = f"{get_target_description()} {MAX_POSITIONS} {MAX_GUIDE_CONTEXT}"
            _kernel = NativeFunction(load_or_build("kernels", key, sources, compile_kernel))
        return _kernel


@dataclass(eq=False)
class _Worker:
    workspace: Workspace
    run_kernel: Callable[[], None]
    sentences: dict[int, tuple[Job, int]] = field(default_factory=dict)  # waiting or active, by request id


class Scheduler:
    """A thread exists only while there is work. A sentence's result does not depend on the thread or the batch."""

    def __init__(
        self, program: Program, binder: WeightBinder, output_layer: OutputLayer, target_node_count: int
    ) -> None:
        self.network = binder.bind_network(program, output_layer)
        self._binder = binder  # a thread can outlive its caller, and `network` holds addresses that `binder` owns
        self._program = program
        self._target_node_count = target_node_count
        self._thread_count = get_thread_count()
        self._lock = threading.Lock()
        self._jobs: list[Job] = []
        self._idle_workers: list[_Worker] = []
        self._busy_workers: list[_Worker] = []
        self._request_ids = count()

    def run_job(self, job: Job) -> None:
        """Return when every sentence of `job` is finished."""
        if not job.unfinished_count:
            return
        is_short_sentence = job.unfinished_count == 1 and job.sentences["reserved_node_count"][0] <= MAX_CALLER_NODES
        try:
            with self._lock:
                runs_in_caller = is_short_sentence and not self._jobs
                self._jobs.append(job)
                if runs_in_caller:  # starting a thread and waking this one would be a noticeable part of its latency
                    worker = self._take_idle_worker()
                    self._supply_sentences(worker, [job], 1)
                else:
                    self._start_workers(job.unfinished_count)
            if runs_in_caller:
                while worker.sentences:
                    self._run_kernel(worker)
                    self._supply_sentences(worker, [], 0)
                self._idle_workers.append(worker)
            job.is_done.wait()
        finally:
            with self._lock:
                self._jobs.remove(job)  # after KeyboardInterrupt, this cancels its waiting sentences
        if job.error:
            raise job.error

    def _take_idle_worker(self) -> _Worker:
        if self._idle_workers:
            return self._idle_workers.pop()
        try:
            workspace = allocate_workspace(self._program, self.network, self._target_node_count)
        except MemoryError as error:
            raise UserError(f"There is not enough memory for this beam on text this long: {error}.") from error
        argument = (self.network, workspace)
        return _Worker(workspace, _load_kernel(argument).bind_argument(argument))

    def _start_workers(self, sentence_count: int) -> None:
        """Start a thread for each new sentence up to the limit, or make the running threads look for new work."""
        new_thread_count = min(sentence_count, self._thread_count - len(self._busy_workers))
        if not new_thread_count:
            for worker in self._busy_workers:
                worker.workspace.status["is_interrupted"] = True
        for _ in range(new_thread_count):
            worker = self._take_idle_worker()
            self._busy_workers.append(worker)
            # Not a daemon, because the process must not unload ONNX Runtime while a kernel runs.
            threading.Thread(target=self._run_worker, args=(worker,), daemon=False).start()

    def _run_worker(self, worker: _Worker) -> None:
        try:
            while True:
                with self._lock:
                    waiting_count = sum(len(job.waiting_indices) for job in self._jobs)
                    share = min(MAX_SENTENCES, math.ceil(waiting_count / len(self._busy_workers)))
                    self._supply_sentences(worker, self._jobs, share)
                    if not worker.sentences:
                        self._busy_workers.remove(worker)
                        self._idle_workers.append(worker)
                        return
                self._run_kernel(worker)
        except Exception as error:
            with self._lock:
                self._busy_workers.remove(worker)
                for job in self._jobs:
                    job.error = error
                    job.is_done.set()

    def _supply_sentences(self, worker: _Worker, jobs: list[Job], max_count: int) -> None:
        """Offer the worker waiting sentences, the smallest job's first."""
        workspace = worker.workspace
        waiting_count = 0
        for job in sorted(jobs, key=lambda job: job.unfinished_count):
            sentence_count = min(max_count - waiting_count, len(job.waiting_indices))
            indices = [job.waiting_indices.popleft() for _ in range(sentence_count)]
            request_ids = [next(self._request_ids) for _ in indices]
            worker.sentences.update(zip(request_ids, ((job, index) for index in indices), strict=True))
            waiting = workspace.waiting[waiting_count : waiting_count + sentence_count]
            job.sentences.take(indices, out=waiting)
            waiting["request_id"] = request_ids
            waiting_count += sentence_count
        status = workspace.status[0]
        for name in ("is_interrupted", "admitted_count", "result_count", "result_token_count"):
            status[name] = 0
        status["waiting_count"] = waiting_count
        # The kernel reports as soon as this worker's part of some job can be complete.
        status["finish_quota"] = min(Counter(job for job, _ in worker.sentences.values()).values(), default=0)

    def _run_kernel(self, worker: _Worker) -> None:
        worker.run_kernel()
        check_status(int(worker.workspace.status["error"][0]))
        self._collect_results(worker)

    def _collect_results(self, worker: _Worker) -> None:
        workspace = worker.workspace
        status = workspace.status[0]
        tokens = workspace.result_tokens[: status["result_token_count"]].tolist()
        unadmitted_ids = workspace.waiting["request_id"][status["admitted_count"] : status["waiting_count"]]
        start = 0
        with self._lock:
            for request_id in reversed(unadmitted_ids.tolist()):
                job, index = worker.sentences.pop(request_id)
                job.waiting_indices.appendleft(index)
            for request_id, length, log_prob, score in workspace.results[: status["result_count"]].tolist():
                if length == END_OF_RESULTS:
                    job, _ = worker.sentences.pop(request_id)
                    job.unfinished_count -= 1
                    if not job.unfinished_count:
                        job.is_done.set()
                else:
                    job, index = worker.sentences[request_id]
                    job.hypotheses[index].append(Hypothesis(tokens[start : start + length], log_prob, score))
                    start += length
