"""Builds a `Seq2SeqModel` from its artifacts, and loads a whole model directory."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import WEIGHTS_FILENAME, check_tensor_shapes, load_assets, load_weights
from taiyaku.models.seq2seq import Seq2SeqModel


def build_model(artifacts: ModelArtifacts) -> Seq2SeqModel:
    """Return a model with random weights, drawn from torch's global generator."""
    return Seq2SeqModel(
        artifacts.config,
        artifacts.language_pair,
        artifacts.vocab_sizes,
        artifacts.special_tokens,
        artifacts.lexicon,
        artifacts.prompts,
    )


def load_model(directory: Path, device: torch.device) -> tuple[ModelArtifacts, Seq2SeqModel]:
    """Return the model in evaluation mode. The caller's random state is unchanged."""
    artifacts = load_assets(directory)
    model = build_model_with_weights(artifacts, load_weights(directory, artifacts), directory / WEIGHTS_FILENAME)
    return artifacts, model.to(device).eval()


def build_model_with_weights(
    artifacts: ModelArtifacts, weights: Mapping[str, np.ndarray | Tensor], path: Path
) -> Seq2SeqModel:
    """Errors name `path` as the source of `weights`. The caller's random state is unchanged."""
    with torch.random.fork_rng(devices=[]):
        model = build_model(artifacts)
    check_tensor_shapes(path, weights, {name: tensor.shape for name, tensor in model.state_dict().items()})
    model.load_state_dict({name: torch.as_tensor(weight) for name, weight in weights.items()})
    return model
