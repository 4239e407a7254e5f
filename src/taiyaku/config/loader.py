"""Building a Config from TOML recipes and `--set` assignments."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from taiyaku.config.schema import OBJECTIVE_KEY, Config, FlatConfig
from taiyaku.utils.errors import UserError, convert_validation_error, format_suggestion
from taiyaku.utils.mappings import flatten_mapping

RECIPE_DIRECTORY = Path(__file__).with_name("recipes")


def build_config(flat_config: FlatConfig) -> Config:
    known_keys = flatten_config(Config().model_dump())
    sections: dict[str, Any] = {}
    for key, value in flat_config.items():
        if key not in known_keys:
            raise UserError(f"There is no setting {key!r}. {format_suggestion(key, known_keys)}")
        section_name, _, field_name = key.rpartition(".")
        if section_name:
            sections.setdefault(section_name, {})[field_name] = value
        else:
            sections[field_name] = value
    try:
        return Config.model_validate(sections)
    except ValidationError as error:
        raise convert_validation_error(error, "Invalid settings: ") from error


def flatten_config(sections: Mapping[str, Any]) -> FlatConfig:
    return flatten_mapping(sections)


def load_recipe(recipe: str | Path) -> FlatConfig:
    """Return the settings of a recipe name or file, merged over those of the built-in recipe that it `extends`."""
    path = find_toml(recipe, RECIPE_DIRECTORY, "recipe")
    base_name, settings = _read_recipe_file(path)
    return settings if base_name is None else load_recipe(base_name) | settings


def split_recipe(recipe: str | Path) -> tuple[str | None, FlatConfig]:
    """Return the name of the built-in recipe that `recipe` is or extends, and the settings of the user's own file."""
    path = find_toml(recipe, RECIPE_DIRECTORY, "recipe")
    if path != Path(recipe):
        return str(recipe), {}
    return _read_recipe_file(path)


def parse_assignments(assignments: Iterable[str]) -> FlatConfig:
    """Parse KEY=VALUE strings. The values stay strings until `build_config` converts them."""
    settings = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise UserError(f"--set takes KEY=VALUE, such as model.width=128, got {assignment!r}.")
        settings[key.strip()] = value.strip().strip("\"'")
    return settings


def find_toml(name: str | Path, builtin_directory: Path, kind: str) -> Path:
    """Return `builtin_directory/NAME.toml` or else the file `name`. `kind` is the noun in the error message."""
    builtin_paths = {path.stem: path for path in builtin_directory.glob("*.toml")}
    path = builtin_paths.get(str(name), Path(name))
    if not path.is_file():
        raise UserError(
            f"There is no {kind} {str(name)!r}. {format_suggestion(str(name), builtin_paths)} "
            f"Give a TOML file or one of: {', '.join(sorted(builtin_paths))}."
        )
    return path


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}") from error


def _read_recipe_file(path: Path) -> tuple[str | None, FlatConfig]:
    """Return the value of `extends`, and the other settings."""
    settings = flatten_config(read_toml(path))
    location, _, class_name = str(settings.get(OBJECTIVE_KEY, "")).rpartition(":")
    if location.endswith(".py"):
        settings[OBJECTIVE_KEY] = f"{path.parent / location}:{class_name}"
    if "extends" not in settings:
        return None, settings
    base_name = str(settings.pop("extends"))
    if find_toml(base_name, RECIPE_DIRECTORY, "recipe") == Path(base_name):
        raise UserError(f"{path}: `extends` takes the name of a built-in recipe, got the file {base_name!r}.")
    return base_name, settings


def dump_config(config: Config) -> FlatConfig:
    return flatten_config(config.model_dump())
