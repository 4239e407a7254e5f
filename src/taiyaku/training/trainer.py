"""The training loop. It depends on no particular objective or architecture."""

import logging
import math
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np
import torch

from taiyaku.artifacts.loading import load_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import check_tensor_shapes
from taiyaku.calibration.dev_set import choose_metric, orient_pairs
from taiyaku.data.batching import Batch
from taiyaku.data.sequences import EncodedCorpus
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.training.checkpoint import Checkpoint, TrainerState, TrainingData
from taiyaku.training.distributed import DistributedContext
from taiyaku.training.epochs import EpochSampler
from taiyaku.training.lr_scheduler import compute_learning_rate, update_scheduler
from taiyaku.training.metrics_logger import MetricsLogger
from taiyaku.training.objectives.base import Metrics, ObjectiveFactory
from taiyaku.training.run_directory import RunDirectory
from taiyaku.training.step import TrainStep
from taiyaku.training.time_budget import TimeBudget
from taiyaku.training.validation import ValidationResult, validate
from taiyaku.utils.errors import UserError
from taiyaku.utils.progress import ProgressBar, progress_bar

logger = logging.getLogger(__name__)

LOG_INTERVAL = 10
MAX_CONSECUTIVE_SKIPPED_STEPS = 20
MIN_SECONDS = 1e-6  # guards divisions by a duration

type WeightSaver = Callable[[Mapping[str, torch.Tensor]], None]


@dataclass(frozen=True)
class StopCriteria:
    max_steps: int | None = None
    time_budget: TimeBudget | None = None


class ClockStatus(NamedTuple):
    """Rank 0 decides these, so that all ranks stop and save at the same step."""

    time_budget_fraction: float
    is_checkpoint_due: bool
    is_interrupted: bool


