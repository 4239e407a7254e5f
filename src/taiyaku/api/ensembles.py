"""Resolves the `ensemble` keyword: loads the other models, and builds the backend that averages them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import InferenceBackend
from taiyaku.text.languages import LanguagePair

if TYPE_CHECKING:
    from taiyaku.api.model import Model

type EnsembleSource = Model | str | Path | Sequence[Model | str | Path]


def load_members(model: "Model", ensemble: EnsembleSource) -> "list[Model]":
    """Load each path on the device of `model`, in the precision of its torch backend."""
    from taiyaku.api.model import Model, load

    members = [ensemble] if isinstance(ensemble, Model | str | Path) else ensemble
    return [
        member if isinstance(member, Model) else load(member, model.weights.device, model.torch_precision)
        for member in members
    ]


def build_ensemble(models: "list[Model]", language_pair: LanguagePair) -> tuple[ModelArtifacts, InferenceBackend]:
    """The settings and the calibration are the first model's. Reranking is disabled if a member cannot take part."""
    from taiyaku.inference.ensemble import EnsembleBackend

    artifacts = models[0].artifacts
    calibration = artifacts.get_calibration(language_pair)
    has_reverse_direction = all(language_pair.reversed() in model.directions for model in models)
    if "reverse" in calibration.rerank_weights and not has_reverse_direction:
        calibrations = {language_pair: calibration.model_copy(update={"rerank_weights": {}})}
        artifacts = replace(artifacts, calibrations=calibrations)
    return artifacts, EnsembleBackend([model.torch_backend for model in models])
