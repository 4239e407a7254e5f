"""Each request's constraints as tensors with a row per sentence.

Shapes in names: B sentences, K hypotheses per sentence, L prefix positions, C candidates, P placeholders or phrases,
W phrase positions, G guide positions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from taiyaku.inference.backend import MAX_GUIDE_CONTEXT, DecodingOptions, GenerationRequest
from taiyaku.inference.constraints import PHRASE_LOGIT_BIAS, PLACEHOLDER_SCORE_BIAS, get_free_repeats

NO_TOKEN = -1  # pads prefixes, phrases and guides


class TensorFactory(NamedTuple):
    """`round_size` rounds up a dimension that depends on the requests, so that few CUDA graphs cover all batches."""

    device: torch.device
    round_size: Callable[[int], int]

    def make_tensor(self, values: Sequence | np.ndarray, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)

    def make_padded_tensor(self, rows: Sequence, padding_value: float, dtype: torch.dtype = torch.int64) -> Tensor:
        """Stack arrays or lists that differ in shape. At least one must be non-empty."""
        arrays = {index: np.asarray(row) for index, row in enumerate(rows) if len(row)}
        max_shape = np.max([array.shape for array in arrays.values()], axis=0).tolist()
        padded = np.full((len(rows), *map(self.round_size, max_shape)), padding_value, np.float64)
        for index, array in arrays.items():
            padded[index][tuple(map(slice, array.shape))] = array
        return self.make_tensor(padded, dtype)


class LogitBias(Protocol):
    """A bias that is added before the softmax, and depends on the tokens so far."""

    def compute_biases(self) -> tuple[Tensor, Tensor]:
        """Return token ids, which may repeat or be `NO_TOKEN`, and their non-negative biases, both B × K × any."""

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None: ...


@dataclass
class PhraseBias:
    """Favours the next token of each phrase that has not appeared yet."""

    ids_B1PW: Tensor
    is_matched_BKPW: Tensor  # whether the output ends with the phrase's tokens before this position

    @classmethod
    def from_requests(
        cls, requests: Sequence[GenerationRequest], beam_size: int, factory: TensorFactory
    ) -> "PhraseBias":
        width = 1 + max(len(phrase) for request in requests for phrase in request.biased_phrases)
        rows = [
            [[*phrase] + [NO_TOKEN] * (width - len(phrase)) for phrase in request.biased_phrases]
            for request in requests
        ]
        ids_B1PW = factory.make_padded_tensor(rows, NO_TOKEN)[:, None]
        is_matched_BKPW = torch.zeros_like(ids_B1PW, dtype=torch.bool).repeat(1, beam_size, 1, 1)
        is_matched_BKPW[..., 0] = True
        return cls(ids_B1PW, is_matched_BKPW)

    def compute_biases(self) -> tuple[Tensor, Tensor]:
        positions_W = torch.arange(self.ids_B1PW.size(3), device=self.ids_B1PW.device)
        matched_lengths_BKP1 = (self.is_matched_BKPW * positions_W).amax(3, keepdim=True)
        ids_BKP = self.ids_B1PW.expand_as(self.is_matched_BKPW).gather(3, matched_lengths_BKP1)[..., 0]
        return ids_BKP, (ids_BKP != NO_TOKEN) * PHRASE_LOGIT_BIAS

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None:
        is_matched = gather_hypotheses(self.is_matched_BKPW, parents_BK)
        is_extended = is_matched & (self.ids_B1PW == ids_BK[:, :, None, None])
        has_appeared = is_matched & (self.ids_B1PW == NO_TOKEN)  # a match past the phrase's end stays
        self.is_matched_BKPW = pad(is_extended[..., :-1], (1, 0), value=True) | has_appeared


@dataclass
class GuideBias:
    """Applies each request's `Guide`."""

    ids_B1G: Tensor
    biases_BGN: Tensor
    context_lengths_BKG: Tensor  # how many of the guide's tokens before this position end the output

    @classmethod
    def from_requests(
        cls, requests: Sequence[GenerationRequest], beam_size: int, factory: TensorFactory
    ) -> "GuideBias":
        guides = [request.guide for request in requests]
        ids_B1G = factory.make_padded_tensor([guide.ids if guide else () for guide in guides], NO_TOKEN)[:, None]
        biases_BGN = factory.make_padded_tensor([guide.biases if guide else () for guide in guides], 0, torch.float32)
        context_lengths_BKG = torch.zeros_like(ids_B1G).repeat(1, beam_size, 1)
        context_lengths_BKG[..., 0] = 1  # BOS
        return cls(ids_B1G, biases_BGN, context_lengths_BKG)

    def compute_biases(self) -> tuple[Tensor, Tensor]:
        biases_BKG = self.biases_BGN.mT.gather(1, self.context_lengths_BKG)
        return self.ids_B1G.expand_as(biases_BKG), biases_BKG

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None:
        extended_lengths = (gather_hypotheses(self.context_lengths_BKG, parents_BK) + 1).clamp_max(MAX_GUIDE_CONTEXT)
        matched_lengths = extended_lengths * (self.ids_B1G == ids_BK[:, :, None])
        self.context_lengths_BKG = pad(matched_lengths[..., :-1], (1, 0))


