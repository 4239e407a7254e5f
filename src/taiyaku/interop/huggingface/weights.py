"""Renames and fuses a checkpoint's tensors into those of our Transformer."""

from collections.abc import Mapping

import torch
from torch import Tensor

from taiyaku.config.schema import ModelConfig

type Weights = dict[str, Tensor]


def _count_layers(config: ModelConfig) -> dict[str, int]:
    return {"encoder": config.layers, "decoder": config.decoder_layers}


def _fuse(checkpoint: Mapping[str, Tensor], prefix: str, modules: Mapping[str, list[str]]) -> Weights:
    """For each of our modules, concatenate the weights, and any biases, of the checkpoint's listed modules."""
    weights: dict[str, Tensor] = {}
    for name, source_names in modules.items():
        weights[f"{name}.weight"] = torch.cat([checkpoint[f"{prefix}.{source}.weight"] for source in source_names])
        if f"{prefix}.{source_names[0]}.bias" in checkpoint:
            weights[f"{name}.bias"] = torch.cat([checkpoint[f"{prefix}.{source}.bias"] for source in source_names])
    return weights


def _add_prefix(prefix: str, weights: Weights) -> Weights:
    return {f"{prefix}.{name}": tensor for name, tensor in weights.items()}


def convert_bart_stacks(checkpoint: Mapping[str, Tensor], config: ModelConfig) -> Weights:
    """Convert the layers of Marian, M2M100 and NLLB, which share BART's tensor names."""
    weights: dict[str, Tensor] = {}
    for stack, layer_count in _count_layers(config).items():
        modules = {
            "self_attention.norm": ["self_attn_layer_norm"],
            "self_attention.qkv_proj": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
            "self_attention.out_proj": ["self_attn.out_proj"],
            "feed_forward.norm": ["final_layer_norm"],
            "feed_forward.up_proj": ["fc1"],
            "feed_forward.down_proj": ["fc2"],
        }
        if stack == "decoder":
            modules |= {
                "cross_attention.norm": ["encoder_attn_layer_norm"],
                "cross_attention.q_proj": ["encoder_attn.q_proj"],
                "cross_attention.kv_proj": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
                "cross_attention.out_proj": ["encoder_attn.out_proj"],
            }
        for index in range(layer_count):
            layer = _fuse(checkpoint, f"model.{stack}.layers.{index}", modules)
            weights |= _add_prefix(f"{stack}s.shared.layers.{index}", layer)
        if config.norm_position == "pre":
            weights |= _fuse(checkpoint, f"model.{stack}", {f"{stack}s.shared.norm": ["layer_norm"]})
    return weights


def convert_t5_stacks(checkpoint: Mapping[str, Tensor], config: ModelConfig) -> Weights:
    """T5's unscaled attention and its scale on tied logits are folded into the weights."""
    weights: dict[str, Tensor] = {}
    inner_width = config.heads * config.head_width
    for stack, layer_count in _count_layers(config).items():
        feed_forward = "2" if stack == "decoder" else "1"
        up_names = ["wi_0", "wi_1"] if config.gated_feed_forward else ["wi"]
        modules = {
            "self_attention.norm": ["0.layer_norm"],
            "self_attention.qkv_proj": ["0.SelfAttention.q", "0.SelfAttention.k", "0.SelfAttention.v"],
            "self_attention.out_proj": ["0.SelfAttention.o"],
            "feed_forward.norm": [f"{feed_forward}.layer_norm"],
            "feed_forward.up_proj": [f"{feed_forward}.DenseReluDense.{name}" for name in up_names],
            "feed_forward.down_proj": [f"{feed_forward}.DenseReluDense.wo"],
        }
        query_names = ["self_attention.qkv_proj.weight"]
        if stack == "decoder":
            query_names.append("cross_attention.q_proj.weight")
            modules |= {
                "cross_attention.norm": ["1.layer_norm"],
                "cross_attention.q_proj": ["1.EncDecAttention.q"],
                "cross_attention.kv_proj": ["1.EncDecAttention.k", "1.EncDecAttention.v"],
                "cross_attention.out_proj": ["1.EncDecAttention.o"],
            }
        for index in range(layer_count):
            layer = _fuse(checkpoint, f"{stack}.block.{index}.layer", modules)
            for name in query_names:
                layer[name][:inner_width] *= config.head_width**0.5
            weights |= _add_prefix(f"{stack}s.shared.layers.{index}", layer)
        stack_modules = {
            "norm": ["final_layer_norm"],
            "relative_bias": ["block.0.layer.0.SelfAttention.relative_attention_bias"],
        }
        weights |= _add_prefix(f"{stack}s.shared", _fuse(checkpoint, stack, stack_modules))
    if config.tied_output:
        weights["decoders.shared.norm.weight"] *= config.width**-0.5
    return weights
