"""The number formats that each device can translate in."""

from taiyaku.utils.errors import UserError

PRECISIONS_BY_DEVICE = {"cpu": ("int8", "float32"), "cuda": ("float16", "bfloat16", "float32")}


def resolve_precision(precision: str | None, device: str) -> str | None:
    """The default is int8 on the CPU. On a GPU it stays None, and the backend selects a half precision."""
    if precision is None:
        return "int8" if device == "cpu" else None
    if precision not in PRECISIONS_BY_DEVICE[device]:
        names = " or ".join(PRECISIONS_BY_DEVICE[device])
        raise UserError(f"precision must be {names} on the device {device!r}, got {precision!r}.")
    return precision
