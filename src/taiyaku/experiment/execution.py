"""Executes runs in this process or in workers. torch is imported only once a run starts."""

import logging
import os
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import active_children, get_context
from typing import TYPE_CHECKING

from taiyaku.experiment.planning import Run
from taiyaku.experiment.results import save_result
from taiyaku.utils.errors import UserError
from taiyaku.utils.log_handler import install_log_handler

if TYPE_CHECKING:
    from taiyaku.api.model import Model

logger = logging.getLogger(__name__)


def execute_runs(runs: list[Run], job_count: int) -> None:
    worker_count = min(job_count, len(runs))
    if worker_count > 1:
        _execute_runs_parallel(runs, worker_count)
    else:
        for run in runs:
            execute_run(run)


def execute_run(run: Run) -> None:
    from taiyaku.experiment.evaluation import evaluate_run

    logger.info(f"{run.name}, seed {run.seed}: {run.directory}")
    save_result(run.directory, evaluate_run(run, train_model(run)))


def train_model(run: Run) -> "Model":
    """Train or resume the run. `taiyaku.train` would read the current built-in recipe instead of the snapshot's."""
    from taiyaku.api.model import Model
    from taiyaku.kernels.device import resolve_device
    from taiyaku.training.config_resolution import ConfigLayers
    from taiyaku.training.options import DataSources, TrainingOptions
    from taiyaku.training.pipeline import run_training

    settings = run.settings
    options = TrainingOptions(
        data_sources=DataSources(run.options.train, run.options.dev, mono={}, reader_options=run.reader_options),
        config_layers=ConfigLayers(
            settings.builtin_recipe_name, settings.recipe_settings, settings.file_settings, settings.overrides
        ),
        output_directory=run.directory,
        pretrained_directory=None,
        device=resolve_device(run.options.device),
        seed=run.seed,
        max_steps=run.options.max_steps,
        max_minutes=None,
    )
    return Model(*run_training(options))


def _execute_runs_parallel(runs: list[Run], worker_count: int) -> None:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    thread_count = max(1, core_count // worker_count)
    unrelated_processes = set(active_children())
    with ProcessPoolExecutor(
        worker_count,
        mp_context=get_context("spawn"),
        initializer=_initialize_worker,
        initargs=(thread_count, logger.getEffectiveLevel()),
    ) as executor:
        try:
            _submit_runs(executor, runs, worker_count)
        except BrokenProcessPool as error:
            raise UserError("A worker was killed, possibly for lack of memory. Resume with fewer --jobs.") from error
        except SystemExit:
            # SIGTERM reaches only this process, and the executor would wait for its runs to finish.
            for worker in set(active_children()) - unrelated_processes:
                worker.terminate()
            raise


def _submit_runs(executor: ProcessPoolExecutor, runs: list[Run], worker_count: int) -> None:
    """Submit a run only when a worker is idle, so that no run starts after an error or Ctrl-C."""
    pending = deque(runs)
    running: set[Future[None]] = set()
    while pending or running:
        while pending and len(running) < worker_count:
            running.add(executor.submit(execute_run, pending.popleft()))
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        for future in finished:
            future.result()


def _initialize_worker(thread_count: int, log_level: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(thread_count)  # torch reads it on import
    from taiyaku.utils.malloc import configure_malloc

    configure_malloc()
    install_log_handler(log_level)
