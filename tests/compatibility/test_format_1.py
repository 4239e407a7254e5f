"""Model directories, checkpoints and experiment results of format 1 load whole. Never regenerate `format-1/`."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import make_train_arguments, read_checkpoint, read_log

import taiyaku
from taiyaku.artifacts.migrations import migrate_tensor_name
from taiyaku.experiment import report_experiment, run_experiment

FIXTURES = Path(__file__).with_name("format-1")
RUN_NAMES = sorted(path.name.partition(".")[0] for path in FIXTURES.glob("expected/*.resumed.safetensors"))


def read_expected(name):
    return json.loads((FIXTURES / "expected" / f"{name}.json").read_bytes())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def fixture_copy(tmp_path, monkeypatch):
    """A writable copy as the working directory, because the stored arguments hold relative paths."""
    directory = shutil.copytree(FIXTURES, tmp_path / "format-1")
    monkeypatch.chdir(directory)
    return directory


@pytest.mark.parametrize("name", RUN_NAMES)
def test_model_returns_stored_translations_and_scores(name):
    model = taiyaku.load(FIXTURES / name, "cpu", "float32")
    outputs = read_expected(name)["outputs"]
    assert list(model.directions) == [(output["source"], output["target"]) for output in outputs]
    for output in outputs:
        for mode in ("default", "plain"):
            results = model.translations(output["sources"], output["source"], output["target"], plain=mode == "plain")
            assert [result.text for result in results] == [expected["text"] for expected in output[mode]]
            expected_scores = [expected["score"] for expected in output[mode]]
            assert [result.score for result in results] == pytest.approx(expected_scores, abs=1e-3)


@pytest.mark.parametrize("name", RUN_NAMES)
def test_int8_scores_stored_translations_as_float32_does(name):
    model = taiyaku.load(FIXTURES / name, "cpu")
    exact_model = taiyaku.load(FIXTURES / name, "cpu", "float32")
    for language_pair, output in zip(model.directions, read_expected(name)["outputs"], strict=True):
        sources = model.artifacts.tokenizers[language_pair.source].encode(output["sources"])
        targets = model.artifacts.tokenizers[language_pair.target].encode([item["text"] for item in output["plain"]])
        actual, expected = (
            np.concatenate([scores.log_probs for scores in backend.score_tokens(sources, targets, language_pair)])
            for backend in (model.backend, exact_model.backend)
        )
        assert np.abs(actual - expected).mean() < 0.03


@pytest.mark.parametrize("name", ["default", "fine-tuned", "stepwise-mono"])
def test_detector_returns_stored_risks(name):
    model = taiyaku.load(FIXTURES / name, "cpu", "float32")
    for output in read_expected(name)["outputs"][:2]:
        verdicts = model.check(output["sources"] * 2, output["checked"], output["source"], output["target"])
        for verdict, expected in zip(verdicts, output["verdicts"], strict=True):
            assert verdict.risk == pytest.approx(expected["risk"], abs=1e-3)
            assert verdict.flagged == expected["flagged"]
            assert list(map(asdict, verdict.issues)) == [issue | {"message": ""} for issue in expected["issues"]]


@pytest.mark.parametrize("name", ["gumbel-lstm", "gumbel-convolutional", "gumbel-lexical"])
def test_discriminator_returns_stored_probabilities(name):
    [output] = read_expected(name)["outputs"]
    probabilities = taiyaku.load(FIXTURES / name, "cpu").discriminator.judge(output["sources"], output["judged"])
    assert probabilities == pytest.approx(output["human_probabilities"], abs=1e-4)


@pytest.mark.parametrize("name", RUN_NAMES)
def test_checkpoint_resumes_to_stored_weights(name, fixture_copy):
    initial_state = read_checkpoint(fixture_copy / name)
    taiyaku.train(**read_expected(name)["resume_arguments"], out=name, device="cpu")
    state = read_checkpoint(fixture_copy / name)
    expected_weights = load_file(FIXTURES / "expected" / f"{name}.resumed.safetensors")
    # Processors round differently, so the error is measured against the size of the ten updates.
    error = torch.cat(
        [(state[migrate_tensor_name(key)] - expected).flatten() for key, expected in expected_weights.items()]
    )
    update = torch.cat([(initial_state[key] - expected).flatten() for key, expected in expected_weights.items()])
    assert error.norm() < 0.01 * update.norm()


def test_load_does_not_modify_model_directory(fixture_copy):
    files = read_files(fixture_copy / "default")
    taiyaku.load("default", "cpu").translate(["We proposed a new method."])
    assert read_files(fixture_copy / "default") == files


@pytest.mark.parametrize("has_corpus", [False, True])
def test_experiment_report_is_rebuilt_without_training(has_corpus, fixture_copy):
    expected = read_expected("experiment")
    if has_corpus:
        run_experiment("gumbel", **expected["arguments"], out="experiment", device="cpu")
    else:
        report_experiment("gumbel", "experiment")
    systems = json.loads(Path("experiment/results.json").read_bytes())["comparisons"][0]["systems"]
    assert {name: system["scores"]["bleu"]["mean"] for name, system in systems.items()} == expected["bleu"]
    assert not list(Path("experiment").rglob("*.safetensors"))


def test_bidirectional_lstm_translates_and_checks():
    model = taiyaku.load(FIXTURES / "bidirectional-lstm", "cpu")
    assert model.translate(["a b c", "h", "g d"]) == ["A B C", "H", "G D"]
    assert [verdict.flagged for verdict in model.check(["a b c"] * 2, ["A B C", "A C"])] == [False, True]


def test_bidirectional_lstm_resumes_with_recipe_file(tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('tasks.reverse = 1.0\nmodel.dropout = 0.0\noptimizer.lr = 0.03\ndata.tokenizer = "words"\n')
    arguments = make_train_arguments(tmp_path, 1600, model__encoder="bidirectional", model__shared_layers=True)
    output_directory = shutil.copytree(FIXTURES / "bidirectional-lstm", tmp_path / "run")
    stored_log = read_log(output_directory)
    taiyaku.train(recipe, **arguments, out=output_directory, max_steps=310)
    log = read_log(output_directory)
    assert log[: len(stored_log)] == stored_log
    assert (stored_log[-1]["step"], log[-1]["step"]) == (300, 310)
    assert log[-1]["loss"] < 0.5
