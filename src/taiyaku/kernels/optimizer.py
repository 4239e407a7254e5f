"""Gradient clipping and fused parameter updates that never synchronize with the device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.99
ADAM_EPSILON = 1e-8
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # Jordan et al. (2024)
NEWTON_SCHULZ_STEPS = 4


class GradientClipping(NamedTuple):
    divisor: Tensor  # scales the gradients down to the maximum norm
    found_inf: Tensor  # 1 if any gradient is not finite, which turns the update into a no-op


class AdamState(NamedTuple):
    exp_avg: Tensor
    exp_avg_sq: Tensor
    step: Tensor


def compute_clipping(gradients: list[Tensor], max_norm: float) -> GradientClipping:
    norm = torch.nn.utils.get_total_norm(gradients)
    divisor = (norm / max_norm).nan_to_num(1, 1).clamp_min(1)
    return GradientClipping(divisor, (~norm.isfinite()).float())


def init_adam_state(weight: Tensor) -> AdamState:
    return AdamState(torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device))


def apply_adam_(
    weights: list[Tensor],
    gradients: list[Tensor],
    states: list[AdamState],
    learning_rate: Tensor,
    weight_decay: float,
    clipping: GradientClipping,
) -> None:
    adam(
        weights,
        gradients,
        exp_avgs=[state.exp_avg for state in states],
        exp_avg_sqs=[state.exp_avg_sq for state in states],
        max_exp_avg_sqs=[],
        state_steps=[state.step for state in states],
        fused=True,
        grad_scale=clipping.divisor,
        found_inf=clipping.found_inf,
        decoupled_weight_decay=True,
        amsgrad=False,
        beta1=ADAM_BETA1,
        beta2=ADAM_BETA2,
        lr=learning_rate,
        weight_decay=weight_decay,
        eps=ADAM_EPSILON,
        maximize=False,
    )


def apply_sgd_(
    weights: list[Tensor],
    gradients: list[Tensor],
    learning_rate: Tensor,
    weight_decay: float,
    clipping: GradientClipping,
) -> None:
    sgd(
        weights,
        gradients,
        momentum_buffer_list=[None] * len(weights),
        fused=True,
        grad_scale=clipping.divisor,
        found_inf=clipping.found_inf,
        weight_decay=weight_decay,
        momentum=0,
        lr=learning_rate,  # type: ignore[arg-type]  # the fused kernel accepts a tensor
        dampening=0,
        nesterov=False,
        maximize=False,
    )


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move each matrix's singular values towards 1 by Newton-Schulz iteration."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result
