"""Device selection and hardware capabilities."""

from functools import cache
from typing import Any

import torch

from taiyaku.kernels.device_name import resolve_device_name

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
MIN_ONEDNN_COLUMNS = 6001  # without AVX-512, oneDNN is faster only for results at least this wide


def resolve_device(name: str | None) -> torch.device:
    """Return the named device or, for None, a GPU if there is one."""
    return torch.device(resolve_device_name(name))


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` multiplies bfloat16 in hardware. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = _get_cpu_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def resolve_training_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        return torch.bfloat16 if has_bfloat16(device) else torch.float32
    return DTYPES[precision]


def prefers_onednn(column_count: int) -> bool:
    """Return whether oneDNN beats MKL, torch's float32 default, which is slow on AMD processors."""
    capabilities = _get_cpu_capabilities()
    if "AMD" not in capabilities.get("cpu_name", ""):
        return False
    return bool(capabilities.get("avx512_f")) or column_count >= MIN_ONEDNN_COLUMNS


@cache
def _get_cpu_capabilities() -> dict[str, Any]:
    return dict(torch.cpu.get_capabilities())
