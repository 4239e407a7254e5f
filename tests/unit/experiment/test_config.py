import pytest

from taiyaku.config.loader import build_config, load_recipe
from taiyaku.experiment.config import load_experiment


@pytest.mark.parametrize("name", ["gumbel", "autoencoder", "multitask", "combined", "discriminator"])
def test_preset_rows_are_valid_distinct_and_use_whole_corpus(name):
    configs = [build_config(load_recipe(system.recipe) | system.settings) for system in load_experiment(name).rows]
    assert len(set(configs)) == len(configs) > 1
    assert not any(config.data.max_pairs for config in configs)


def test_recipe_file_is_resolved_relative_to_experiment_file(tmp_path):
    (tmp_path / "recipe.toml").write_text('extends = "attention"')
    (tmp_path / "experiment.toml").write_text('[[rows]]\nname = "a"\nrecipe = "recipe.toml"')
    assert load_experiment(tmp_path / "experiment.toml").rows[0].recipe == str(tmp_path / "recipe.toml")
