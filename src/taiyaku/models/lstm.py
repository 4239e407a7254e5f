"""LSTM encoders, and the decoder with the global attention of Luong et al. (2015)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from taiyaku.config.schema import Config, ModelConfig
from taiyaku.kernels.linear import defer_weight_grad, linear
from taiyaku.kernels.pointwise import lstm_cell
from taiyaku.kernels.tracing import trace_as_leaf
from taiyaku.models.interfaces import Decoder, DecoderOutput, EncoderOutput
from taiyaku.models.layers import Dropout, Linear, TypedModuleList, gather_positions, make_attention_mask

UPPER_LAYER_INIT_GAIN = 7  # at initialization, a layer's h is this many times smaller than the embeddings
MAX_LR_TIMES_WIDTH = 0.4  # limits Adam's learning rate for the matrices of a multi-layer LSTM
IS_REVERSED_BY_DIRECTION = {"forward": (False,), "backward": (True,), "bidirectional": (False, True)}


class LstmState(NamedTuple):
    hidden: Tensor
    cell: Tensor


class LstmWeights(NamedTuple):
    weight_ih: Tensor
    bias: Tensor
    weight_hh: Tensor


class LstmLayer(nn.Module):
    """The gates are stored in the order input, forget, cell, output."""

    def __init__(self, input_size: int, width: int, input_feed_size: int = 0, is_upper_layer: bool = False) -> None:
        super().__init__()
        self.width = width
        self.input_proj = Linear(input_size, 4 * width)
        bound = width**-0.5
        self.weight_hh = nn.Parameter(torch.empty(4 * width, width + input_feed_size).uniform_(-bound, bound))
        nn.init.ones_(self.input_proj.bias[width : 2 * width])  # the forget gate starts open
        if is_upper_layer:
            self.input_proj.weight.data *= UPPER_LAYER_INIT_GAIN

    def get_deferred_weights(self) -> LstmWeights:
        weight_ih = defer_weight_grad(self.input_proj.weight)
        return LstmWeights(weight_ih, self.input_proj.bias, defer_weight_grad(self.weight_hh))

    def forward(
        self, inputs_BLD: Tensor, lengths_B: Tensor, initial_state: LstmState | None = None
    ) -> tuple[Tensor, LstmState]:
        """Return h at every position, and the state at each sentence's last token."""
        if initial_state is None:
            zeros = inputs_BLD.new_zeros(len(inputs_BLD), self.width)
            initial_state = LstmState(zeros, zeros)
        hidden, cell = initial_state
        weight_hh = defer_weight_grad(self.weight_hh)
        hidden_states = []
        cell_states = []
        for input_gates in self.input_proj(inputs_BLD.transpose(0, 1)).unbind():
            hidden, cell = lstm_cell(input_gates, hidden, weight_hh, cell)
            hidden_states.append(hidden)
            cell_states.append(cell)
        # The layout is time-major, so that each step's gradient is contiguous.
        hidden_states_LBD = torch.stack(hidden_states)
        cell_states_LBD = torch.stack(cell_states)
        outputs_BLD = hidden_states_LBD.transpose(0, 1)
        last_positions = (lengths_B - 1)[None, :, None].expand(1, -1, self.width)
        final_hidden = hidden_states_LBD.gather(0, last_positions)[0]
        final_cell = cell_states_LBD.gather(0, last_positions)[0]
        return outputs_BLD, LstmState(final_hidden, final_cell)


@trace_as_leaf
def run_lstm_layer(
    layer: LstmLayer, inputs_BSD: Tensor, lengths_B: Tensor, reversed_positions_BS: Tensor | None
) -> tuple[Tensor, LstmState]:
    """Read forward or, with `reversed_positions_BS`, backward. The outputs are in the order of the inputs."""
    if reversed_positions_BS is None:
        return layer(inputs_BSD, lengths_B)
    outputs_BSD, state = layer(gather_positions(inputs_BSD, reversed_positions_BS), lengths_B)
    return gather_positions(outputs_BSD, reversed_positions_BS), state


