"""Chooses the floating-point type of inference, and casts a model without modifying it."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from taiyaku.config.schema import ModelConfig
from taiyaku.kernels.device import has_bfloat16
from taiyaku.models.seq2seq import Seq2SeqModel


def get_model_dtype(model: Seq2SeqModel) -> torch.dtype:
    return next(model.parameters()).dtype


def choose_inference_dtype(model: Seq2SeqModel, config: ModelConfig) -> torch.dtype:
    """Return a half-precision type for float32 weights on a GPU, and otherwise the weights' own type."""
    dtype = get_model_dtype(model)
    if model.device.type != "cuda" or dtype != torch.float32:
        return dtype
    if config.norm != "rms":
        return torch.float16  # it rounds 8 times more finely than bfloat16
    # The activations of T5, which has RMS normalization, can exceed the range of float16.
    return torch.bfloat16 if has_bfloat16(model.device) else torch.float32


def prepare_for_inference(model: Seq2SeqModel, dtype: torch.dtype) -> Seq2SeqModel:
    """Return `model` in evaluation mode and `dtype`. If that needs a copy, it shares the tensors that are unchanged."""
    if not model.training and get_model_dtype(model) == dtype:
        return model
    replacements: dict[int, Any] = {id(model.discriminator): None}
    for tensor in (*model.parameters(), *model.buffers()):
        replacements[id(tensor)] = _cast_tensor(tensor, dtype)
    return copy.deepcopy(model, replacements).eval()


def _cast_tensor(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if not tensor.is_floating_point() or tensor.dtype == dtype:
        return tensor
    cast_tensor = tensor.detach().to(dtype)
    return nn.Parameter(cast_tensor, requires_grad=False) if isinstance(tensor, nn.Parameter) else cast_tensor
