import json
from contextlib import ExitStack

import pytest
import torch
from support import write_corpus

import taiyaku
from taiyaku.config.loader import RECIPE_DIRECTORY, build_config, load_recipe
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.formats.base import ReaderOptions
from taiyaku.training.config_resolution import read_config_layers
from taiyaku.training.options import DataSources, TrainingOptions
from taiyaku.training.pipeline import prepare_run
from taiyaku.training.run_directory import RunDirectory

PAIRS = generate_pairs(60, seed=0)
NOISY_PAIRS = {
    "blank": ("Blank", ""),
    "duplicate": PAIRS[0],
    "untranslated": (PAIRS[1][0], PAIRS[1][0]),
    "length_ratio": ("Yes.", PAIRS[2][1] * 5),
    "max_length": (f"{PAIRS[3][0]} " * 20 + "End", PAIRS[3][1] * 20),
}


def prepare_training_data(directory, dropped_path, **settings):
    """Prepare or resume a run up to its first step, and return its number of pairs."""
    train = [
        write_corpus(directory / "clean", PAIRS[:50], "en", "ja"),
        write_corpus(directory / "noisy", NOISY_PAIRS.values(), "en", "ja"),
    ]
    dev = write_corpus(directory / "dev", PAIRS[50:], "en", "ja")
    overrides = {"model.width": 8, "data.tokenizer": "words", "data.slot_examples": 0} | settings
    options = TrainingOptions(
        data_sources=DataSources(train, dev, {}, ReaderOptions("en", "ja")),
        config_layers=read_config_layers("default", overrides),
        output_directory=directory / "run",
        pretrained_directory=None,
        device=torch.device("cpu"),
        seed=1,
        max_steps=1,
        max_minutes=None,
        dropped_path=dropped_path,
    )
    with ExitStack() as locks:
        return len(prepare_run(options, RunDirectory(options.output_directory), locks).data.parallel["en"])


def test_new_and_resumed_runs_write_dropped_pairs_with_reasons(tmp_path):
    expected = [
        {"reason": reason, "data": str(tmp_path / "noisy"), "pair": number, "source": source, "target": target}
        for number, (reason, (source, target)) in enumerate(NOISY_PAIRS.items(), 1)
    ]
    for path in (tmp_path / "run" / "dropped.jsonl", tmp_path / "resumed.jsonl"):
        assert prepare_training_data(tmp_path, path) == 50
        assert [json.loads(line) for line in path.read_bytes().splitlines()] == expected


@pytest.mark.parametrize(("cleaning", "expected_count"), [("none", 53), ("untranslated", 52)])
def test_cleaning_setting_keeps_pairs(cleaning, expected_count, tmp_path):
    assert prepare_training_data(tmp_path, None, **{"data.cleaning": cleaning}) == expected_count


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("train.ja", "is the input file"),
        (".", "is a directory"),
        ("run", "the run itself writes"),
        ("run/model.json", "the run itself writes"),
        ("run/checkpoint/run.json", "the run itself writes"),
    ],
)
def test_dropped_path_never_replaces_other_files(name, expected_message, tmp_path):
    train = write_corpus(tmp_path / "train", PAIRS, "en", "ja")
    with pytest.raises(taiyaku.UserError, match=expected_message):
        taiyaku.train(train=train, source="en", target="ja", out=tmp_path / "run", dropped=tmp_path / name)


def test_recipes_of_papers_do_not_clean_fully():
    names = [path.stem for path in RECIPE_DIRECTORY.glob("*.toml")]
    assert [name for name in names if build_config(load_recipe(name)).data.cleaning == "full"] == ["default", "reward"]
