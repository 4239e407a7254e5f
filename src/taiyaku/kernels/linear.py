"""Matrix multiplication and embedding lookup whose weight gradient can be computed once per time loop.

Autograd would compute a low-rank weight gradient at every time step and sum them. After `defer_weight_grad(weight)`,
each step only records its input and its output gradient, and one large multiplication at the end gives the same sum.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from taiyaku.kernels.device import prefers_onednn
from taiyaku.kernels.torch_private import onednn_linear

MIN_ONEDNN_ROWS = 17

WeightGradFunction = Callable[[Tensor, Tensor, Tensor], Tensor]  # of (weight, inputs, grad_output)


def matmul(left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
    """Return `left @ right + addend` for matrices or batches of matrices, outside autograd."""
    if left.dim() == 3:
        return torch.bmm(left, right) if addend is None else torch.baddbmm(addend, left, right)
    if not _should_use_onednn(left, right):
        return torch.mm(left, right) if addend is None else torch.addmm(addend, left, right)
    if addend is None or addend.dim() == 1:
        return onednn_linear(left, right.mT, addend)
    return onednn_linear(left, right.mT, None).add_(addend)


def addmm_(accumulator: Tensor, left: Tensor, right: Tensor) -> None:
    if _should_use_onednn(left, right):
        accumulator += matmul(left, right)
    else:
        accumulator.addmm_(left, right)


def linear(inputs: Tensor, weight: Tensor, addend: Tensor | None = None) -> Tensor:
    """Return `inputs @ weight.mT + addend`. `weight` may come from `defer_weight_grad`."""
    if not torch.is_grad_enabled():
        return matmul(inputs, weight.mT, addend)
    return _Linear.apply(inputs, weight, addend)


def embedding(weight: Tensor, ids: Tensor) -> Tensor:
    """Return `weight[ids]`. `weight` may come from `defer_weight_grad`."""
    flat_ids = ids.flatten()
    rows = _Embedding.apply(flat_ids, weight) if torch.is_grad_enabled() else weight.index_select(0, flat_ids)
    return rows.view(*ids.shape, -1)


def defer_weight_grad(weight: Tensor) -> Tensor:
    """Return a view of `weight` for use at many time steps, either by `linear` or by `embedding` but not by both."""
    if torch.is_grad_enabled() and weight.requires_grad:
        return _DeferredWeightGrad.apply(weight)
    return weight


def _should_use_onednn(left: Tensor, right: Tensor) -> bool:
    is_supported = left.is_cpu and left.dtype == torch.float32
    return is_supported and left.size(0) >= MIN_ONEDNN_ROWS and prefers_onednn(right.size(1))


def _compute_linear_grad(weight: Tensor, inputs: Tensor, grad_output: Tensor) -> Tensor:
    return matmul(grad_output.mT, inputs)


def _compute_embedding_grad(weight: Tensor, ids: Tensor, grad_output: Tensor) -> Tensor:
    # In float32, because a frequent token's row is a sum of hundreds of terms.
    return torch.zeros_like(weight, dtype=torch.float32).index_add_(0, ids, grad_output.float())


def _compute_or_defer_grad(
    compute_grad: WeightGradFunction, weight: Tensor, inputs: Tensor, grad_output: Tensor
) -> Tensor | None:
    deferred_steps = getattr(weight.grad_fn, "deferred_steps", None)  # only `_DeferredWeightGrad` nodes have it
    if deferred_steps is None:
        return compute_grad(weight, inputs, grad_output)
    deferred_steps.append((compute_grad, inputs.detach(), grad_output))
    return None


class _DeferredWeightGrad(torch.autograd.Function):
    """Autograd runs this node only after every step that used its output."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> Tensor:
        ctx.deferred_steps = []
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(weight)
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, direct_grad: Tensor | None) -> Tensor | None:
        if not ctx.deferred_steps:
            return direct_grad
        grad_functions, inputs, grad_outputs = zip(*ctx.deferred_steps, strict=True)
        ctx.deferred_steps.clear()
        (weight,) = ctx.saved_tensors
        row_dim = weight.dim() - 2
        grad_weight = grad_functions[0](weight, torch.cat(inputs, row_dim), torch.cat(grad_outputs, row_dim))
        return grad_weight if direct_grad is None else grad_weight + direct_grad


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return matmul(inputs, weight.mT, addend)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        needs_input_grad, needs_weight_grad, needs_addend_grad = ctx.needs_input_grad
        grad_input = matmul(grad_output, weight) if needs_input_grad else None
        grad_weight = None
        if needs_weight_grad:
            grad_weight = _compute_or_defer_grad(_compute_linear_grad, weight, inputs, grad_output)
        grad_addend = grad_output if needs_addend_grad else None  # autograd sums it down to a bias's shape
        return grad_input, grad_weight, grad_addend


class _Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ids: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(ids, weight)
        return weight.index_select(0, ids)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[None, Tensor | None]:
        ids, weight = ctx.saved_tensors
        return None, _compute_or_defer_grad(_compute_embedding_grad, weight, ids, grad_output)