class LstmEncoder(nn.Module):
    """Reads forward, backward (starting at EOS), or in both directions at half the width each."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.is_reversed = IS_REVERSED_BY_DIRECTION[config.encoder]
        width = config.width // len(self.is_reversed)
        self.layers = TypedModuleList(
            TypedModuleList(LstmLayer(config.width, width, is_upper_layer=index > 0) for _ in self.is_reversed)
            for index in range(config.layers)
        )
        self.dropout = Dropout(config.dropout)

    def forward(self, inputs_BSD: Tensor, mask_BS: Tensor) -> EncoderOutput:
        lengths_B = mask_BS.sum(1)
        positions = torch.arange(mask_BS.size(1), device=mask_BS.device)
        reversed_positions_BS = torch.where(mask_BS, lengths_B[:, None] - 1 - positions, positions)
        hidden_states_BSD = inputs_BSD
        final_state = []
        for directions in self.layers:
            layer_inputs_BSD = self.dropout(hidden_states_BSD)
            outputs = []
            states = []
            for layer, is_reversed in zip(directions, self.is_reversed, strict=True):
                order_BS = reversed_positions_BS if is_reversed else None
                output, state = run_lstm_layer(layer, layer_inputs_BSD, lengths_B, order_BS)
                outputs.append(output)
                states.append(state)
            hidden_states_BSD = torch.cat(outputs, dim=2)
            final_state.append(torch.cat([state.hidden for state in states], dim=1))
            final_state.append(torch.cat([state.cell for state in states], dim=1))
        return EncoderOutput(hidden_states_BSD, mask_BS, final_state)


class AttentionMemory(NamedTuple):
    keys_BSD: Tensor
    values_BDS: Tensor
    attention_mask_B1S: Tensor


@trace_as_leaf
def attend_to_memory(queries_ND: Tensor, memory: AttentionMemory) -> tuple[Tensor, Tensor]:
    """Return the context vectors, and the attention weights of eq. 7."""
    queries = queries_ND.view(len(memory.keys_BSD), -1, queries_ND.size(1))
    weights = linear(queries, memory.keys_BSD, memory.attention_mask_B1S).softmax(2)
    return linear(weights, memory.values_BDS).view_as(queries_ND), weights


@dataclass(frozen=True)
class LstmEncoderCache:
    """It also holds the decoder's weights, whose gradients are deferred until all steps that use it have run."""

    memory: AttentionMemory | None  # None for an autoencoder
    attention_output_weight: Tensor
    layer_weights: list[LstmWeights]

    def select(self, sentence_indices: Tensor) -> "LstmEncoderCache":
        if self.memory is None:
            return self
        memory = AttentionMemory(*(tensor.index_select(0, sentence_indices) for tensor in self.memory))
        return replace(self, memory=memory)


@dataclass(frozen=True)
class LstmDecoderState:
    layers: list[LstmState]
    input_feed: Tensor | None  # the previous attentional state, with input feeding

    def reorder(self, row_indices: Tensor) -> "LstmDecoderState":
        layers = [
            LstmState(hidden.index_select(0, row_indices), cell.index_select(0, row_indices))
            for hidden, cell in self.layers
        ]
        input_feed = None if self.input_feed is None else self.input_feed.index_select(0, row_indices)
        return LstmDecoderState(layers, input_feed)


