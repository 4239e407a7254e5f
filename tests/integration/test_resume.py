"""Interrupted runs resume exactly, and a directory resumes only its own run."""

import json
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from safetensors import SafetensorError
from safetensors.torch import load_file
from support import (
    FORMAT_1_DIRECTORY,
    assert_tensors_equal,
    format_cli_flags,
    make_command,
    make_train_arguments,
    read_checkpoint,
    read_log,
)
from training_support import wait_for_checkpoint

import taiyaku
from taiyaku import UserError
from taiyaku.config.loader import load_recipe
from taiyaku.training.trainer import Trainer

RECIPES = ["attention", "gumbel", "backward", "multitask", "stepwise", "autoencoder", "default"]
RECIPE_EDITS = {
    "changed value": lambda settings: settings | {"optimizer.lr": 0.5, "model.dropout": 0.4},
    "added key": lambda settings: settings | {"loss.label_smoothing": 0.3, "search.beam": 2},
    "removed keys": lambda settings: {"autosize": settings.get("autosize", False)},
    "conflict with the user's width": lambda settings: (
        settings | {"model.architecture": "transformer", "model.heads": 7}
    ),
}


@pytest.fixture
def arguments(tmp_path):
    return make_train_arguments(tmp_path) | {"out": tmp_path / "run", "max_steps": 1}


def abort_at_step(monkeypatch, step):
    """Exit without saving, as SIGKILL does."""
    run_step = Trainer._run_step

    def run_step_or_exit(trainer, *arguments):
        if trainer.state.step == step:
            raise SystemExit
        run_step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_run_step", run_step_or_exit)


def edit_builtin_recipes(monkeypatch, edit):
    monkeypatch.setattr("taiyaku.training.config_resolution.load_recipe", lambda name: edit(load_recipe(name)))


