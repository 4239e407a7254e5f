import math

import pytest
import torch
from model_support import LANGUAGE_PAIR, make_small_batch, make_small_model
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

ACTIVATIONS = {"relu": functional.relu, "gelu": functional.gelu, "swish": functional.silu}


def make_reference_layer(layer, config):
    """Return torch's Transformer layer with the weights of `layer`."""
    is_decoder = hasattr(layer, "cross_attention")
    layer_class = nn.TransformerDecoderLayer if is_decoder else nn.TransformerEncoderLayer
    reference = layer_class(
        config.width,
        config.heads,
        config.feed_forward * config.width,
        dropout=0.0,
        activation=ACTIVATIONS[config.activation],
        batch_first=True,
        norm_first=config.norm_position == "pre",
    )
    reference.self_attn.in_proj_weight = layer.self_attention.qkv_proj.weight
    reference.self_attn.in_proj_bias = layer.self_attention.qkv_proj.bias
    reference.self_attn.out_proj = layer.self_attention.out_proj
    reference.linear1 = layer.feed_forward.up_proj
    reference.linear2 = layer.feed_forward.down_proj
    if is_decoder:
        attention = layer.cross_attention
        reference.multihead_attn.in_proj_weight.data = torch.cat([attention.q_proj.weight, attention.kv_proj.weight])
        reference.multihead_attn.in_proj_bias.data = torch.cat([attention.q_proj.bias, attention.kv_proj.bias])
        reference.multihead_attn.out_proj = attention.out_proj
    return reference


@pytest.mark.parametrize("norm_position", ["pre", "post"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_stacks_match_torch_transformer_layers(norm_position, activation):
    config, model = make_small_model("default", model__norm_position=norm_position, model__activation=activation)
    encoder = model.get_encoder("a")
    decoder = model.get_decoder("b")
    final_norm = nn.LayerNorm(8) if norm_position == "pre" else nn.Identity()
    source_ids = make_small_batch().ids["a"]
    is_padding = source_ids == model.special_tokens.pad_id

    memory = encoder.positional_encoding(model.get_embedding("a")(source_ids))
    for layer in encoder.layers:
        memory = make_reference_layer(layer, config.model)(memory, src_key_padding_mask=is_padding)
    memory = final_norm(memory)
    encoder_output = model.encode(LANGUAGE_PAIR, source_ids)
    assert_close(encoder_output.hidden_states_BSD, memory)

    inputs = torch.randn(5, 4, 8)
    causal_mask = nn.Transformer.generate_square_subsequent_mask(4)
    expected = decoder.positional_encoding(inputs)
    for layer in decoder.layers:
        reference = make_reference_layer(layer, config.model)
        expected = reference(expected, memory, causal_mask, memory_key_padding_mask=is_padding)
    actual = decoder(inputs, *model.init_decoder_state(LANGUAGE_PAIR, encoder_output)).hidden_states_NTD
    assert_close(actual, final_norm(expected))
    assert ("encoders.shared.norm.weight" in model.state_dict()) == (norm_position == "pre")


@pytest.mark.parametrize(("position_encoding", "denominator"), [("sinusoidal", 3), ("marian", 4)])
def test_position_table_matches_formula(position_encoding, denominator):
    _, model = make_small_model("default", model__position_encoding=position_encoding)
    table = model.get_encoder("a").positional_encoding.table
    for position in (0, 1, 37):
        angles = [position / 10000 ** (index / denominator) for index in range(4)]
        assert_close(table[position], torch.tensor([*map(math.sin, angles), *map(math.cos, angles)]))
