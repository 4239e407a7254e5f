"""Loads whatever a MODEL argument names: one of our model directories, or a pretrained checkpoint."""

from pathlib import Path

import torch

from taiyaku.artifacts.loading import load_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import WEIGHTS_FILENAME
from taiyaku.interop.huggingface.checkpoint import Checkpoint
from taiyaku.interop.huggingface.importer import import_checkpoint
from taiyaku.interop.names import is_checkpoint
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair


def load_named_model(
    name: str | Path, device: torch.device, language_pair: LanguagePair | None = None
) -> tuple[ModelArtifacts, Seq2SeqModel]:
    """`language_pair` restricts a checkpoint to that direction."""
    if not is_checkpoint(name):
        return load_model(Path(name), device)
    artifacts, model = import_checkpoint(Checkpoint(str(name)), language_pair)
    return artifacts, model.to(device).eval()


def get_weight_paths(name: str | Path) -> list[Path]:
    return Checkpoint(str(name)).get_weight_paths() if is_checkpoint(name) else [Path(name, WEIGHTS_FILENAME)]
