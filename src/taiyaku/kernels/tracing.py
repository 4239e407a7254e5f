"""Marks the functions that have a compiled kernel of their own."""

from collections.abc import Callable
from typing import Any, cast

from torch import Tensor
from torch.overrides import wrap_torch_function


def trace_as_leaf[Function: Callable](function: Function) -> Function:
    """A `TorchFunctionMode` sees one call of `function`, and none of the operations inside it."""
    return cast(Function, wrap_torch_function(_select_tensors)(function))


def _select_tensors(*arguments: Any) -> list[Tensor]:
    return [argument for argument in arguments if isinstance(argument, Tensor)]