class LstmDecoder(Decoder[LstmEncoderCache, LstmDecoderState]):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.input_feeding = config.input_feeding
        first_layer = LstmLayer(width, width, input_feed_size=width if config.input_feeding else 0)
        upper_layers = [LstmLayer(width, width, is_upper_layer=True) for _ in range(config.layers - 1)]
        self.layers = TypedModuleList([first_layer, *upper_layers])
        self.key_proj = Linear(width, width, bias=False) if config.attention == "general" else nn.Identity()
        for weight in self.key_proj.parameters():
            nn.init.eye_(weight)  # general attention learns slowly from random keys, so it starts as dot attention
        self.attention_output_proj = Linear(2 * width, width, bias=False)
        self.dropout = Dropout(config.dropout)

    def init_state(
        self, encoder_output: EncoderOutput, use_attention: bool
    ) -> tuple[LstmEncoderCache, LstmDecoderState]:
        encoder_states_BSD = encoder_output.hidden_states_BSD
        memory = None
        if use_attention:
            memory = AttentionMemory(
                keys_BSD=defer_weight_grad(self.key_proj(encoder_states_BSD)),
                values_BDS=defer_weight_grad(encoder_states_BSD.mT),
                attention_mask_B1S=make_attention_mask(encoder_output.mask_BS[:, None], encoder_states_BSD.dtype),
            )
        layer_weights = [layer.get_deferred_weights() for layer in self.layers]
        encoder_cache = LstmEncoderCache(memory, defer_weight_grad(self.attention_output_proj.weight), layer_weights)

        final_state = encoder_output.final_state
        layer_states = list(map(LstmState, final_state[0::2], final_state[1::2]))
        input_feed = torch.zeros_like(final_state[0]) if self.input_feeding else None
        return encoder_cache, LstmDecoderState(layer_states, input_feed)

    def forward(
        self,
        inputs_NTD: Tensor,
        encoder_cache: LstmEncoderCache,
        state: LstmDecoderState,
        return_attention: bool = False,
    ) -> DecoderOutput:
        row_count, step_count, width = inputs_NTD.shape
        first_layer_weights = encoder_cache.layer_weights[0]
        time_major_inputs = self.dropout(inputs_NTD.transpose(0, 1).reshape(-1, width))
        all_input_gates = linear(time_major_inputs, first_layer_weights.weight_ih, first_layer_weights.bias)

        top_hidden_states = []
        attention_outputs = []
        for input_gates in all_input_gates.split(row_count):
            layer_states = self._step_layers(input_gates, encoder_cache.layer_weights, state)
            top_hidden_states.append(layer_states[-1].hidden)
            input_feed = None
            if self.input_feeding:
                input_feed, weights = self._compute_attention_output(layer_states[-1].hidden, encoder_cache)
                attention_outputs.append((input_feed, weights))
            state = LstmDecoderState(layer_states, input_feed)
        recurrent_states_NTD = torch.stack(top_hidden_states).transpose(0, 1)
        if not self.input_feeding:  # no step depends on an earlier step's attention, so all attend at once
            attention_outputs = [self._compute_attention_output(recurrent_states_NTD.reshape(-1, width), encoder_cache)]

        attentional_states, attention_weights = zip(*attention_outputs, strict=True)
        hidden_states_NTD = torch.stack(attentional_states, dim=1).view(row_count, step_count, width)
        attention_NTS = None
        if return_attention and encoder_cache.memory is not None:
            attention_NTS = torch.stack(attention_weights, dim=2).view(row_count, step_count, -1)
        return DecoderOutput(hidden_states_NTD, state, attention_NTS, recurrent_states_NTD)

    def _step_layers(
        self, input_gates: Tensor, layer_weights: list[LstmWeights], state: LstmDecoderState
    ) -> list[LstmState]:
        """Advance every layer by one position. `input_gates` is the first layer's projected input."""
        next_states: list[LstmState] = []
        for weights, (recurrent_input, cell) in zip(layer_weights, state.layers, strict=True):
            if next_states:
                input_gates = linear(self.dropout(next_states[-1].hidden), weights.weight_ih, weights.bias)
            elif state.input_feed is not None:  # section 3.3
                recurrent_input = torch.cat([recurrent_input, state.input_feed], dim=1)
            next_states.append(LstmState(*lstm_cell(input_gates, recurrent_input, weights.weight_hh, cell)))
        return next_states

    def _compute_attention_output(
        self, hidden_ND: Tensor, encoder_cache: LstmEncoderCache
    ) -> tuple[Tensor, Tensor | None]:
        """Return the attentional state tanh(W[context; h]) of eq. 5, and the attention weights."""
        if encoder_cache.memory is None:
            weights = None
            context_ND = torch.zeros_like(hidden_ND)
        else:
            context_ND, weights = attend_to_memory(hidden_ND, encoder_cache.memory)
        projected = linear(torch.cat([context_ND, hidden_ND], dim=1), encoder_cache.attention_output_weight)
        return self.dropout(projected.tanh()), weights


def get_lstm_lr_multipliers(model: nn.Module, config: Config) -> dict[str, float]:
    """Return the multiplier of Adam's learning rate for each LSTM matrix of `model`, by parameter name.

    Adam moves every element of a matrix at once. At the full learning rate, that saturates attention and closes a
    multi-layer encoder's gates. The stepwise loss shrinks the states that attention compares, roughly in proportion
    to its weight, which permits a higher learning rate again.
    """
    width = config.model.width
    key_multiplier = 1.0
    if config.optimizer.slow_attention:
        key_multiplier = min(1.0, (1 + config.tasks.stepwise) * width**-0.5)
    matrix_multiplier = 1.0
    if config.model.layers > 1:
        matrix_multiplier = min(1.0, MAX_LR_TIMES_WIDTH / (config.optimizer.lr * width))

    multipliers = {}
    for prefix, module in model.named_modules():
        if isinstance(module, LstmEncoder | LstmDecoder):
            for name, parameter in module.named_parameters(prefix):
                if parameter.dim() == 2:
                    multipliers[name] = matrix_multiplier
        if isinstance(module, LstmDecoder):
            for name, _ in module.key_proj.named_parameters(f"{prefix}.key_proj"):
                multipliers[name] = key_multiplier
    return multipliers