class Trainer:
    """Restores the run directory's checkpoint, if there is one, and trains from there."""

    def __init__(
        self,
        artifacts: ModelArtifacts,
        model: Seq2SeqModel,
        data: TrainingData,
        run_directory: RunDirectory,
        context: DistributedContext,
        seed: int,
        stop_criteria: StopCriteria,
        save_weights: WeightSaver,
        custom_objective: ObjectiveFactory | None = None,
    ) -> None:
        self.artifacts = artifacts
        self.config = artifacts.config
        self.model = model
        self.data = data
        self.run_directory = run_directory
        self.context = context
        self.seed = seed
        self.stop_criteria = stop_criteria
        self.save_weights = save_weights
        self.train_step = TrainStep(model, self.config, context, custom_objective)
        self.epoch_sampler = EpochSampler(data, self.config, seed, self.train_step.uses_cuda_graphs)
        self.planned_steps = min(self.epoch_sampler.count_steps(), stop_criteria.max_steps or math.inf)
        language_pair = artifacts.language_pairs[0]
        references = [reference for _, reference in orient_pairs(artifacts, language_pair, data.dev_pairs)]
        self.metric_name = choose_metric(references, language_pair.target, self.config.data.pretokenized)
        self.state = self._restore_state()

        self.metrics_logger: MetricsLogger | None = None
        self.metric_sums: Metrics = {}
        self.metric_step_counts: Counter[str] = Counter()  # a monolingual step has no adversarial metrics
        self.metric_means = {"loss": math.nan}
        self.consecutive_skipped_steps = 0
        self.timer_start = self.last_checkpoint_time = self.last_poll_time = monotonic()

    @property
    def progress_fraction(self) -> float:
        return max(self.state.step / self.planned_steps, self.state.time_budget_fraction)

    @property
    def is_finished(self) -> bool:
        has_converged = self.state.validations_without_improvement >= self.config.training.patience
        return self.progress_fraction >= 1 or has_converged

    @property
    def steps_since_log(self) -> int:
        return self.metric_step_counts["skipped"]  # every step reports this metric

    @property
    def tokens_per_second(self) -> float:
        return self.state.target_tokens / max(self.state.seconds, MIN_SECONDS)

    def fit(self, validate_first: bool = False) -> None:
        """Train until a stop criterion is met. `validate_first` makes the initial weights a candidate for the best."""
        if self.context.is_main_process:
            self.metrics_logger = MetricsLogger(self.run_directory.log_path, self.state.step + 1)
        self.timer_start = self.last_checkpoint_time = self.last_poll_time = monotonic()
        try:
            self._rescore_best_weights()
            if validate_first and self.state.validated_step < 0:
                self._run_validation(is_scheduled=False)
            with _defer_signals() as signals, progress_bar("Training", 1, self.context.is_main_process) as bar:
                while not self.is_finished:
                    self._train_epoch(signals, bar)
                if self.state.validated_step < self.state.step:
                    self._run_validation(is_scheduled=False)
                self.save_checkpoint()
        finally:
            if self.metrics_logger:
                self.metrics_logger.close()

    def save_checkpoint(self) -> None:
        self._flush_metrics()
        self.context.run_on_main_and_broadcast(self._write_checkpoint)
        self.timer_start = self.last_checkpoint_time = monotonic()

    def _restore_state(self) -> TrainerState:
        checkpoint = self.context.run_on_main_and_broadcast(self.run_directory.restore_checkpoint)
        if checkpoint is None:
            return TrainerState(epoch=self.epoch_sampler.first_epoch)
        expected_shapes = {name: tensor.shape for name, tensor in self.train_step.state_dict().items()}
        check_tensor_shapes(self.run_directory.checkpoint_path, checkpoint.tensors, expected_shapes)
        self.train_step.load_state_dict(checkpoint.tensors)
        if self.config.optimizer.schedule != "linear":  # only a linear schedule spans the time limit
            checkpoint.state.time_budget_fraction = 0
        return checkpoint.state

    def _train_epoch(self, signals: list[int], bar: ProgressBar) -> None:
        state = self.state
        validate_every = self.config.training.validate_every
        batches = self.epoch_sampler.get_batches(state.epoch)
        is_parallel_epoch = state.epoch >= 0
        for corpus, rows in batches[state.batch_index :]:
            self._run_step(corpus, rows)
            is_last_batch = state.batch_index == len(batches)
            if is_last_batch:
                state.epoch += 1
                state.batch_index = 0

            is_validation_due = state.step % validate_every == 0 if validate_every else is_last_batch
            if is_parallel_epoch and is_validation_due:
                self._run_validation(is_scheduled=True)
            elif state.step % LOG_INTERVAL == 0:
                self._log_metrics(bar)

            status = self.context.run_on_main_and_broadcast(lambda: self._poll_clock(signals))
            state.time_budget_fraction = status.time_budget_fraction
            if status.is_checkpoint_due or status.is_interrupted:
                self.save_checkpoint()
            if status.is_interrupted:
                logger.info(f"Stopped and saved at step {state.step:,}. Run the same command to resume.")
                raise KeyboardInterrupt
            if self.is_finished:
                return

    def _run_step(self, corpus: EncodedCorpus, rows: np.ndarray) -> None:
        state = self.state
        rank = self.context.rank
        world_size = self.context.world_size
        generator = np.random.default_rng([self.seed, state.step, 1])
        row_seeds = generator.integers(2**63, size=len(rows))
        dropout_seeds = generator.integers(2**63, size=world_size)
        torch_generator = torch.cuda if self.model.device.type == "cuda" else torch.default_generator
        torch_generator.manual_seed(int(dropout_seeds[rank]))

        micro_batch_count = world_size * self.config.training.accumulate
        micro_batches = [
            Batch.make_micro_batch(
                corpus,
                rows,
                row_seeds,
                range(first_row, len(rows), micro_batch_count),
                self.artifacts.special_tokens,
                self.train_step.uses_cuda_graphs,
            )
            for first_row in range(rank, micro_batch_count, world_size)
        ]
        if not self.model.training:
            self.model.train()
        metrics = self.train_step(micro_batches, self._get_learning_rate(), state.epoch)

        for name, value in metrics.items():
            self.metric_sums[name] = value.nan_to_num(0, 0, 0) + self.metric_sums.get(name, 0)
        self.metric_step_counts.update(metrics.keys())
        state.step += 1
        state.batch_index += 1
        targets = list(corpus.values())[-1]  # a monolingual corpus has one language
        state.target_tokens += int(targets.lengths[rows].sum()) + len(rows)

    def _get_learning_rate(self) -> float:
        return compute_learning_rate(self.config.optimizer, self.state, self.progress_fraction)

    def _poll_clock(self, signals: list[int]) -> ClockStatus:
        now = monotonic()
        time_budget_fraction = self.state.time_budget_fraction
        if self.stop_criteria.time_budget:
            speed = self.state.target_tokens / max(self.state.seconds + now - self.timer_start, MIN_SECONDS)
            training_seconds = self.stop_criteria.time_budget.estimate_training_seconds(speed)
            time_budget_fraction += (now - self.last_poll_time) / max(training_seconds, MIN_SECONDS)
        self.last_poll_time = now
        is_checkpoint_due = now - self.last_checkpoint_time >= self.config.training.checkpoint_seconds
        return ClockStatus(time_budget_fraction, is_checkpoint_due, bool(signals))

    def _flush_metrics(self) -> dict[str, float]:
        """Synchronize with the device, and return a log record with the means since the previous flush."""
        state = self.state
        if self.steps_since_log:
            sums = {name: float(value) for name, value in self.metric_sums.items()}
            state.seconds += monotonic() - self.timer_start
            skipped_count = round(sums.pop("skipped"))
            self._record_skipped_steps(skipped_count)
            self.metric_means = {
                name: value / max(1, self.metric_step_counts[name] - skipped_count) for name, value in sums.items()
            }
            self.metric_sums = {}
            self.metric_step_counts.clear()
        self.timer_start = monotonic()
        return {
            "step": state.step,
            "seconds": state.seconds,
            "target_tokens": state.target_tokens,
            "epoch": state.epoch,
            "skipped": state.skipped,
            **self.metric_means,
            "lr": self._get_learning_rate(),
        }

    def _record_skipped_steps(self, skipped_count: int) -> None:
        self.state.skipped += skipped_count
        if skipped_count == self.steps_since_log:
            self.consecutive_skipped_steps += skipped_count
        else:
            self.consecutive_skipped_steps = 0
        if self.consecutive_skipped_steps >= MAX_CONSECUTIVE_SKIPPED_STEPS:
            raise UserError(
                f"Stopped at step {self.state.step:,}: the loss or gradient was not finite for "
                f"{self.consecutive_skipped_steps} consecutive steps. {self.run_directory.path} keeps the last valid "
                f"model. Try an optimizer.lr below {self.config.optimizer.lr:g}."
            )

    def _log_metrics(self, bar: ProgressBar) -> None:
        record = self._flush_metrics()
        if self.metrics_logger:
            self.metrics_logger.write(record)
        loss = record.get("loss", math.nan)  # a user's objective may not report it
        detail = f"step {self.state.step:,}, loss {loss:.2f}, {self.tokens_per_second:,.0f} tokens/s"
        bar.update(self.progress_fraction, detail)

    def _run_validation(self, is_scheduled: bool) -> None:
        """An unscheduled validation leaves the scheduler alone, so that stopping and resuming changes nothing."""
        state = self.state
        record = self._flush_metrics()
        result = self.context.run_on_main_and_broadcast(
            lambda: validate(self.artifacts, self.model, self.data.dev_pairs)
        )
        has_improved = self._is_improvement(result)
        if self.metrics_logger:
            self.metrics_logger.write(record | {"dev_perplexity": result.perplexity, "dev_bleu": result.scores["bleu"]})
            summary = f"dev perplexity {result.perplexity:.2f}, greedy BLEU {result.scores['bleu']:.2f}"
            if self.metric_name == "chrf":
                summary += f", chrF {result.scores['chrf']:.2f}"
            logger.info(f"Step {state.step:,}: {summary}{' (best)' if has_improved else ''}")
        if has_improved:
            self._save_weights()
            self._record_best(result)
            state.best_step = state.step
        state.validated_step = state.step
        if is_scheduled:
            update_scheduler(self.config.optimizer, state, result.perplexity, has_improved)
        self.timer_start = monotonic()

    def _get_validation_metric(self, result: ValidationResult) -> float:
        if self.config.training.keep_best_by == "perplexity":
            return result.perplexity
        return -result.scores[self.metric_name]

    def _is_improvement(self, result: ValidationResult) -> bool:
        """Perplexity breaks ties, such as a BLEU of 0 at every validation."""
        state = self.state
        if state.best_metric is None:
            return True
        if self.config.training.keep_best_by == "last":
            return math.isfinite(result.perplexity)
        validation_metric = self._get_validation_metric(result)
        if validation_metric == state.best_metric and state.best_perplexity is not None:
            return result.perplexity < state.best_perplexity
        return validation_metric < state.best_metric

    def _record_best(self, result: ValidationResult) -> None:
        self.state.best_metric = self._get_validation_metric(result)
        self.state.best_perplexity = result.perplexity

    def _rescore_best_weights(self) -> None:
        """Validate the saved weights again if the checkpoint ranked them by another selection metric."""
        state = self.state
        uses_selection_metric = self.config.training.keep_best_by != "perplexity"
        if uses_selection_metric and state.best_metric is not None and state.metric_name != self.metric_name:

            def validate_saved_weights() -> ValidationResult:
                _, best_model = load_model(self.run_directory.path, self.model.device)
                return validate(self.artifacts, best_model, self.data.dev_pairs)

            self._record_best(self.context.run_on_main_and_broadcast(validate_saved_weights))
            state.validations_without_improvement = 0
        state.metric_name = self.metric_name

    def _save_weights(self) -> None:
        if self.context.is_main_process:
            self.save_weights(self.train_step.get_master_weights())

    def _write_checkpoint(self) -> None:
        # Before the first validation, the latest weights stand in for the best, so the directory always loads.
        if self.state.best_metric is None or not self.run_directory.weights_path.exists():
            self._save_weights()
        self.run_directory.save_checkpoint(Checkpoint(self.train_step.state_dict(), self.state))


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM in the yielded list, so that they take effect between steps."""
    received: list[int] = []
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[signal_number] = signal.signal(signal_number, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
