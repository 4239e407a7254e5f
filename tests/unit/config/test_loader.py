import re
from pathlib import Path

import pytest

from taiyaku.config.loader import build_config, flatten_config, load_recipe, parse_assignments, split_recipe
from taiyaku.config.schema import Config
from taiyaku.utils.errors import UserError


@pytest.mark.parametrize(
    ("recipe", "assignment", "message"),
    [
        ("gumble", "model.width=8", "Did you mean 'gumbel'"),
        ("gumbel", "model.widht=8", "Did you mean 'model.width'"),
        ("gumbel", "model.width=wide", "model.width=wide: .*integer"),
        ("gumbel", "model.width", "KEY=VALUE"),
        ("gumbel", "model.width=7", "model.width must be even, got 7"),
        ("gumbel", "optimizer.lr=nan", "finite"),
        ("gumbel", "adversarial.temperature=0", "greater than 0"),
        ("gumbel", "tasks.translate=false", "nothing to train"),
        ("default", "model.heads=3", "multiple of model.heads, got 256 and 3"),
        ("default", "model.encoder=backward", "model.encoder=backward"),
        ("backward", "tasks.stepwise=1", "needs an autoencoder"),
        ("multitask", "tasks.translate=false", "need tasks.translate"),
        ("stepwise", "model.architecture=transformer", "recurrent state"),
        ("autoencoder", "model.encoder=forward", "tasks.stepwise=0"),
    ],
)
def test_invalid_setting_raises_user_error(recipe, assignment, message):
    with pytest.raises(UserError, match=message):
        build_config(load_recipe(recipe) | parse_assignments([assignment]))


def test_recipe_file_with_bom_and_crlf_extends_builtin_recipe(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_bytes(b'\xef\xbb\xbfextends = "gumbel"\r\n[model]\r\nwidth = 64\r\n')
    config = build_config(load_recipe(path) | parse_assignments(["optimizer.name=adam", "data.pretokenized=true"]))
    assert (config.model.width, config.optimizer.name, config.data.pretokenized) == (64, "adam", True)
    assert (config.adversarial.weight, config.training.batch_size) == (0.001, 128)
    assert split_recipe(path) == ("gumbel", {"model.width": 64})
    assert split_recipe("gumbel") == ("gumbel", {})


def test_recipe_cannot_extend_file(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text(f"extends = '{path}'")
    with pytest.raises(UserError, match="name of a built-in recipe"):
        load_recipe(path)


def test_manual_documents_every_setting():
    manual = (Path(__file__).parents[3] / "docs" / "recipes.md").read_text(encoding="utf-8")
    documented_keys = set(re.findall(r"^\| `(autosize|\w+\.\w+)` \|", manual, re.MULTILINE))
    assert documented_keys == flatten_config(Config().model_dump()).keys()