@pytest.fixture
def format_1_arguments(tmp_path, monkeypatch):
    """Resume arguments for a writable copy of the stored `default` run."""
    for name in ("corpora", "default"):
        shutil.copytree(FORMAT_1_DIRECTORY / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    expected = json.loads((FORMAT_1_DIRECTORY / "expected" / "default.json").read_bytes())
    return expected["resume_arguments"] | {"out": tmp_path / "default", "device": "cpu", "max_steps": 1}


@pytest.mark.parametrize("recipe", RECIPES)
def test_resumed_run_equals_uninterrupted_run(recipe, tmp_path, monkeypatch):
    arguments = make_train_arguments(
        tmp_path, 60, training__checkpoint_seconds=0, model__dropout=0.2, adversarial__lr_decay_epochs=1
    )
    expected_directory = tmp_path / "uninterrupted"
    resumed_directory = tmp_path / "resumed"
    taiyaku.train(recipe, **arguments, out=expected_directory, max_steps=14)
    for step in (3, 8):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            abort_at_step(patch, step)
            taiyaku.train(recipe, **arguments, out=resumed_directory, max_steps=14)
    taiyaku.train(recipe, **arguments, out=resumed_directory, max_steps=14)
    assert_tensors_equal(read_checkpoint(resumed_directory), read_checkpoint(expected_directory))
    assert_tensors_equal(
        load_file(resumed_directory / "model.safetensors"), load_file(expected_directory / "model.safetensors")
    )
    assert (resumed_directory / "model.json").read_bytes() == (expected_directory / "model.json").read_bytes()


def test_signals_and_kills_do_not_change_final_weights(tmp_path):
    arguments = make_train_arguments(
        tmp_path, adversarial__enabled=True, adversarial__weight=0.5, model__layers=1, training__checkpoint_seconds=0
    )
    arguments["max_steps"] = 40
    taiyaku.train("stepwise", **arguments, out=tmp_path / "uninterrupted")
    output_directory = tmp_path / "resumed"
    command = make_command("train", "stepwise", *format_cli_flags(arguments), "--out", output_directory)
    generator = random.Random(0)
    for signal_number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        wait_for_checkpoint(process, output_directory, extra_delay=generator.uniform(0, 0.05))
        process.send_signal(signal_number)
        _, stderr = process.communicate()
        assert process.returncode != 0
        assert "Traceback" not in stderr
        assert ("Run the same command to resume" in stderr) == (signal_number != signal.SIGKILL)
    taiyaku.train("stepwise", **arguments, out=output_directory)
    assert_tensors_equal(read_checkpoint(output_directory), read_checkpoint(tmp_path / "uninterrupted"))
    assert not list(output_directory.rglob(".*"))


def test_larger_max_steps_continues_and_equal_max_steps_is_noop(tmp_path):
    arguments = make_train_arguments(tmp_path)
    taiyaku.train("gumbel", **arguments, out=tmp_path / "uninterrupted", max_steps=20)
    for max_steps in (7, 20, 20):
        taiyaku.train("gumbel", **arguments, out=tmp_path / "resumed", max_steps=max_steps)
    assert_tensors_equal(read_checkpoint(tmp_path / "resumed"), read_checkpoint(tmp_path / "uninterrupted"))
    assert [record["step"] for record in read_log(tmp_path / "resumed")] == [7, 8, 10, 16, 20, 20]


@pytest.mark.parametrize("settings", [{"tasks__mono_epochs": 2}, {"tasks__mono_delay": 0, "loss__sampled_softmax": 5}])
def test_monolingual_run_resumes_exactly_with_target_language_first(settings, tmp_path):
    arguments = make_train_arguments(tmp_path, **settings)
    arguments |= {"mono": {"yy": tmp_path / "train.yy", "xx": tmp_path / "train.xx"}}
    taiyaku.train("stepwise", **arguments, out=tmp_path / "uninterrupted", max_steps=6)
    for max_steps in (2, 6):
        taiyaku.train("stepwise", **arguments, out=tmp_path / "resumed", max_steps=max_steps)
    assert_tensors_equal(read_checkpoint(tmp_path / "resumed"), read_checkpoint(tmp_path / "uninterrupted"))


@pytest.mark.parametrize("edit", RECIPE_EDITS)
def test_run_resumes_with_stored_config_after_recipe_edit(edit, arguments, tmp_path, monkeypatch):
    taiyaku.train("attention", **arguments | {"out": tmp_path / "uninterrupted", "max_steps": 3})
    taiyaku.train("attention", **arguments)
    edit_builtin_recipes(monkeypatch, RECIPE_EDITS[edit])
    taiyaku.train("attention", **arguments | {"max_steps": 3})
    assert_tensors_equal(read_checkpoint(arguments["out"]), read_checkpoint(tmp_path / "uninterrupted"))


@pytest.mark.parametrize("edit", RECIPE_EDITS)
def test_format_1_run_resumes_after_recipe_edit(edit, format_1_arguments, monkeypatch, caplog):
    stored_config = taiyaku.load(format_1_arguments["out"], "cpu").artifacts.config
    edit_builtin_recipes(monkeypatch, RECIPE_EDITS[edit])
    assert taiyaku.train(**format_1_arguments).artifacts.config == stored_config
    assert "Resuming" in caplog.text


def test_format_1_run_rejects_changed_setting(format_1_arguments):
    format_1_arguments["settings"]["loss.label_smoothing"] = 0.25
    with pytest.raises(UserError, match=r"loss.label_smoothing.*0\.1.*0\.25"):
        taiyaku.train(**format_1_arguments)


def test_different_run_is_rejected_with_both_values(arguments, tmp_path):
    taiyaku.train("attention", **arguments)
    expected_checkpoint = read_checkpoint(arguments["out"])
    with pytest.raises(UserError, match=r"recipe.*attention.*gumbel"):
        taiyaku.train("gumbel", **arguments)
    with pytest.raises(UserError, match=r"seed.*1.*2"):
        taiyaku.train("attention", **arguments, seed=2)
    with pytest.raises(UserError, match=r"model.width.*16.*32"):
        taiyaku.train("attention", **arguments | {"settings": arguments["settings"] | {"model.width": 32}})
    make_train_arguments(tmp_path, 121)
    with pytest.raises(UserError, match=r"data\.train"):
        taiyaku.train("attention", **arguments)
    assert_tensors_equal(read_checkpoint(arguments["out"]), expected_checkpoint)


def test_edit_to_user_recipe_file_is_rejected(arguments, tmp_path):
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text('extends = "attention"\noptimizer.lr = 0.5\n')
    taiyaku.train(recipe_path, **arguments)
    recipe_path.write_text('extends = "attention"\noptimizer.lr = 0.25\n')
    with pytest.raises(UserError, match=r"optimizer.lr.*0\.5.*0\.25"):
        taiyaku.train(recipe_path, **arguments)


def test_settings_given_as_strings_resume_same_run(arguments):
    taiyaku.train("attention", **arguments)
    settings = {key: str(value) for key, value in arguments["settings"].items()}
    taiyaku.train("attention", **arguments | {"settings": settings, "max_steps": 2})
    assert read_log(arguments["out"])[-1]["step"] == 2


@pytest.mark.parametrize("name", ["run.json", "state.safetensors", "texts.safetensors"])
def test_truncated_checkpoint_file_is_named(name, arguments):
    taiyaku.train("attention", **arguments)
    path = arguments["out"] / "checkpoint" / name
    path.write_bytes(path.read_bytes()[:101])
    with pytest.raises(UserError, match=name):
        taiyaku.train("attention", **arguments | {"max_steps": 2})


@pytest.mark.parametrize("recipe", RECIPES)
def test_full_disk_preserves_last_checkpoint(recipe, arguments, monkeypatch):
    taiyaku.train(recipe, **arguments | {"max_steps": 2})
    expected_checkpoint = read_checkpoint(arguments["out"])

    def write_partial_file(tensors, path, metadata):
        Path(path).write_bytes(b"partial")
        raise SafetensorError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr("safetensors.torch.save_file", write_partial_file)
        taiyaku.train(recipe, **arguments | {"max_steps": 4})
    assert_tensors_equal(read_checkpoint(arguments["out"]), expected_checkpoint)
    assert taiyaku.load(arguments["out"]).translate(["a"]) != [""]
