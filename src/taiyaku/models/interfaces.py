"""The interface between a decoder and its callers, shared by all architectures.

Shape suffixes: B sentences, N hypotheses (a multiple of B, grouped by sentence), S source positions, T target
positions, L positions of either side, D the model width.
"""

from typing import NamedTuple, Protocol, Self

from torch import Tensor, nn


class EncoderOutput(NamedTuple):
    hidden_states_BSD: Tensor  # in source order, whatever the encoder's reading direction
    mask_BS: Tensor  # false at padding
    final_state: list[Tensor]  # h and c of each recurrent layer, from the bottom; empty for a Transformer

    def slice_batch(self, row_count: int) -> "EncoderOutput":
        final_state = [state[:row_count] for state in self.final_state]
        return EncoderOutput(self.hidden_states_BSD[:row_count], self.mask_BS[:row_count], final_state)

    def repeat_batch(self, copy_count: int) -> "EncoderOutput":
        final_state = [state.repeat(copy_count, 1) for state in self.final_state]
        hidden_states = self.hidden_states_BSD.repeat(copy_count, 1, 1)
        return EncoderOutput(hidden_states, self.mask_BS.repeat(copy_count, 1), final_state)


class EncoderCache(Protocol):
    """What a decoder precomputes from the encoder output. All hypotheses of a sentence share its row."""

    def select(self, sentence_indices: Tensor) -> Self: ...


class DecoderState(Protocol):
    """What a decoder carries between steps, with a row per hypothesis. A call may modify the state that it is given."""

    def reorder(self, row_indices: Tensor) -> Self: ...


class DecoderOutput(NamedTuple):
    hidden_states_NTD: Tensor  # the input of the output projection
    state: DecoderState
    attention_NTS: Tensor | None = None
    recurrent_states_NTD: Tensor | None = None  # h of the top recurrent layer


class Decoder[Cache: EncoderCache, State: DecoderState](nn.Module):
    def init_state(self, encoder_output: EncoderOutput, use_attention: bool) -> tuple[Cache, State]:
        raise NotImplementedError

    def forward(
        self, inputs_NTD: Tensor, encoder_cache: Cache, state: State, return_attention: bool = False
    ) -> DecoderOutput:
        """Decode all T positions from the initial state (teacher forcing), or one more (search and rollout)."""
        raise NotImplementedError
