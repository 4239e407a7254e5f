"""Which batches each epoch holds. They depend only on the seed and the epoch, so a run resumes exactly."""

from typing import NamedTuple

import numpy as np

from taiyaku.config.schema import Config, TaskConfig
from taiyaku.data.batching import make_training_batches
from taiyaku.data.sequences import EncodedCorpus
from taiyaku.training.checkpoint import TrainerState, TrainingData

# Text in the source language helps only through the reverse direction.
SOURCE_MONO_SHARE = 1 / 3


def get_mono_ratio(config: TaskConfig, is_target: bool) -> float:
    """Return the most monolingual batches of one language that an epoch has for each parallel batch."""
    return config.mono_ratio * (1 if is_target else SOURCE_MONO_SHARE)


class BatchRows(NamedTuple):
    corpus: EncodedCorpus
    rows: np.ndarray


class EpochSampler:
    """Epochs of autoencoder pre-training are negative. Without them, monolingual batches join the parallel ones."""

    def __init__(self, data: TrainingData, config: Config, seed: int, use_length_buckets: bool) -> None:
        self.config = config
        self.seed = seed
        self.use_length_buckets = use_length_buckets
        self.parallel_corpus = data.parallel
        self.mono_corpora = [{language: sequences} for language, sequences in data.mono.items()]
        self.first_epoch = -config.tasks.mono_epochs if data.mono else 0
        self.mono_batches: list[list[BatchRows]] = []  # of each language
        if not self.first_epoch:
            generator = np.random.default_rng([seed, 0, 2])
            self.mono_batches = [self._make_batches([corpus], generator) for corpus in self.mono_corpora]
        self.first_mixed_epoch = min(config.tasks.mono_delay, config.training.epochs - 1)

    def get_batches(self, epoch: int) -> list[BatchRows]:
        generator = np.random.default_rng([self.seed, epoch % 2**32])
        batches = self._make_batches(self.mono_corpora if epoch < 0 else [self.parallel_corpus], generator)
        if epoch >= self.first_mixed_epoch:
            batches += self._select_mono_batches(epoch, len(batches))
        return [batches[index] for index in generator.permutation(len(batches))]

    def count_steps(self) -> int:
        mixed_epoch_count = self.config.training.epochs - self.first_mixed_epoch
        epoch_counts = [
            (-1, -self.first_epoch),
            (0, self.first_mixed_epoch),
            (self.first_mixed_epoch, mixed_epoch_count),
        ]
        return sum(count * len(self.get_batches(epoch)) for epoch, count in epoch_counts if count)

    def has_reached_mono_batches(self, state: TrainerState) -> bool:
        """Return true also if the run has none to wait for."""
        return not self.mono_batches or (state.epoch, state.batch_index) > (self.first_mixed_epoch, 0)

    def _make_batches(self, corpora: list[EncodedCorpus], generator: np.random.Generator) -> list[BatchRows]:
        config = self.config.training
        batch_size = config.batch_size * config.accumulate
        return [
            BatchRows(corpus, rows)
            for corpus in corpora
            for rows in make_training_batches(corpus, batch_size, config.batch_unit, generator, self.use_length_buckets)
        ]

    def _select_mono_batches(self, epoch: int, parallel_batch_count: int) -> list[BatchRows]:
        """Each epoch continues where the previous one stopped, and holds no batch twice."""
        _, target_language = self.parallel_corpus
        selected_batches = []
        for batches in self.mono_batches:
            ratio = get_mono_ratio(self.config.tasks, is_target=target_language in batches[0].corpus)
            count = min(len(batches), max(1, round(ratio * parallel_batch_count)))
            selected_batches += [batches[index % len(batches)] for index in range(epoch * count, (epoch + 1) * count)]
        return selected_batches
