"""The Transformer of Vaswani et al. (2017), restricted to variants that CTranslate2 can run."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, silu

from taiyaku.config.schema import ModelConfig
from taiyaku.kernels.attention import attention, compute_attention_weights
from taiyaku.models.interfaces import Decoder, DecoderOutput, EncoderOutput
from taiyaku.models.kv_cache import CrossAttentionCache, KeyValue, KVCache
from taiyaku.models.layers import Dropout, Linear, TypedModuleList, make_attention_mask
from taiyaku.models.positions import RelativePositionBias, SinusoidalPositionalEncoding

RMS_NORM_EPSILON = 1e-6
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": gelu,
    "gelu_tanh": partial(gelu, approximate="tanh"),
    "swish": silu,
}


class ResidualBlock(nn.Module):
    """The residual connection of a sublayer, with layer normalization before the sublayer or after the sum."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.is_pre_norm = config.norm_position == "pre"
        self.norm = _make_norm(config)
        self.dropout = Dropout(config.dropout)

    def normalize_input(self, hidden_states: Tensor) -> Tensor:
        return self.norm(hidden_states) if self.is_pre_norm else hidden_states

    def add_residual(self, sublayer_output: Tensor, residual: Tensor) -> Tensor:
        hidden_states = self.dropout(sublayer_output).view_as(residual) + residual
        return hidden_states if self.is_pre_norm else self.norm(hidden_states)


class FeedForward(ResidualBlock):
    """Eq. 2. A gated block (Shazeer 2020) fuses the projections of the gate and the value."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        intermediate_size = config.feed_forward_width or config.feed_forward * config.width
        self.is_gated = config.gated_feed_forward
        self.up_proj = Linear(config.width, 2 * intermediate_size if self.is_gated else intermediate_size, config.bias)
        self.down_proj = Linear(intermediate_size, config.width, config.bias)
        self.activation = ACTIVATIONS[config.activation]

    def forward(self, hidden_states: Tensor) -> Tensor:
        projections = self.up_proj(self.normalize_input(hidden_states))
        if self.is_gated:
            gates, values = projections.chunk(2, dim=-1)
            activations = self.activation(gates) * values
        else:
            activations = self.activation(projections)
        return self.add_residual(self.down_proj(activations), hidden_states)


class SelfAttention(ResidualBlock):
    """Multi-head attention (eq. 1 and section 3.2.2) with one fused projection for queries, keys and values."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.head_count = config.heads
        attention_width = _get_attention_width(config)
        self.qkv_proj = Linear(config.width, 3 * attention_width, config.bias)
        self.out_proj = Linear(attention_width, config.width, config.bias)

    def forward(
        self, hidden_states: Tensor, attention_mask: Tensor | None, cache: KVCache | None = None, layer_index: int = 0
    ) -> Tensor:
        """Without `attention_mask`, attention is causal."""
        query, key, value = _split_heads(self.qkv_proj(self.normalize_input(hidden_states)), 3, self.head_count)
        if cache is not None:
            key, value = cache.update(layer_index, KeyValue(key, value))
        context = _merge_heads(attention(query, key, value, attention_mask))
        return self.add_residual(self.out_proj(context), hidden_states)


