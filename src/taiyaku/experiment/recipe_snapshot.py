"""Freezes the built-in recipes and defaults for an experiment, so that a new release does not change its later runs."""

from pydantic import BaseModel

from taiyaku.config.loader import RECIPE_DIRECTORY, dump_config, load_recipe
from taiyaku.config.schema import Config, FlatConfig


class RecipeSnapshot(BaseModel):
    """Part of result.json. `recipes` maps each built-in recipe's name to its settings, including inherited ones."""

    defaults: FlatConfig
    recipes: dict[str, FlatConfig]

    def get_recipe_settings(self, recipe_name: str | None) -> FlatConfig:
        """A recipe that is newer than the snapshot has its current settings."""
        if recipe_name is None:
            return {}
        return self.recipes[recipe_name] if recipe_name in self.recipes else load_recipe(recipe_name)

    def get_changed_defaults(self) -> FlatConfig:
        """Return the snapshot's value of each default that has changed since it was taken."""
        current_defaults = dump_config(Config())
        return {key: value for key, value in self.defaults.items() if value != current_defaults[key]}


def take_recipe_snapshot() -> RecipeSnapshot:
    recipes = {path.stem: load_recipe(path.stem) for path in sorted(RECIPE_DIRECTORY.glob("*.toml"))}
    return RecipeSnapshot(defaults=dump_config(Config()), recipes=recipes)
