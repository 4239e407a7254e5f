"""Data-parallel training across the processes that `torchrun` starts. Only rank 0 reads and writes files."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from taiyaku.utils.errors import UserError

# The other ranks wait while rank 0 prepares the corpus, which can exceed torch's default timeout.
PROCESS_GROUP_TIMEOUT = timedelta(hours=6)


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def run_on_main_and_broadcast[Result](self, compute: Callable[[], Result]) -> Result:
        """Call `compute` on rank 0 and broadcast its return value. A `UserError` is re-raised on every rank."""
        if self.world_size == 1:
            return compute()
        message: list[Any] = [None]
        if self.is_main_process:
            try:
                message = [compute()]
            except UserError as error:
                message = [error]
        distributed.broadcast_object_list(message, device=torch.device("cpu"))
        if isinstance(message[0], UserError):
            raise message[0]
        return message[0]

    def is_true_on_all_ranks(self, value: bool) -> bool:
        [true_count] = self.all_reduce_sum([torch.tensor([int(value)])])
        return int(true_count) == self.world_size

    def all_reduce_sum(self, tensors: list[Tensor]) -> list[Tensor]:
        if self.world_size == 1:
            return tensors
        buffer = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(buffer)
        chunks = buffer.split([tensor.numel() for tensor in tensors])
        return [chunk.view_as(tensor) for chunk, tensor in zip(chunks, tensors, strict=True)]


@contextmanager
def init_distributed(device: torch.device) -> Iterator[DistributedContext]:
    """Join the process group that the environment describes, if `WORLD_SIZE` is above 1."""
    if os.environ.get("WORLD_SIZE", "").strip() in ("", "1"):
        yield DistributedContext()
        return
    _check_environment(device)
    backend = "gloo"
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield DistributedContext(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _check_environment(device: torch.device) -> None:
    error_hint = "Start the command with torchrun, or unset WORLD_SIZE."
    world_size = os.environ["WORLD_SIZE"]
    integer_names = ["WORLD_SIZE", "RANK", "MASTER_PORT"]
    if device.type == "cuda":
        integer_names.append("LOCAL_RANK")
    unset_names = [name for name in [*integer_names, "MASTER_ADDR"] if not os.environ.get(name)]
    if unset_names:
        raise UserError(
            f"WORLD_SIZE is {world_size}, but these variables are unset: {', '.join(unset_names)}. {error_hint}"
        )
    for name in integer_names:
        if not os.environ[name].strip().isdecimal():
            raise UserError(f"{name} must be a non-negative integer, got {os.environ[name]!r}. {error_hint}")
    if int(os.environ["RANK"]) >= int(world_size):
        raise UserError(f"RANK must be less than WORLD_SIZE ({world_size}), got {os.environ['RANK']}. {error_hint}")
