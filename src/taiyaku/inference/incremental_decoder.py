"""A torch model as search sees it. Its N rows are the K hypotheses of each of B sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from taiyaku.kernels.linear import matmul
from taiyaku.models.interfaces import Decoder, DecoderState, EncoderCache, EncoderOutput
from taiyaku.models.kv_cache import BeamKVCache, CrossAttentionCache, KVCache
from taiyaku.models.layers import Embedding
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair

POSITION_ALIGNMENT = 8  # a GPU's fused attention copies a mask whose width is not a multiple of this


class IncrementalDecoder(Protocol):
    def compute_logits(self) -> Tensor:
        """Return each hypothesis's next-token logits. The caller may overwrite them."""

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None:
        """Replace each sentence's hypotheses by its hypotheses `parents_BK`, extended by `ids_BK`."""

    def select(self, sentence_indices: Tensor) -> None:
        """Keep only these sentences. An index may repeat."""

    def reserve(self, step_count: int) -> None:
        """Allocate the state for `step_count` steps in all."""


@dataclass
class TorchIncrementalDecoder:
    embedding: Embedding
    decoder: Decoder
    output_weight: Tensor
    output_bias: Tensor
    prompt_length: int
    encoder_cache: EncoderCache
    state: DecoderState
    input_ids_BK: Tensor

    @classmethod
    def start(
        cls,
        model: Seq2SeqModel,
        language_pair: LanguagePair,
        encoder_output: EncoderOutput,
        output_projection: tuple[Tensor, Tensor],
        beam_size: int,
    ) -> "TorchIncrementalDecoder":
        sentence_count = len(encoder_output.mask_BS)
        encoder_cache, state = model.init_decoder_state(language_pair, encoder_output)
        prompt_length = 0
        if isinstance(state, KVCache) and isinstance(encoder_cache, CrossAttentionCache):
            prompt_length = state.length
            state = BeamKVCache.from_prompt(state, encoder_cache, beam_size)
        else:
            state = state.reorder(torch.arange(sentence_count * beam_size, device=model.device) // beam_size)
        return cls(
            model.get_embedding(language_pair.target),
            model.get_decoder(language_pair.target),
            *output_projection,
            prompt_length,
            encoder_cache,
            state,
            torch.full((sentence_count, beam_size), model.get_start_id(language_pair), device=model.device),
        )

    def compute_logits(self) -> Tensor:
        query_count = self.state.group_size if isinstance(self.state, BeamKVCache) else 1
        inputs = self.embedding(self.input_ids_BK.reshape(-1, query_count))
        output = self.decoder(inputs, self.encoder_cache, self.state)
        self.state = output.state
        return matmul(output.hidden_states_NTD.flatten(0, 1), self.output_weight.mT, self.output_bias)

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None:
        # A hypothesis of probability 0 can end in a padding column of the output projection.
        self.input_ids_BK = ids_BK.clamp_max(len(self.embedding.weight) - 1)
        sentence_count, beam_size = parents_BK.shape
        if beam_size > 1:
            first_rows_B = torch.arange(0, sentence_count * beam_size, beam_size, device=parents_BK.device)
            self.state = self.state.reorder((first_rows_B[:, None] + parents_BK).flatten())

    def select(self, sentence_indices: Tensor) -> None:
        beam_size = self.input_ids_BK.size(1)
        beam_indices = torch.arange(beam_size, device=sentence_indices.device)
        row_indices = (sentence_indices[:, None] * beam_size + beam_indices).flatten()
        state = self.state
        self.state = state.select(row_indices) if isinstance(state, BeamKVCache) else state.reorder(row_indices)
        self.encoder_cache = self.encoder_cache.select(sentence_indices)
        self.input_ids_BK = self.input_ids_BK.index_select(0, sentence_indices)

    def reserve(self, step_count: int) -> None:
        if isinstance(self.state, BeamKVCache):
            self.state.reserve(math.ceil((self.prompt_length + step_count) / POSITION_ALIGNMENT) * POSITION_ALIGNMENT)


@dataclass
class EnsembleDecoder:
    members: list[IncrementalDecoder]

    def compute_logits(self) -> Tensor:
        return average_distributions([member.compute_logits() for member in self.members])

    def advance(self, parents_BK: Tensor, ids_BK: Tensor) -> None:
        for member in self.members:
            member.advance(parents_BK, ids_BK)

    def select(self, sentence_indices: Tensor) -> None:
        for member in self.members:
            member.select(sentence_indices)

    def reserve(self, step_count: int) -> None:
        for member in self.members:
            member.reserve(step_count)


def average_distributions(member_logits: Sequence[Tensor]) -> Tensor:
    """Return the logarithm of the mean of the members' softmax distributions."""
    log_probs = torch.stack([logits.log_softmax(1, dtype=torch.float32) for logits in member_logits])
    return log_probs.logsumexp(0) - math.log(len(member_logits))