class CrossAttention(ResidualBlock):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.head_count = config.heads
        attention_width = _get_attention_width(config)
        self.q_proj = Linear(config.width, attention_width, config.bias)
        self.out_proj = Linear(attention_width, config.width, config.bias)
        self.kv_proj = Linear(config.width, 2 * attention_width, config.bias)

    def project_encoder_states(self, encoder_states_BSD: Tensor) -> KeyValue:
        key, value = _split_heads(self.kv_proj(encoder_states_BSD), 2, self.head_count)
        return KeyValue(key.contiguous(), value.contiguous())  # otherwise every step would copy them

    def forward(
        self, hidden_states_NTD: Tensor, source: KeyValue, attention_mask: Tensor, return_attention: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Return the new hidden states and, on request, the attention weights averaged over the heads."""
        key, value = source
        # A sentence's hypotheses become extra query positions, so that they share its keys and values.
        queries = self.q_proj(self.normalize_input(hidden_states_NTD)).view(len(key), -1, self.q_proj.out_features)
        [query] = _split_heads(queries, 1, self.head_count)
        attention_NTS = None
        if return_attention:
            mean_weights = compute_attention_weights(query, key, attention_mask).mean(1)
            attention_NTS = mean_weights.view(*hidden_states_NTD.shape[:2], -1)
        context = _merge_heads(attention(query, key, value, attention_mask))
        return self.add_residual(self.out_proj(context), hidden_states_NTD), attention_NTS


class TransformerEncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, hidden_states_BSD: Tensor, attention_mask: Tensor) -> Tensor:
        return self.feed_forward(self.self_attention(hidden_states_BSD, attention_mask))


class TransformerDecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, layer_index: int) -> None:
        super().__init__()
        self.layer_index = layer_index
        # The order of construction determines which initial weights a seed gives.
        self.self_attention = SelfAttention(config)
        self.feed_forward = FeedForward(config)
        self.cross_attention = CrossAttention(config)

    def forward(
        self,
        hidden_states: Tensor,
        encoder_cache: CrossAttentionCache,
        cache: KVCache,
        self_attention_mask: Tensor | None,
        return_attention: bool,
    ) -> tuple[Tensor, Tensor | None]:
        hidden_states = self.self_attention(hidden_states, self_attention_mask, cache, self.layer_index)
        hidden_states, attention_NTS = self.cross_attention(
            hidden_states, encoder_cache.layers[self.layer_index], encoder_cache.attention_mask_B11S, return_attention
        )
        return self.feed_forward(hidden_states), attention_NTS


class TransformerEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.positional_encoding, self.relative_bias = _make_position_modules(config, is_causal=False)
        self.dropout = Dropout(config.dropout)
        self.norm = _make_final_norm(config)
        self.layers = TypedModuleList(TransformerEncoderLayer(config) for _ in range(config.layers))

    def forward(self, inputs_BSD: Tensor, mask_BS: Tensor) -> EncoderOutput:
        attention_mask = make_attention_mask(mask_BS[:, None, None], inputs_BSD.dtype)
        if self.relative_bias:
            attention_mask = attention_mask + self.relative_bias(inputs_BSD.size(1))
        if self.positional_encoding:
            inputs_BSD = self.positional_encoding(inputs_BSD)
        hidden_states_BSD = self.dropout(inputs_BSD)
        for layer in self.layers:
            hidden_states_BSD = layer(hidden_states_BSD, attention_mask)
        return EncoderOutput(self.norm(hidden_states_BSD), mask_BS, final_state=[])


class TransformerDecoder(Decoder[CrossAttentionCache, KVCache]):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.positional_encoding, self.relative_bias = _make_position_modules(config, is_causal=True)
        self.dropout = Dropout(config.dropout)
        self.norm = _make_final_norm(config)
        layer_count = config.decoder_layers or config.layers
        self.layers = TypedModuleList(TransformerDecoderLayer(config, index) for index in range(layer_count))

    def init_state(self, encoder_output: EncoderOutput, use_attention: bool) -> tuple[CrossAttentionCache, KVCache]:
        assert use_attention, "a Transformer has no recurrent state to decode from"
        encoder_states_BSD = encoder_output.hidden_states_BSD
        projections = [layer.cross_attention.project_encoder_states(encoder_states_BSD) for layer in self.layers]
        attention_mask = make_attention_mask(encoder_output.mask_BS[:, None, None], encoder_states_BSD.dtype)
        return CrossAttentionCache(projections, attention_mask), KVCache()

    def forward(
        self, inputs_NTD: Tensor, encoder_cache: CrossAttentionCache, state: KVCache, return_attention: bool = False
    ) -> DecoderOutput:
        if self.relative_bias:
            self_attention_mask = self.relative_bias(inputs_NTD.size(1), state)
        else:
            self_attention_mask = state.make_attention_mask(inputs_NTD.dtype)
        if self.positional_encoding:
            inputs_NTD = self.positional_encoding(inputs_NTD, state)
        hidden_states_NTD = self.dropout(inputs_NTD)
        layer_attentions = []
        for layer in self.layers:
            hidden_states_NTD, layer_attention = layer(
                hidden_states_NTD, encoder_cache, state, self_attention_mask, return_attention
            )
            layer_attentions.append(layer_attention)
        state.advance(inputs_NTD.size(1))
        attention_NTS = torch.stack(layer_attentions).mean(0) if return_attention else None
        return DecoderOutput(self.norm(hidden_states_NTD), state, attention_NTS)


def _make_position_modules(
    config: ModelConfig, is_causal: bool
) -> tuple[SinusoidalPositionalEncoding | None, RelativePositionBias | None]:
    if config.position_encoding == "relative":
        return None, RelativePositionBias(config, is_causal)
    return SinusoidalPositionalEncoding(config), None


def _get_attention_width(config: ModelConfig) -> int:
    return config.heads * config.head_width or config.width


def _make_norm(config: ModelConfig) -> nn.Module:
    return nn.LayerNorm(config.width) if config.norm == "layer" else nn.RMSNorm(config.width, RMS_NORM_EPSILON)


def _make_final_norm(config: ModelConfig) -> nn.Module:
    """The output of a post-norm stack is already normalized."""
    return _make_norm(config) if config.norm_position == "pre" else nn.Identity()


def _split_heads(projections_BLD: Tensor, projection_count: int, head_count: int) -> list[Tensor]:
    """Split fused projections into tensors of shape (batch, head, position, head size)."""
    projections = projections_BLD.unflatten(2, (projection_count, head_count, -1)).unbind(2)
    return [projection.transpose(1, 2) for projection in projections]


def _merge_heads(context_BHLC: Tensor) -> Tensor:
    return context_BHLC.transpose(1, 2).flatten(2)
