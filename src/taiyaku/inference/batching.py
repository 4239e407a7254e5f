"""Runs a function over batches of similar length, and returns its results in the input order."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import torch
from torch import Tensor

from taiyaku.config.schema import ModelConfig
from taiyaku.data.batching import pad_sequences
from taiyaku.data.sequences import group_by_length
from taiyaku.inference.backend import DecodingOptions
from taiyaku.kernels.threads import map_parallel
from taiyaku.tokenizers.base import SpecialTokens, TokenIds

DEFAULT_BATCH_SIZES = {"cpu": 128, "cuda": 1024}
DEFAULT_BEAM_SIZE = 5  # a wider beam gets a proportionally smaller batch
MAX_MEAN_TOKENS_PER_SENTENCE = 48  # a batch of longer sentences holds fewer of them
MIN_SCORING_BATCH_SIZE = 24
SCORING_BATCH_COUNT = 5
# Estimates of the GPU memory that one hypothesis takes.
SEARCH_BYTES_PER_LOGIT = 8
SAMPLING_BYTES_PER_LOGIT = 80
CACHE_BYTES_PER_LAYER_UNIT = 1024  # half-precision keys and values of 128 positions, twice while they are resized
MAX_BATCH_MEMORY_FRACTION = 1 / 4


def get_search_batch_size(
    device: torch.device, configs: Sequence[ModelConfig], vocab_size: int, options: DecodingOptions
) -> int:
    """Return the default number of sentences for models of these `configs`. On a GPU, it is a power of two."""
    batch_size = DEFAULT_BATCH_SIZES[device.type] * DEFAULT_BEAM_SIZE // max(options.beam_size, DEFAULT_BEAM_SIZE)
    if device.type != "cuda":
        return max(1, batch_size)
    logit_bytes = vocab_size * (SAMPLING_BYTES_PER_LOGIT if options.sampling else SEARCH_BYTES_PER_LOGIT)
    hypothesis_bytes = sum(
        logit_bytes + (config.decoder_layers or config.layers) * config.width * CACHE_BYTES_PER_LAYER_UNIT
        for config in configs
    )
    max_bytes = torch.cuda.get_device_properties(device).total_memory * MAX_BATCH_MEMORY_FRACTION
    batch_size = max(1, min(batch_size, int(max_bytes) // (hypothesis_bytes * options.beam_size)))
    return 1 << (batch_size.bit_length() - 1)


def map_batches[Result](
    process_batch: Callable[[list[int]], Iterable[Result]],
    lengths: list[int],
    device: torch.device,
    batch_size: int | None = None,
) -> list[Result]:
    """`process_batch` takes a batch's row indices and returns one result per index."""
    batch_size = batch_size or DEFAULT_BATCH_SIZES[device.type]
    max_tokens = batch_size * MAX_MEAN_TOKENS_PER_SENTENCE
    batches = [indices.tolist() for indices in group_by_length(lengths, batch_size, max_tokens)]
    results = dict(zip(chain(*batches), chain(*map_parallel(process_batch, batches, device)), strict=True))
    return [results[index] for index in range(len(lengths))]


def map_pair_batches[Result](
    process_batch: Callable[[Tensor, Tensor], Iterable[Result]],
    sources: TokenIds,
    targets: TokenIds,
    special_tokens: SpecialTokens,
    device: torch.device,
) -> list[Result]:
    """`process_batch` takes a batch's padded source ids and target ids, and returns one result per pair."""

    def process_indices(indices: list[int]) -> Iterable[Result]:
        source_ids_BS = pad_sequences([sources[index] for index in indices], special_tokens, device)
        target_ids_BT = pad_sequences([targets[index] for index in indices], special_tokens, device)
        return process_batch(source_ids_BS, target_ids_BT)

    batch_size = None
    if device.type == "cpu":  # padding costs time on a CPU, so even a few pairs are split by length
        batch_size = max(MIN_SCORING_BATCH_SIZE, len(sources) // SCORING_BATCH_COUNT + 1)
        batch_size = min(batch_size, DEFAULT_BATCH_SIZES["cpu"])
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    return map_batches(process_indices, lengths, device, batch_size)
