"""The schema of an experiment's TOML file. docs/experiments.md explains every key."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, ValidationError

from taiyaku.config.loader import find_toml, flatten_config, read_toml
from taiyaku.config.schema import BaseConfig
from taiyaku.utils.errors import UserError, convert_validation_error

PRESET_DIRECTORY = Path(__file__).with_name("presets")

type PublishedScores = dict[Literal["bleu", "ribes", "chrf", "exact"], float]


class SystemConfig(BaseConfig):
    """One row of the results table."""

    name: Annotated[str, Field(pattern=r"\w", max_length=80)]
    recipe: str
    settings: dict[str, Any] = Field(default_factory=dict)
    seeds: PositiveInt | None = None
    direction: Literal["forward", "reverse"] = "forward"
    published: PublishedScores = Field(default_factory=dict)
    published_autoencoder: PublishedScores = Field(default_factory=dict)

    @property
    def directory_name(self) -> str:
        return "-".join(re.findall(r"\w+", self.name.lower()))


class ExperimentConfig(BaseConfig):
    title: str = "Experiment"
    notes: list[str] = Field(default_factory=list)
    seeds: PositiveInt = 3
    rows: Annotated[list[SystemConfig], Field(min_length=1)]


def load_experiment(name: str | Path) -> ExperimentConfig:
    """Load a preset by name, or a TOML file by path."""
    path = find_toml(name, PRESET_DIRECTORY, "experiment")
    try:
        experiment = ExperimentConfig.model_validate(read_toml(path))
    except ValidationError as error:
        known_keys = [*SystemConfig.model_fields, *ExperimentConfig.model_fields]
        raise convert_validation_error(error, f"{path}: ", known_keys) from error
    for directory_name, count in Counter(system.directory_name for system in experiment.rows).items():
        if count > 1:
            raise UserError(f"{path}: {count} rows would share the directory {directory_name!r}. Rename them.")
    return experiment.model_copy(update={"rows": [_resolve_system(system, path.parent) for system in experiment.rows]})


def _resolve_system(system: SystemConfig, experiment_directory: Path) -> SystemConfig:
    """Flatten the settings, and prefer a recipe file in `experiment_directory` to one in the working directory."""
    recipe_path = experiment_directory / system.recipe
    recipe = str(recipe_path) if recipe_path.suffix == ".toml" and recipe_path.is_file() else system.recipe
    return system.model_copy(update={"recipe": recipe, "settings": flatten_config(system.settings)})
