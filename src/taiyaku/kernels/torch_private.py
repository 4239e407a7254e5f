"""The only callers of torch's private operators. Each adapter is tested against its public formula."""

from collections.abc import Sequence

import torch
from torch import Tensor


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `inputs @ weight.mT + bias` through oneDNN, which ignores the strides of `bias`."""
    contiguous_bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, contiguous_bias, "none", [], "")


def fused_lstm_cell(input_gates: Tensor, hidden_gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next (h, c) from one CUDA kernel."""
    hidden, next_cell, _workspace = torch.ops.aten._thnn_fused_lstm_cell(input_gates, hidden_gates, cell)
    return hidden, next_cell


def foreach_add(tensors: Sequence[Tensor], addends: Sequence[Tensor]) -> list[Tensor]:
    return list(torch._foreach_add(list(tensors), list(addends)))


def foreach_copy_(destinations: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    torch._foreach_copy_(list(destinations), list(sources))


def foreach_mul_(tensors: Sequence[Tensor], factor: Tensor) -> None:
    torch._foreach_mul_(list(tensors), factor)


def foreach_sub_(tensors: Sequence[Tensor], subtrahends: Sequence[Tensor]) -> None:
    torch._foreach_sub_(list(tensors), list(subtrahends))
