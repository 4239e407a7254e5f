"""One step of batched beam search, on tensors of static shape and without host synchronization.

Shapes in names: B sentences, K hypotheses per sentence, L prefix positions, C candidates per hypothesis, R ranked
extensions per sentence. A hypothesis with a log-probability of -inf is an unused row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from taiyaku.inference.backend import DecodingOptions, GenerationRequest
from taiyaku.inference.candidates import Candidates, CandidateScorer, SearchVocabulary
from taiyaku.inference.incremental_decoder import IncrementalDecoder
from taiyaku.inference.logits_processors import NO_TOKEN, TensorFactory, gather_hypotheses
from taiyaku.inference.sampling import Sampler
from taiyaku.inference.tensor_tree import select_rows


class FinishedHypotheses(NamedTuple):
    """The hypotheses that one step has ended, in rank order. The other entries have a log-probability of -inf."""

    log_probs_BK: Tensor
    prefixes_BKL: Tensor


class Extensions(NamedTuple):
    log_probs_BR: Tensor
    parents_BR: Tensor
    ids_BR: Tensor


@dataclass
class Beams:
    prefixes_BKL: Tensor  # the start id, the tokens so far, and then NO_TOKEN
    log_probs_BK: Tensor  # in descending order
    max_lengths_B: Tensor
    min_search_lengths_B: Tensor
    finished_counts_B: Tensor
    best_scores_B: Tensor
    is_best_final_B: Tensor


@dataclass
class BeamSearch:
    """A sentence's first result depends neither on `min_hypothesis_count` nor on the other sentences.

    With a `sampler`, the beam size is 1, and the one extension is drawn instead of ranked.
    """

    decoder: IncrementalDecoder
    scorer: CandidateScorer
    sampler: Sampler | None
    beams: Beams
    length_1: Tensor  # of the prefixes with the start id, which equals that of a hypothesis with EOS
    eos_id: int
    length_penalty: float
    min_hypothesis_count: int

    @classmethod
    def start(
        cls,
        decoder: IncrementalDecoder,
        requests: Sequence[GenerationRequest],
        options: DecodingOptions,
        vocabulary: SearchVocabulary,
        factory: TensorFactory,
        sampler: Sampler | None = None,
    ) -> "BeamSearch":
        """Call `reserve` before the first step."""
        shape = (len(requests), options.beam_size)
        max_lengths_B = factory.make_tensor([request.max_length for request in requests])
        log_probs_BK = torch.full(shape, -torch.inf, device=factory.device)
        log_probs_BK[:, 0] = 0
        beams = Beams(
            prefixes_BKL=max_lengths_B.new_full((*shape, 1), vocabulary.start_id),
            log_probs_BK=log_probs_BK,
            max_lengths_B=max_lengths_B,
            min_search_lengths_B=factory.make_tensor(
                [request.min_search_length for request in requests], torch.float64
            ),
            finished_counts_B=torch.zeros_like(max_lengths_B),
            best_scores_B=torch.full_like(max_lengths_B, -torch.inf, dtype=torch.float64),
            is_best_final_B=torch.zeros_like(max_lengths_B, dtype=torch.bool),
        )
        return cls(
            decoder=decoder,
            scorer=CandidateScorer.from_requests(requests, options, vocabulary, factory),
            sampler=sampler,
            beams=beams,
            length_1=max_lengths_B.new_ones(1),
            eos_id=vocabulary.eos_id,
            length_penalty=options.length_penalty,
            min_hypothesis_count=options.min_hypothesis_count,
        )

    @property
    def is_active_B(self) -> Tensor:
        return self.beams.log_probs_BK[:, 0] > -torch.inf

    def select(self, sentence_indices: Tensor) -> None:
        """Keep only these sentences. An index may repeat."""
        self.decoder.select(sentence_indices)
        self.scorer.select(sentence_indices)
        self.sampler = select_rows(self.sampler, sentence_indices)
        self.beams = select_rows(self.beams, sentence_indices)

    def reserve(self, step_count: int) -> None:
        """Allocate the state for `step_count` steps in all."""
        self.decoder.reserve(step_count)
        padding = 1 + step_count - self.beams.prefixes_BKL.size(2)
        self.beams.prefixes_BKL = pad(self.beams.prefixes_BKL, (0, padding), value=NO_TOKEN)

    def step(self) -> FinishedHypotheses:
        """Extend every hypothesis by one token. A sentence that is not active stays so, and finishes none."""
        extensions = self._choose_extensions(self._score_candidates())
        is_eos_BR = extensions.ids_BR == self.eos_id
        finished = self._finish_hypotheses(extensions, is_eos_BR)
        self._continue_hypotheses(extensions, is_eos_BR)
        self._stop_sentences()
        self.length_1 += 1
        return finished

    def _score_candidates(self) -> Candidates:
        prefixes_BKL = self.beams.prefixes_BKL
        logits_BKV = self.decoder.compute_logits().unflatten(0, prefixes_BKL.shape[:2])
        last_ids_BK1 = prefixes_BKL.index_select(2, self.length_1 - 1)
        scores_BKC, ids_BKC = self.scorer.score_candidates(logits_BKV, prefixes_BKL, last_ids_BK1)
        # EOS cannot be the first token, and is the only token past `max_length`.
        is_too_long_B11 = (self.length_1 > self.beams.max_lengths_B)[:, None, None]
        is_excluded = torch.where(ids_BKC == self.eos_id, self.length_1 == 1, is_too_long_B11)
        return Candidates(scores_BKC.masked_fill_(is_excluded, -torch.inf), ids_BKC)

    def _choose_extensions(self, candidates: Candidates) -> Extensions:
        _, beam_size, candidate_count = candidates.ids_BKC.shape
        log_probs = (candidates.scores_BKC + self.beams.log_probs_BK[:, :, None]).flatten(1)
        if self.sampler:
            indices_BR = self.sampler.draw_indices(candidates.scores_BKC[:, 0], self.length_1 - 1)
        else:  # at most `beam_size` candidates are EOS, so twice that many always leaves a full beam
            indices_BR = log_probs.argsort(dim=1, descending=True, stable=True)[:, : 2 * beam_size]
        ids_BR = candidates.ids_BKC.flatten(1).gather(1, indices_BR)
        return Extensions(log_probs.gather(1, indices_BR), indices_BR // candidate_count, ids_BR)

    def _finish_hypotheses(self, extensions: Extensions, is_eos_BR: Tensor) -> FinishedHypotheses:
        beams = self.beams
        beam_size = beams.log_probs_BK.size(1)
        log_probs_BK = extensions.log_probs_BR[:, :beam_size]
        scores_BK = self._compute_scores(log_probs_BK, self.length_1)
        # Searching on for more hypotheses must not change the first result.
        is_too_late = beams.is_best_final_B[:, None] & (scores_BK > beams.best_scores_B[:, None])
        is_dropped = is_too_late | ~(is_eos_BR[:, :beam_size] & (log_probs_BK > -torch.inf))
        beams.finished_counts_B += (~is_dropped).sum(1)
        beams.best_scores_B.clamp_min_(scores_BK.masked_fill_(is_dropped, -torch.inf).amax(1))
        prefixes_BKL = gather_hypotheses(beams.prefixes_BKL, extensions.parents_BR[:, :beam_size])
        return FinishedHypotheses(log_probs_BK.masked_fill(is_dropped, -torch.inf), prefixes_BKL)

    def _continue_hypotheses(self, extensions: Extensions, is_eos_BR: Tensor) -> None:
        beams = self.beams
        beam_size = beams.log_probs_BK.size(1)
        live_log_probs_BR = extensions.log_probs_BR.masked_fill(is_eos_BR, -torch.inf)
        sorted_log_probs_BR, ranks_BR = live_log_probs_BR.sort(dim=1, descending=True, stable=True)
        parents_BK = extensions.parents_BR.gather(1, ranks_BR[:, :beam_size])
        ids_BK = extensions.ids_BR.gather(1, ranks_BR[:, :beam_size])
        beams.log_probs_BK = sorted_log_probs_BR[:, :beam_size]
        beams.prefixes_BKL = gather_hypotheses(beams.prefixes_BKL, parents_BK)
        beams.prefixes_BKL.index_copy_(2, self.length_1, ids_BK[:, :, None])
        self.decoder.advance(parents_BK, ids_BK)
        self.scorer.advance(parents_BK, ids_BK)

    def _stop_sentences(self) -> None:
        beams = self.beams
        beam_size = beams.log_probs_BK.size(1)
        # The best is final once no live hypothesis could pass it, even with a few more tokens at no cost.
        free_token_counts_B = (beams.finished_counts_B < beam_size) * (beam_size // 2)
        score_bounds_B = self._compute_scores(beams.log_probs_BK[:, 0], self.length_1 + free_token_counts_B)
        beams.is_best_final_B |= (score_bounds_B <= beams.best_scores_B) & (self.length_1 > beams.min_search_lengths_B)
        is_done_B = beams.is_best_final_B & (beams.finished_counts_B >= self.min_hypothesis_count)
        beams.log_probs_BK = beams.log_probs_BK.masked_fill(is_done_B[:, None], -torch.inf)

    def _compute_scores(self, log_probs: Tensor, lengths: Tensor) -> Tensor:
        return log_probs / lengths.double() ** self.length_penalty
