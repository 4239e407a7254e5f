from taiyaku.config.loader import dump_config
from taiyaku.config.schema import Config
from taiyaku.training.config_resolution import (
    ARCHITECTURE_KEYS,
    TASK_AND_SEARCH_KEYS,
    read_config_layers,
    resolve_config,
)


def test_every_model_task_and_search_key_is_inherited():
    keys = {key for key in dump_config(Config()) if key.startswith(("model.", "tasks.", "search."))}
    run_keys = {"model.dropout", "tasks.mono_delay", "tasks.mono_epochs", "tasks.mono_noise", "tasks.mono_ratio"}
    assert keys - {*ARCHITECTURE_KEYS, *TASK_AND_SEARCH_KEYS} == run_keys


def test_overrides_precede_recipe_file_and_autosize(tmp_path):
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text('extends = "default"\nmodel.width = 32\nmodel.layers = 5\n')
    layers = read_config_layers(recipe_path, {"model": {"width": "64"}})
    config = resolve_config(layers, None, {"model.width": 128, "model.layers": 3, "model.heads": 8})
    assert (config.model.width, config.model.layers, config.model.heads) == (64, 5, 8)
    assert layers.builtin_recipe_name == "default"
    assert layers.user_keys == {"model.width", "model.layers"}
