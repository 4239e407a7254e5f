"""Selects the CPU or a GPU. It imports torch only if there may be a GPU."""

import ctypes
import sys
from pathlib import Path

from taiyaku.utils.errors import UserError

CUDA_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
ROCM_DEVICE_PATH = Path("/dev/kfd")  # torch's ROCm build calls an AMD GPU "cuda" too


def resolve_device_name(name: str | None) -> str:
    """Return the named device or, for None, a GPU if there is one."""
    if name is None:
        return "cuda" if _has_gpu_driver() and _is_cuda_available() else "cpu"
    if name not in ("cpu", "cuda"):
        raise UserError(f"device must be cpu or cuda, got {name!r}.")
    if name == "cuda" and not _is_cuda_available():
        raise UserError("device is 'cuda', but no CUDA device is available. Use --device cpu.")
    return name


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL(CUDA_DRIVER_LIBRARY)
    except OSError:
        return ROCM_DEVICE_PATH.exists()
    return True


def _is_cuda_available() -> bool:
    import torch

    return torch.cuda.is_available()
