"""Basic layers on the tuned kernels, and module containers."""

from collections.abc import Iterable, Iterator, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from taiyaku.kernels.linear import embedding, linear
from taiyaku.kernels.pointwise import dropout

SHARED_KEY = "shared"


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        outputs = linear(inputs.reshape(-1, self.in_features), self.weight, self.bias)
        return outputs.view(*inputs.shape[:-1], -1)


class Dropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.p if self.training else 0)


class Embedding(nn.Module):
    def __init__(self, vocab_size: int, width: int, scaled: bool = False) -> None:
        super().__init__()
        # A table that is also the output projection needs small values, so lookups are scaled up.
        self.scale = width**0.5 if scaled else 1.0
        self.weight = nn.Parameter(torch.randn(vocab_size, width) * (0.5 / self.scale))

    def forward(self, ids: Tensor, deferred_weight: Tensor | None = None) -> Tensor:
        """`deferred_weight` is `defer_weight_grad(self.weight)`, for calls in a time loop."""
        embeddings = embedding(self.weight if deferred_weight is None else deferred_weight, ids)
        return embeddings if self.scale == 1 else embeddings * self.scale


class OutputProjection(nn.Module):
    """Holds the parameters that the output layer's kernels take. A tied one has no weight of its own."""

    def __init__(self, vocab_size: int, width: int, tied: bool) -> None:
        super().__init__()
        self.weight = None if tied else nn.Parameter(torch.randn(vocab_size, width) * (0.5 * width**-0.5))
        self.bias = nn.Parameter(torch.zeros(vocab_size))


class TypedModuleList[Item: nn.Module](nn.ModuleList):
    """An `nn.ModuleList` whose iteration keeps the element type."""

    def __init__(self, modules: Iterable[Item]) -> None:
        super().__init__(modules)

    def __iter__(self) -> Iterator[Item]:
        return cast(Iterator[Item], super().__iter__())


class LanguageModuleDict[Item: nn.Module](nn.Module):
    """A module per language, or one under `SHARED_KEY`. `nn.ModuleDict` would reject "to", the code of Tongan."""

    def __init__(self, modules: Mapping[str, Item]) -> None:
        super().__init__()
        self._modules.update(modules)

    def __getitem__(self, language: str) -> Item:
        return cast(Item, self._modules[language if language in self._modules else SHARED_KEY])


def make_attention_mask(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Return an additive mask: 0 where `mask` is true and -inf elsewhere."""
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, -torch.inf)


def gather_positions(values_BLD: Tensor, positions_BM: Tensor) -> Tensor:
    return values_BLD.gather(1, positions_BM[:, :, None].expand(-1, -1, values_BLD.size(2)))
