"""The interface between the trainer and an objective."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from taiyaku.config.schema import Config
from taiyaku.data.batching import Batch
from taiyaku.models.seq2seq import Seq2SeqModel

type Metrics = dict[str, Tensor]  # scalars by their key in log.jsonl


class ParameterGroup(NamedTuple):
    """Parameters with their own optimizer. `get_learning_rate` takes the scheduled learning rate and the epoch."""

    parameters: dict[str, nn.Parameter]
    get_learning_rate: Callable[[float, int], float]


class LossOutput(NamedTuple):
    group_name: str
    value: Tensor
    metrics: Metrics


class Objective(Protocol):
    def get_parameter_groups(self) -> dict[str, ParameterGroup]: ...

    def compute_losses(self, batch: Batch) -> Iterator[LossOutput]:
        """Yield the losses in order. Each loss's parameter group is updated before the next loss is computed."""


type ObjectiveFactory = Callable[[Seq2SeqModel, Config], Objective]
