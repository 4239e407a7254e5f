"""Element-wise operations that run once per token and layer."""

import torch
from torch import Tensor

from taiyaku.kernels.linear import linear
from taiyaku.kernels.torch_private import fused_lstm_cell


def lstm_cell(input_gates: Tensor, recurrent_input: Tensor, weight_hh: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next (h, c). `input_gates` is the input's projection, computed outside the time loop."""
    if cell.is_cuda:
        return fused_lstm_cell(input_gates, linear(recurrent_input, weight_hh), cell)
    gates = linear(recurrent_input, weight_hh, input_gates)
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, dim=1)
    next_cell = torch.addcmul(forget_gate.sigmoid() * cell, input_gate.sigmoid(), cell_gate.contiguous().tanh())
    return output_gate.sigmoid() * next_cell.tanh(), next_cell


def dropout(inputs: Tensor, probability: float) -> Tensor:
    if probability == 0:
        return inputs
    if inputs.is_cuda:
        return torch.dropout(inputs, probability, train=True)
    # torch's CPU dropout draws one number per element. Here one 64-bit number serves four elements.
    element_count = inputs.numel()
    random_int64 = torch.empty(-(-element_count // 4), dtype=torch.int64).random_(-(2**63), None)
    random_int16 = random_int64.view(torch.int16)[:element_count]
    keep_mask = torch.ge(random_int16, round((probability - 0.5) * 2**16), out=random_int16)
    return inputs * keep_mask.view(inputs.shape).to(inputs.dtype).mul_(1 / (1 - probability))
