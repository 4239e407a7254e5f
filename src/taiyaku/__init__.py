"""Train a translation model from your own parallel text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.checking import check
    from taiyaku.api.model import Model, load
    from taiyaku.api.training import train
    from taiyaku.metrics.scores import score
    from taiyaku.quality.results import Verdict
    from taiyaku.translation.results import TranslationResult

__all__ = ["Model", "TranslationResult", "UserError", "Verdict", "check", "load", "score", "train"]

# Imported on first use, so that `--help` and `score` do not import torch.
_LAZY_EXPORTS = {
    "Model": "taiyaku.api.model",
    "TranslationResult": "taiyaku.translation.results",
    "Verdict": "taiyaku.quality.results",
    "check": "taiyaku.api.checking",
    "load": "taiyaku.api.model",
    "score": "taiyaku.metrics.scores",
    "train": "taiyaku.api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'taiyaku' has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORTS[name]), name)
