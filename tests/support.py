"""Corpora, training arguments and commands that several test modules use."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
FORMAT_1_DIRECTORY = Path(__file__).parent / "compatibility" / "format-1"
# A tiny English-Japanese `default` model that needs no training, for tests that only need a model to load.
STORED_MODEL_DIRECTORY = FORMAT_1_DIRECTORY / "default"
TINY_CONFIG = {
    "model.width": 64,
    "model.layers": 2,
    "model.decoder_layers": 1,
    "model.dropout": 0.0,
    "data.vocabulary": 900,
    "data.slot_examples": 0.3,
    "optimizer.lr": 0.012,
    "tasks.reverse": 0.5,
    "training.batch_size": 800,
    "training.epochs": 6,
    "training.precision": "float32",
}


def write_corpus(prefix, pairs, *languages):
    for language, lines in zip(languages, zip(*pairs, strict=True), strict=True):
        prefix.with_name(f"{prefix.name}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return prefix


def generate_cipher_pairs(count, seed=0):
    """Return a task that a tiny model learns in seconds: the same letters in upper case."""
    generator = random.Random(seed)
    lines = [" ".join(generator.sample("abcdefgh", generator.randint(1, 4))) for _ in range(count)]
    return [(line, line.upper()) for line in lines]


def make_train_arguments(directory, pair_count=120, **settings):
    """Return the arguments of `taiyaku.train` for a tiny cipher run. `model__width=8` sets `model.width`."""
    default_settings = {
        "data.pretokenized": True,
        "model.width": 16,
        "training.batch_size": 16,
        "training.batch_unit": "sentences",
        "training.precision": "float32",
    }
    return {
        "train": write_corpus(directory / "train", generate_cipher_pairs(pair_count), "xx", "yy"),
        "dev": write_corpus(directory / "dev", generate_cipher_pairs(20, seed=1), "xx", "yy"),
        "source": "xx",
        "target": "yy",
        "device": "cpu",
        "settings": default_settings | {key.replace("__", "."): value for key, value in settings.items()},
    }


def format_cli_flags(train_arguments):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in train_arguments.items() if key != "settings"]
    return [*flags, *(f"--set={key}={value}" for key, value in train_arguments["settings"].items())]


def make_command(*arguments):
    return [sys.executable, "-m", "taiyaku", *map(str, arguments)]


def run_command(*arguments, stdin=""):
    return subprocess.run(make_command(*arguments), input=stdin, capture_output=True, encoding="utf-8")


def read_log(run_directory):
    return [json.loads(line) for line in (run_directory / "log.jsonl").read_text().splitlines()]


def read_checkpoint(run_directory):
    return load_file(run_directory / "checkpoint" / "state.safetensors")


def assert_tensors_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
