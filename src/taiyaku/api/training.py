"""`taiyaku.train`: validates its arguments and runs the training pipeline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from taiyaku.api.model import Model
from taiyaku.formats.base import ReaderOptions
from taiyaku.kernels.device import resolve_device
from taiyaku.text.languages import check_language_codes
from taiyaku.training.config_resolution import read_config_layers
from taiyaku.training.options import DataSources, TrainingOptions
from taiyaku.training.pipeline import run_training
from taiyaku.utils.errors import UserError


def train(
    recipe: str | Path = "default",
    *,
    train: str | Path | Sequence[str | Path],
    dev: str | Path | None = None,
    source: str,
    target: str,
    out: str | Path,
    settings: Mapping[str, Any] | None = None,
    seed: int = 1,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    device: str | None = None,
    start_from: str | Path | None = None,
    mono: Mapping[str, str | Path] | None = None,
    encoding: str = "utf-8",
    columns: str | None = None,
    dropped: str | Path | None = None,
) -> Model:
    """Train a model in the directory `out`, or resume the same run there."""
    if seed < 0:
        raise UserError(f"seed must be non-negative, got {seed}.")
    if max_steps is not None and max_steps <= 0:
        raise UserError(f"max_steps must be positive, got {max_steps}.")
    if max_minutes is not None and not 0 < max_minutes < float("inf"):
        raise UserError(f"max_minutes must be positive and finite, got {max_minutes}.")
    check_language_codes(source, target)

    data_sources = DataSources(
        train=[train] if isinstance(train, str | Path) else list(train),
        dev=dev,
        mono={language: Path(path) for language, path in (mono or {}).items()},
        reader_options=ReaderOptions(source, target, encoding, columns),
    )
    options = TrainingOptions(
        data_sources=data_sources,
        config_layers=read_config_layers(recipe, settings or {}),
        output_directory=Path(out),
        pretrained_directory=Path(start_from) if start_from else None,
        device=resolve_device(device),
        seed=seed,
        max_steps=max_steps,
        max_minutes=max_minutes,
        dropped_path=Path(dropped) if dropped else None,
    )
    artifacts, model = run_training(options)
    return Model(artifacts, model)
