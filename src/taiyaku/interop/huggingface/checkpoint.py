"""Finds a checkpoint's files, on disk or on the Hugging Face Hub, and reads them as data."""

import json
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taiyaku.artifacts.storage import wrap_load_errors
from taiyaku.interop.names import HUB_PREFIX
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

# In order of preference. An index lists the shards of a large checkpoint.
WEIGHT_FILENAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


@dataclass(frozen=True)
class Checkpoint:
    """`name` is `hf:OWNER/NAME` or a directory. Only an `hf:` name is ever looked up on the network."""

    name: str

    def find_file(self, filename: str) -> Path | None:
        if not self.name.startswith(HUB_PREFIX):
            path = Path(self.name, filename)
            return path if path.is_file() else None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        repository = self.name.removeprefix(HUB_PREFIX)
        with _wrap_hub_errors(self.name):
            # The cache also records absent files, so a checkpoint that has loaded once needs no network.
            cached = try_to_load_from_cache(repository, filename)
            if cached is not None:
                return Path(cached) if isinstance(cached, str) else None
            try:
                return Path(hf_hub_download(repository, filename))
            except RemoteEntryNotFoundError:
                return None

    def is_available_offline(self, filename: str) -> bool:
        if not self.name.startswith(HUB_PREFIX):
            return True
        from huggingface_hub import try_to_load_from_cache

        with _wrap_hub_errors(self.name):
            return try_to_load_from_cache(self.name.removeprefix(HUB_PREFIX), filename) is not None

    def require_file(self, *filenames: str) -> Path:
        """Return the first of `filenames` that exists."""
        for filename in filenames:
            if path := self.find_file(filename):
                return path
        raise UserError(f"The checkpoint {self.name} has no {' or '.join(filenames)}.")

    def read_json(self, filename: str, is_required: bool = True) -> dict[str, Any]:
        path = self.require_file(filename) if is_required else self.find_file(filename)
        if path is None:
            return {}
        with wrap_load_errors(path):
            return json.loads(path.read_bytes())

    def read_model_card(self) -> dict[str, Any]:
        """Return the metadata at the top of README.md, which holds the licence and the languages."""
        from huggingface_hub import metadata_load

        path = self.find_file("README.md")
        if path is None:
            return {}
        with wrap_load_errors(path):
            return metadata_load(path) or {}

    def get_weight_paths(self) -> list[Path]:
        path = self.require_file(*WEIGHT_FILENAMES)
        if path.suffix != ".json":
            return [path]
        shard_names = sorted(set(self.read_json(path.name)["weight_map"].values()))
        return [self.require_file(Path(name).name) for name in shard_names]

    def read_weights(self) -> dict[str, "Tensor"]:
        from safetensors.torch import load_file

        weights: dict[str, Tensor] = {}
        for path in self.get_weight_paths():
            with wrap_load_errors(path):
                weights |= load_file(path) if path.suffix == ".safetensors" else _load_torch_file(path)
        return weights


def _load_torch_file(path: Path) -> dict[str, "Tensor"]:
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(f"Failed to load {path}: it holds more than tensors, and its code is never run.") from error
    except (RuntimeError, EOFError) as error:
        raise UserError(f"Failed to load {path}: {error}") from error


@contextmanager
def _wrap_hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    if not re.fullmatch(rf"{HUB_PREFIX}[\w.-]+/[\w.-]+", name):
        raise UserError(f"A checkpoint on Hugging Face is named hf:OWNER/NAME, got {name!r}.")
    try:
        yield
    except errors.HFValidationError as error:
        raise UserError(f"{name} is not a valid checkpoint name: {error}") from error
    except errors.GatedRepoError as error:
        raise UserError(f"{name} is gated. Accept its terms on Hugging Face, and set HF_TOKEN.") from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            f"There is no model {name} on Hugging Face. Check the name; a private one needs HF_TOKEN."
        ) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        if isinstance(cause, errors.HfHubHTTPError):
            raise UserError(
                f"Cannot download {name}: Hugging Face answered HTTP {cause.response.status_code}."
            ) from error
        raise UserError(
            f"Cannot download {name}: Hugging Face is unreachable, and the model is not in the cache. "
            "Check the network, or give a directory that holds the checkpoint."
        ) from error
