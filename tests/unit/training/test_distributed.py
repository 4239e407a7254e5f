import pytest
import torch

from taiyaku.training.distributed import DistributedContext, init_distributed
from taiyaku.utils.errors import UserError

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch):
    for name in ("WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("torch.distributed.init_process_group", lambda *_, **__: pytest.fail("joined a process group"))


@pytest.mark.parametrize("world_size", ["", "1"])
def test_single_process_needs_no_process_group(world_size, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", world_size)
    with init_distributed(CPU) as context:
        assert context == DistributedContext(rank=0, world_size=1)


def test_world_size_without_torchrun_names_unset_variables(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match=r"RANK, MASTER_PORT, MASTER_ADDR.*torchrun"), init_distributed(CPU):
        pass


@pytest.mark.parametrize(
    ("world_size", "rank", "message"),
    [("two", "0", "WORLD_SIZE must be a non-negative integer, got 'two'"), ("2", "2", "RANK must be less than")],
)
def test_invalid_variable_is_named(world_size, rank, message, monkeypatch):
    variables = {"WORLD_SIZE": world_size, "RANK": rank, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message), init_distributed(CPU):
        pass