def build_logit_biases(
    requests: Sequence[GenerationRequest], beam_size: int, factory: TensorFactory
) -> list[LogitBias]:
    logit_biases: list[LogitBias] = []
    if any(request.biased_phrases for request in requests):
        logit_biases.append(PhraseBias.from_requests(requests, beam_size, factory))
    if any(request.guide for request in requests):
        logit_biases.append(GuideBias.from_requests(requests, beam_size, factory))
    return logit_biases


def apply_logit_bias_(logits_BKV: Tensor, logit_bias: LogitBias) -> None:
    """A token that is listed several times takes the highest of its biases."""
    ids, biases = logit_bias.compute_biases()
    columns = ids.clamp_min(0)
    biased_logits = (logits_BKV.gather(2, columns) + biases).to(logits_BKV.dtype)
    logits_BKV.scatter_reduce_(2, columns, biased_logits, "amax")


@dataclass
class RepetitionPenalty:
    """Penalizes each repeat of a bigram beyond the sentence's free repeats."""

    penalty: float
    free_repeats_B: Tensor

    @classmethod
    def from_requests(
        cls, requests: Sequence[GenerationRequest], options: DecodingOptions, factory: TensorFactory
    ) -> "RepetitionPenalty | None":
        if not options.repeat_penalty:
            return None
        free_repeats = [get_free_repeats(request, options) for request in requests]
        return cls(options.repeat_penalty, factory.make_tensor(free_repeats))

    def compute_penalties(self, prefixes_BKL: Tensor, last_ids_BK1: Tensor, ids_BKC: Tensor) -> Tensor:
        earlier_successors = prefixes_BKL[:, :, 1:].masked_fill(prefixes_BKL[:, :, :-1] != last_ids_BK1, NO_TOKEN)
        repeat_counts = _count_occurrences(earlier_successors, ids_BKC) + (ids_BKC == last_ids_BK1)
        return self.penalty * (repeat_counts - self.free_repeats_B[:, None, None]).clamp_min(0)


@dataclass
class PlaceholderConstraint:
    """Favours each placeholder until it has its required count, and then bans it."""

    ids_BP: Tensor
    required_counts_BP: Tensor

    @classmethod
    def from_requests(
        cls, requests: Sequence[GenerationRequest], factory: TensorFactory
    ) -> "PlaceholderConstraint | None":
        if not any(request.required_counts for request in requests):
            return None
        rows = [sorted(request.required_counts.items()) for request in requests]
        entries_BP2 = factory.make_padded_tensor(rows, 0)
        return cls(entries_BP2[:, :, 0], entries_BP2[:, :, 1])

    def score_candidates(self, log_probs_BKV: Tensor, prefixes_BKL: Tensor) -> tuple[Tensor, Tensor]:
        """Return the placeholders' biased log-probabilities and their ids."""
        ids_BKP = self.ids_BP[:, None].expand(-1, prefixes_BKL.size(1), -1)
        is_complete = _count_occurrences(prefixes_BKL, ids_BKP) >= self.required_counts_BP[:, None]
        scores_BKP = log_probs_BKV.gather(2, ids_BKP).float() + PLACEHOLDER_SCORE_BIAS
        return scores_BKP.masked_fill_(is_complete, -torch.inf), ids_BKP


def gather_hypotheses(values: Tensor, parents_BK: Tensor) -> Tensor:
    """Return `values[b, parents_BK[b, k]]` for each b and k."""
    indices = parents_BK.view(*parents_BK.shape, *[1] * (values.dim() - 2))
    return values.gather(1, indices.expand(-1, -1, *values.shape[2:]))


def _count_occurrences(sequences_BKL: Tensor, ids_BKC: Tensor) -> Tensor:
    return (sequences_BKL[:, :, None] == ids_BKC[..., None]).sum(3)
