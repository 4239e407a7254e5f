"""Turns a step's logits into scored next-token candidates, under each request's constraints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from taiyaku.inference.backend import DecodingOptions, GenerationRequest
from taiyaku.inference.logits_processors import (
    LogitBias,
    PlaceholderConstraint,
    RepetitionPenalty,
    TensorFactory,
    apply_logit_bias_,
    build_logit_biases,
)
from taiyaku.inference.tensor_tree import select_rows
from taiyaku.kernels.output_layer import top_k

TOP_K_BLOCK_SIZE = 64


class SearchVocabulary(NamedTuple):
    start_id: int
    eos_id: int
    offered_ids: Sequence[int]  # see `get_offered_ids`
    reserved_ids: Sequence[int]


class Candidates(NamedTuple):
    scores_BKC: Tensor  # the token's log-probability plus its biases, in float32
    ids_BKC: Tensor


@dataclass
class CandidateScorer:
    """The candidates are the best `ordinary_count` ordinary tokens, the offered ids and the request's placeholders."""

    ordinary_count: int | None  # None keeps every ordinary token
    offered_ids: Tensor
    reserved_ids: Tensor
    banned_ids: Tensor | None
    logit_biases: list[LogitBias]
    repetition_penalty: RepetitionPenalty | None
    placeholder_constraint: PlaceholderConstraint | None

    @classmethod
    def from_requests(
        cls,
        requests: Sequence[GenerationRequest],
        options: DecodingOptions,
        vocabulary: SearchVocabulary,
        factory: TensorFactory,
    ) -> "CandidateScorer":
        # One spare candidate replaces a best token that the repetition penalty removes.
        ordinary_count = options.beam_size + 1 if options.repeat_penalty else options.beam_size
        return cls(
            ordinary_count=None if options.sampling else ordinary_count,
            offered_ids=factory.make_tensor(vocabulary.offered_ids),
            reserved_ids=factory.make_tensor(vocabulary.reserved_ids),
            banned_ids=factory.make_tensor(options.banned_ids) if options.banned_ids else None,
            logit_biases=build_logit_biases(requests, options.beam_size, factory),
            repetition_penalty=RepetitionPenalty.from_requests(requests, options, factory),
            placeholder_constraint=PlaceholderConstraint.from_requests(requests, factory),
        )

    def score_candidates(self, logits_BKV: Tensor, prefixes_BKL: Tensor, last_ids_BK1: Tensor) -> Candidates:
        """This overwrites `logits_BKV`."""
        for logit_bias in self.logit_biases:
            apply_logit_bias_(logits_BKV, logit_bias)
        if self.banned_ids is not None:
            logits_BKV.index_fill_(2, self.banned_ids, -torch.inf)
        log_probs_BKV = logits_BKV.log_softmax(2)

        offered_ids = self.offered_ids.expand(*logits_BKV.shape[:2], -1)
        groups = [self._penalize_repeats(log_probs_BKV.gather(2, offered_ids), offered_ids, prefixes_BKL, last_ids_BK1)]
        if self.placeholder_constraint:
            groups.append(Candidates(*self.placeholder_constraint.score_candidates(log_probs_BKV, prefixes_BKL)))
        log_probs_BKV.index_fill_(2, self.reserved_ids, -torch.inf)
        if self.ordinary_count is None:
            groups.append(self._score_all_tokens(log_probs_BKV, prefixes_BKL, last_ids_BK1))
        else:
            top_log_probs, top_ids = _find_top_tokens(log_probs_BKV, self.ordinary_count)
            groups.append(self._penalize_repeats(top_log_probs, top_ids, prefixes_BKL, last_ids_BK1))
        return Candidates(*(torch.cat(tensors, dim=2) for tensors in zip(*groups, strict=True)))

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None:
        for logit_bias in self.logit_biases:
            logit_bias.advance(parents_BK, ids_BK)

    def select(self, sentence_indices: Tensor) -> None:
        self.logit_biases = select_rows(self.logit_biases, sentence_indices)
        self.repetition_penalty = select_rows(self.repetition_penalty, sentence_indices)
        self.placeholder_constraint = select_rows(self.placeholder_constraint, sentence_indices)

    def _penalize_repeats(
        self, log_probs_BKC: Tensor, ids_BKC: Tensor, prefixes_BKL: Tensor, last_ids_BK1: Tensor
    ) -> Candidates:
        scores_BKC = log_probs_BKC.float()
        if self.repetition_penalty:
            scores_BKC = scores_BKC - self.repetition_penalty.compute_penalties(prefixes_BKL, last_ids_BK1, ids_BKC)
        return Candidates(scores_BKC, ids_BKC)

    def _score_all_tokens(self, log_probs_BKV: Tensor, prefixes_BKL: Tensor, last_ids_BK1: Tensor) -> Candidates:
        scores_BKV = log_probs_BKV.float()
        if self.repetition_penalty:  # only a token of the prefix can complete a repeat
            ids_BKL = prefixes_BKL.clamp(0, scores_BKV.size(2) - 1)
            penalized = self._penalize_repeats(scores_BKV.gather(2, ids_BKL), ids_BKL, prefixes_BKL, last_ids_BK1)
            scores_BKV.scatter_(2, ids_BKL, penalized.scores_BKC)
        return Candidates(scores_BKV, torch.arange(scores_BKV.size(2), device=scores_BKV.device).expand_as(scores_BKV))


def _find_top_tokens(log_probs_BKV: Tensor, count: int) -> tuple[Tensor, Tensor]:
    log_probs_NV = log_probs_BKV.flatten(0, 1)
    vocab_size = log_probs_NV.size(1)
    if log_probs_NV.is_cuda and vocab_size >= 4 * count * TOP_K_BLOCK_SIZE:
        values_NC, ids_NC = find_top_k_by_blocks(log_probs_NV, count)
    else:
        values_NC, ids_NC = top_k(log_probs_NV, min(count, vocab_size))
    return values_NC.unflatten(0, log_probs_BKV.shape[:2]), ids_NC.unflatten(0, log_probs_BKV.shape[:2])


def find_top_k_by_blocks(scores_NV: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `scores_NV.topk(k)` in one pass over the scores.

    The k largest lie in the k blocks with the largest maxima. V must be a multiple of `TOP_K_BLOCK_SIZE`.
    """
    blocks = scores_NV.unflatten(1, (-1, TOP_K_BLOCK_SIZE))
    block_indices = blocks.amax(2).topk(k, sorted=False).indices
    top_blocks = blocks.gather(1, block_indices[:, :, None].expand(-1, -1, TOP_K_BLOCK_SIZE))
    values, indices = top_blocks.flatten(1).topk(k)
    return values, block_indices.gather(1, indices // TOP_K_BLOCK_SIZE) * TOP_K_BLOCK_SIZE + indices % TOP_K_BLOCK_SIZE
