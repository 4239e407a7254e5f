"""Traverses nested dataclasses, named tuples and lists. A parameter is a constant, and any other tensor is state."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeGuard

from torch import Tensor, nn


def is_state_tensor(node: object) -> TypeGuard[Tensor]:
    return isinstance(node, Tensor) and not isinstance(node, nn.Parameter)


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Return a copy of the containers in which `function` has replaced each state tensor."""
    if is_state_tensor(tree):
        return function(tree)
    if isinstance(tree, list):
        return [map_tensors(function, child) for child in tree]
    if isinstance(tree, tuple):
        return type(tree)(*(map_tensors(function, child) for child in tree))
    if is_dataclass(tree) and not isinstance(tree, type):
        return replace(tree, **{field.name: map_tensors(function, getattr(tree, field.name)) for field in fields(tree)})
    return tree


def iterate_leaves(tree: Any) -> Iterator[Any]:
    """Yield each container's type, followed by its leaves."""
    if isinstance(tree, list | tuple):
        children = tree
    elif is_dataclass(tree):
        children = [getattr(tree, field.name) for field in fields(tree)]
    else:
        yield tree
        return
    yield type(tree)
    for child in children:
        yield from iterate_leaves(child)


def list_tensors(tree: Any) -> list[Tensor]:
    return list(filter(is_state_tensor, iterate_leaves(tree)))


def select_rows[Tree](tree: Tree, indices: Tensor) -> Tree:
    return map_tensors(lambda tensor: tensor.index_select(0, indices), tree)
