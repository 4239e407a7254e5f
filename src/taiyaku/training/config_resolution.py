"""Merges the recipe, the pretrained model's settings and the user's overrides into one config."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.loader import build_config, dump_config, flatten_config, load_recipe, split_recipe
from taiyaku.config.schema import OBJECTIVE_KEY, Config, FlatConfig
from taiyaku.text.languages import LanguagePair, get_language_pairs
from taiyaku.training.autosize import get_checkpoint_settings
from taiyaku.training.objectives.monolingual import get_mono_language_pair
from taiyaku.utils.errors import UserError

# A pretrained model's weights and vocabulary depend on these, so `--from` inherits them and rejects a change.
ARCHITECTURE_KEYS = (
    "data.tokenizer",
    "data.pretokenized",
    "data.vocabulary",
    "data.joint_vocabulary",
    "model.architecture",
    "model.width",
    "model.layers",
    "model.decoder_layers",
    "model.tied_output",
    "model.shared_layers",
    "model.encoder",
    "model.attention",
    "model.input_feeding",
    "model.heads",
    "model.feed_forward",
    "model.norm_position",
    "model.activation",
    "model.position_encoding",
    "model.position_offset",
    "model.relative_buckets",
    "model.relative_max_distance",
    "model.head_width",
    "model.feed_forward_width",
    "model.gated_feed_forward",
    "model.norm",
    "model.bias",
    "model.scale_embedding",
    "model.shared_embeddings",
)
# Under a recipe with `autosize`, `--from` inherits these too. `--set` may change them.
TASK_AND_SEARCH_KEYS = (
    "data.slot_examples",
    "tasks.translate",
    "tasks.reverse",
    "tasks.autoencode",
    "tasks.stepwise",
    "search.beam",
    "search.length_exponent",
    "search.repeat_penalty",
    "search.free_repeats",
    "search.shortlist",
    "search.rerank",
)


@dataclass(frozen=True)
class ConfigLayers:
    """A run's settings by origin. `recipe_settings` already includes `file_settings`."""

    builtin_recipe_name: str | None
    recipe_settings: FlatConfig
    file_settings: FlatConfig  # from the user's own recipe file
    overrides: FlatConfig  # from `--set`

    @property
    def user_keys(self) -> set[str]:
        return self.file_settings.keys() | self.overrides.keys()

    @property
    def objective_reference(self) -> str:
        """It names code to run, so it ignores `recipe_settings`, which an experiment reads from stored results."""
        return (self.file_settings | self.overrides).get(OBJECTIVE_KEY, "")


def read_config_layers(recipe: str | Path, overrides: Mapping[str, Any]) -> ConfigLayers:
    builtin_recipe_name, file_settings = split_recipe(recipe)
    return ConfigLayers(builtin_recipe_name, load_recipe(recipe), file_settings, flatten_config(overrides))


def get_inherited_settings(layers: ConfigLayers, pretrained: ModelArtifacts | None) -> FlatConfig:
    if pretrained is None:
        return {}
    keys = list(ARCHITECTURE_KEYS)
    if layers.recipe_settings.get("autosize"):
        keys += TASK_AND_SEARCH_KEYS
    settings = dump_config(pretrained.config)
    inherited_settings = {key: settings[key] for key in keys}
    if pretrained.origin and layers.recipe_settings.get("autosize"):
        tuned_settings = get_checkpoint_settings(pretrained.config.model)
        inherited_settings |= {key: value for key, value in tuned_settings.items() if key not in layers.file_settings}
    return inherited_settings


def resolve_config(
    layers: ConfigLayers, pretrained: ModelArtifacts | None, autosize_settings: FlatConfig | None = None
) -> Config:
    """In rising precedence: `autosize_settings`, the recipe, the inherited settings and the overrides."""
    inherited_settings = get_inherited_settings(layers, pretrained)
    return build_config((autosize_settings or {}) | layers.recipe_settings | inherited_settings | layers.overrides)


def resolve_user_settings(layers: ConfigLayers, pretrained: ModelArtifacts | None, base_config: Config) -> FlatConfig:
    """Return the typed values of the keys that the user set. `base_config` stands in for the built-in recipe."""
    inherited_settings = get_inherited_settings(layers, pretrained)
    config = build_config(dump_config(base_config) | layers.file_settings | inherited_settings | layers.overrides)
    return {key: value for key, value in dump_config(config).items() if key in layers.user_keys}


def check_mono_languages(config: Config, language_pair: LanguagePair, mono_languages: Iterable[str]) -> None:
    language_pairs = get_language_pairs(config.tasks, language_pair)
    for language in mono_languages:
        if language not in language_pair:
            raise UserError(f"--mono takes text in {language_pair.source} or {language_pair.target}, got {language!r}.")
        mono_pair = get_mono_language_pair(language_pairs, language)
        if config.tasks.mono_epochs and mono_pair != LanguagePair(language, language):
            raise UserError(
                f"tasks.mono_epochs={config.tasks.mono_epochs} pre-trains an autoencoder, and this run has none for "
                f"{language!r}. Set tasks.mono_epochs=0, or use the stepwise or multitask recipe."
            )
        if mono_pair is None:
            raise UserError(
                f"--mono needs a model of both directions or an autoencoder for {language!r}, and this run has "
                "neither. Set tasks.reverse=1, unless it starts from a pretrained checkpoint, which has one direction."
            )


def check_compatibility(
    config: Config, language_pair: LanguagePair, pretrained: ModelArtifacts, pretrained_directory: Path
) -> None:
    if language_pair not in [*pretrained.language_pairs, pretrained.language_pair]:
        raise UserError(
            f"{pretrained_directory} does not translate from {language_pair.source} to {language_pair.target}."
        )
    if pretrained.origin and get_language_pairs(config.tasks, language_pair) != [language_pair]:
        raise UserError("A pretrained checkpoint is fine-tuned in one direction, so tasks.reverse must be 0.")
    settings = dump_config(config)
    pretrained_settings = dump_config(pretrained.config)
    for key in ARCHITECTURE_KEYS:
        if settings[key] != pretrained_settings[key]:
            raise UserError(
                f"--from keeps the architecture and the vocabulary, so {key} must stay {pretrained_settings[key]}, "
                f"got {settings[key]}."
            )
