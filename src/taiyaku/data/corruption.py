"""Synthetic errors: a random span of tokens is deleted or repeated. Each input row ends in EOS and padding."""

import torch
from torch import Tensor

SPAN_LENGTH_DIVISOR = 3  # a span covers up to a third of its sentence


def corrupt_spans(ids_BL: Tensor, is_repeated_B: Tensor, uniform_B2: Tensor, width: int, pad_id: int) -> Tensor:
    """Repeat one span per sentence where `is_repeated_B`, and delete one elsewhere. The result has `width` columns."""
    token_counts_B1 = _count_tokens(ids_BL, pad_id)
    starts_B1, span_lengths_B1 = _sample_spans(token_counts_B1, uniform_B2[:, None])
    positions = torch.arange(width, device=ids_BL.device)
    repetition_indices = positions - span_lengths_B1 * (positions >= starts_B1 + span_lengths_B1)
    deletion_indices = positions + span_lengths_B1 * (positions >= starts_B1)
    indices = torch.where(is_repeated_B[:, None], repetition_indices, deletion_indices)
    corrupted_ids = ids_BL.gather(1, indices.clamp_max(ids_BL.size(1) - 1))
    return corrupted_ids.masked_fill(indices > token_counts_B1, pad_id)


def select_phrase_span(ids_BL: Tensor, frequency_ranks: Tensor, uniform_BK2: Tensor, pad_id: int) -> Tensor:
    """Of K noise samples for `corrupt_spans`, return the one whose span most resembles a phrase.

    That span starts at a rare token and ends before another, so it holds a content word with its suffixes.
    """
    starts_BK, span_lengths_BK = _sample_spans(_count_tokens(ids_BL, pad_id), uniform_BK2)
    last_position = ids_BL.size(1) - 1
    first_ids_BK = ids_BL.gather(1, starts_BK.clamp(0, last_position))
    following_ids_BK = ids_BL.gather(1, (starts_BK + span_lengths_BK).clamp(0, last_position))
    best_samples_B = torch.minimum(frequency_ranks[first_ids_BK], frequency_ranks[following_ids_BK]).argmax(1)
    return uniform_BK2[torch.arange(len(ids_BL), device=ids_BL.device), best_samples_B]


def get_max_corrupted_length(length: int) -> int:
    return length + length // SPAN_LENGTH_DIVISOR + 1


def _count_tokens(ids_BL: Tensor, pad_id: int) -> Tensor:
    """Return each row's token count without EOS, as a column."""
    return (ids_BL != pad_id).sum(1, keepdim=True) - 1


def _sample_spans(token_counts_B1: Tensor, uniform_BK2: Tensor) -> tuple[Tensor, Tensor]:
    span_lengths_BK = 1 + (uniform_BK2[:, :, 0] * (token_counts_B1 / SPAN_LENGTH_DIVISOR)).long()
    starts_BK = (uniform_BK2[:, :, 1] * (token_counts_B1 - span_lengths_BK + 1)).long()
    return starts_BK, span_lengths_BK
