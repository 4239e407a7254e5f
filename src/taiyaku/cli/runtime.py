"""Setup for the commands that run a model."""

import gc
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taiyaku.api.model import Model

# Imports and translation allocate many objects, and leave few cycles to collect.
GC_ALLOCATION_THRESHOLD = 100_000


def configure_torch_process() -> None:
    from taiyaku.utils.malloc import configure_malloc

    configure_malloc()


def load_model(directory: str, device: str | None, precision: str | None = None) -> "Model":
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    from taiyaku.api.model import load

    configure_torch_process()
    return load(directory, device, precision)
