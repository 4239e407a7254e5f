"""Shuffled training batches of sentences of similar length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from taiyaku.data.sequences import EncodedCorpus, PackedSequences, split_by_token_count
from taiyaku.tokenizers.base import SpecialTokens

# SplitMix64 (Steele et al. 2014), with its constants as signed 64-bit integers.
SPLITMIX_INCREMENT = -0x61C8864680B583EB
SPLITMIX_SHIFTS_AND_MULTIPLIERS = ((30, -0x40A7B892E31B1A47), (27, -0x6B2FB644ECCEEE15))
MANTISSA_BITS = 23  # of a float32


def round_to_bucket(lengths: np.ndarray) -> np.ndarray:
    """Round up to one of four lengths per power of two, so that few CUDA graphs cover all batches."""
    bucket_sizes = 2 ** (np.log2(np.maximum(lengths - 1, 8)).astype(int) - 2)
    return -(-lengths // bucket_sizes) * bucket_sizes


def make_training_batches(
    corpus: EncodedCorpus,
    batch_size: int,
    batch_unit: Literal["sentences", "tokens"],
    generator: np.random.Generator,
    use_length_buckets: bool,
) -> list[np.ndarray]:
    """Return one epoch's batches as row indices. A pair's token count is that of its longer side."""
    lengths_by_side = [sequences.lengths + 1 for sequences in corpus.values()]
    source_lengths = lengths_by_side[0]
    target_lengths = lengths_by_side[-1]
    if batch_unit == "sentences":
        primary_key = target_lengths
        secondary_key = source_lengths
    else:
        primary_key = np.maximum(source_lengths, target_lengths)
        secondary_key = source_lengths - target_lengths
    if use_length_buckets:
        primary_key = round_to_bucket(primary_key)

    # The secondary order alternates, so a batch that spans two primary lengths still has little padding.
    primary_ranks = np.cumsum(np.bincount(primary_key) > 0)[primary_key]
    sort_directions = primary_ranks % 2 * 2 - 1
    tie_breakers = generator.random(len(primary_key))
    sorted_rows = np.lexsort((tie_breakers, secondary_key * sort_directions, primary_key))
    if batch_unit == "sentences":
        batches = np.split(sorted_rows, range(batch_size, len(sorted_rows), batch_size))
    else:
        batches = list(split_by_token_count(sorted_rows, primary_key, batch_size))
    return [generator.permutation(batches[index]) for index in generator.permutation(len(batches))]


def pad_sequences(sequences: Sequence[Sequence[int]], special_tokens: SpecialTokens, device: torch.device) -> Tensor:
    """Return `sequences` as a matrix, each followed by EOS and padding."""
    padded = PackedSequences.from_lists(sequences).to_padded(np.arange(len(sequences)), special_tokens)
    return torch.from_numpy(padded).to(device)


@dataclass(frozen=True)
class Batch:
    """A micro-batch: some rows of one update's global batch. The micro-batches' losses sum to the global loss."""

    ids: dict[str, Tensor]
    row_seeds: Tensor
    loss_normalizers: Tensor  # the reciprocal of the global sentence count, then of each language's token count
    row_indices: range  # within the global batch

    @classmethod
    def make_micro_batch(
        cls,
        corpus: EncodedCorpus,
        rows: np.ndarray,
        row_seeds: np.ndarray,
        row_indices: range,
        special_tokens: SpecialTokens,
        use_length_buckets: bool,
    ) -> Self:
        """`rows` and `row_seeds` describe the global batch, and `row_indices` selects this micro-batch from it."""
        lengths_by_side = [sequences.lengths[rows] + 1 for sequences in corpus.values()]
        widths = np.array([lengths.max() for lengths in lengths_by_side])
        if use_length_buckets:
            widths = round_to_bucket(widths)
        global_counts = np.array([len(rows), *(lengths.sum() for lengths in lengths_by_side)], dtype=np.float32)
        loss_normalizers = 1 / global_counts
        selected_indices = list(row_indices)
        if not selected_indices:
            # With more micro-batches than rows, an empty one computes row 0 with a loss weight of zero.
            selected_indices = [0]
            loss_normalizers = np.zeros_like(loss_normalizers)

        ids = {
            language: torch.from_numpy(sequences.to_padded(rows[selected_indices], special_tokens, width))
            for (language, sequences), width in zip(corpus.items(), widths, strict=True)
        }
        return cls(ids, torch.from_numpy(row_seeds[selected_indices]), torch.from_numpy(loss_normalizers), row_indices)

    def get_tensors(self) -> list[Tensor]:
        return [*self.ids.values(), self.row_seeds, self.loss_normalizers]

    def to(self, device: torch.device) -> Self:
        return replace(
            self,
            ids={language: ids.to(device, non_blocking=True) for language, ids in self.ids.items()},
            row_seeds=self.row_seeds.to(device, non_blocking=True),
            loss_normalizers=self.loss_normalizers.to(device, non_blocking=True),
        )

    @property
    def sentence_normalizer(self) -> Tensor:
        return self.loss_normalizers[0]

    def get_token_normalizer(self, language: str) -> Tensor:
        return self.loss_normalizers[1 + list(self.ids).index(language)]

    def count_rows_in_fraction(self, fraction: float) -> int:
        """Return how many of these rows lie in the first `fraction` of the global batch."""
        stop = math.ceil(fraction * self.row_indices.stop)
        return len(range(self.row_indices.start, stop, self.row_indices.step))

    def sample_uniform(self, stream: int, *shape: int) -> Tensor:
        """Return noise in (0, 1) of `shape` per row, hashed from its seed and so independent of the batch's split."""
        counters = torch.arange(math.prod(shape), device=self.row_seeds.device) + (stream << 32)
        hashes = self.row_seeds[:, None] + counters * SPLITMIX_INCREMENT
        for shift, multiplier in SPLITMIX_SHIFTS_AND_MULTIPLIERS:
            hashes = (hashes ^ _shift_right_unsigned(hashes, shift)) * multiplier
        mantissas = _shift_right_unsigned(hashes, 64 - MANTISSA_BITS)
        return ((mantissas + 0.5) / 2**MANTISSA_BITS).view(-1, *shape)


def _shift_right_unsigned(values: Tensor, shift: int) -> Tensor:
    return (values >> shift) & (2 ** (64 - shift) - 1)
