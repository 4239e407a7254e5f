"""A model directory round-trips, and a damaged or foreign file in it is rejected by name."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from model_support import CPU
from safetensors.torch import load_file, save_file
from support import STORED_MODEL_DIRECTORY, assert_tensors_equal

from taiyaku.artifacts.loading import load_model
from taiyaku.artifacts.storage import (
    FORMAT_VERSION,
    load_assets,
    load_tensors,
    save_assets,
    save_tensors,
    save_weights,
    wrap_load_errors,
)
from taiyaku.utils.errors import UserError

TENSOR_FILENAMES = ["lexicon.safetensors", "model.safetensors"]


@pytest.fixture(scope="module")
def stored_model():
    return load_model(STORED_MODEL_DIRECTORY, CPU)


@pytest.fixture
def model_directory(stored_model, tmp_path):
    artifacts, model = stored_model
    return save_model(tmp_path / "model", artifacts, model)


@pytest.fixture
def format_1_directory(tmp_path):
    return shutil.copytree(STORED_MODEL_DIRECTORY, tmp_path / "format-1")


def save_model(directory, artifacts, model):
    save_assets(directory, artifacts)
    save_weights(directory, artifacts, model.state_dict())
    return directory


def swap_tokenizers(directory):
    first_path, second_path = sorted(directory.glob("tokenizer.*"))
    first_content = first_path.read_bytes()
    first_path.write_bytes(second_path.read_bytes())
    second_path.write_bytes(first_content)


def assert_loads_as(directory, expected_artifacts, expected_model):
    artifacts, model = load_model(directory, CPU)
    assert artifacts.config == expected_artifacts.config
    assert artifacts.calibrations == expected_artifacts.calibrations
    assert_tensors_equal(vars(artifacts.lexicon), vars(expected_artifacts.lexicon))
    assert_tensors_equal(model.state_dict(), expected_model.state_dict())


def test_saved_model_round_trips(model_directory, stored_model):
    assert_loads_as(model_directory, *stored_model)
    assert json.loads((model_directory / "model.json").read_bytes())["format"] == FORMAT_VERSION
    assert {load_tensors(model_directory / name).format_version for name in TENSOR_FILENAMES} == {FORMAT_VERSION}


@pytest.mark.parametrize("filename", ["model.json", *TENSOR_FILENAMES])
def test_directory_may_mix_formats(filename, model_directory, stored_model):
    shutil.copy(STORED_MODEL_DIRECTORY / filename, model_directory)
    assert_loads_as(model_directory, *stored_model)


def test_lexicon_is_optional(stored_model, tmp_path):
    artifacts, model = stored_model
    save_model(tmp_path, replace(artifacts, lexicon=None), model)
    assert load_model(tmp_path, CPU)[0].lexicon is None


def test_load_uses_no_pickle_and_preserves_random_state(model_directory, stored_model, monkeypatch):
    for name in ("torch.load", "pickle.load", "pickle.loads"):
        monkeypatch.setattr(name, None)
    random_state = torch.get_rng_state()
    assert_loads_as(model_directory, *stored_model)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("filename", ["model.json", "tokenizer.ja.model", *TENSOR_FILENAMES])
@pytest.mark.parametrize("directory_fixture", ["model_directory", "format_1_directory"])
def test_truncated_or_missing_file_is_named(filename, directory_fixture, request):
    path = request.getfixturevalue(directory_fixture) / filename
    for size in (301, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(UserError, match=f"{filename}: it is truncated or damaged"):
            load_model(path.parent, CPU)
    path.unlink()
    with pytest.raises(UserError, match=f"{filename} is missing"):
        load_model(path.parent, CPU)


@pytest.mark.parametrize("content", ["[]", "{}", '{"format": "x"}', '{"format": 1}', '{"format": 2}'])
def test_invalid_metadata_is_named(content, tmp_path):
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(UserError, match=r"model\.json: it is truncated or damaged"):
        load_assets(tmp_path)


@pytest.mark.parametrize("key", ["length_ratio", "negative_repeat_count", "source.feature_mean"])
def test_unknown_calibration_key_is_rejected(key, model_directory):
    path = model_directory / "model.json"
    path.write_text(path.read_text().replace(f'"{key}"', '"renamed"'))
    with pytest.raises(UserError, match=r"model\.json.*renamed"):
        load_assets(model_directory)


def test_newer_format_is_rejected(model_directory):
    save_tensors(model_directory / "model.safetensors", {}, {"format_version": "98"})
    with pytest.raises(UserError, match=r"model\.safetensors has format version 98"):
        load_model(model_directory, CPU)
    (model_directory / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match=r"model\.json has format version 99"):
        load_model(model_directory, CPU)


def test_programming_error_is_not_reported_as_damaged_file(tmp_path):
    with pytest.raises(RuntimeError), wrap_load_errors(tmp_path):
        raise RuntimeError


def test_swapped_tokenizers_fail_checksum(model_directory):
    swap_tokenizers(model_directory)
    with pytest.raises(UserError, match=r"tokenizer\.en\.model.*checksum"):
        load_model(model_directory, CPU)


@pytest.mark.parametrize("filename", TENSOR_FILENAMES)
def test_tensors_from_another_model_are_rejected(filename, model_directory, stored_model, tmp_path):
    artifacts, model = stored_model
    other_tokenizers = {"en": artifacts.tokenizers["ja"], "ja": artifacts.tokenizers["en"]}
    other_directory = save_model(tmp_path / "other", replace(artifacts, tokenizers=other_tokenizers), model)
    shutil.copy(other_directory / filename, model_directory)
    with pytest.raises(UserError, match=f"{filename}.*other tokenizers"):
        load_model(model_directory, CPU)


@pytest.mark.parametrize("filename", TENSOR_FILENAMES)
def test_flipped_bit_fails_checksum(filename, model_directory):
    content = bytearray((model_directory / filename).read_bytes())
    content[-4] ^= 1
    (model_directory / filename).write_bytes(content)
    with pytest.raises(UserError, match=f"{filename}.*checksum"):
        load_model(model_directory, CPU)


def test_swapped_tokenizers_are_rejected_without_checksums(format_1_directory):
    swap_tokenizers(format_1_directory)
    with pytest.raises(UserError, match=r"tokenizer\.en\.model and .* are swapped"):
        load_model(format_1_directory, CPU)


@pytest.mark.parametrize(
    ("corrupt_weight", "message"),
    [
        (torch.zeros_like, "is all zeros"),
        (lambda weight: weight * torch.nan, "is not finite"),
        (lambda weight: weight[:7], r"has shape \(7, 32\), expected"),
        (lambda weight: None, "is missing"),
    ],
)
def test_invalid_weight_is_rejected_without_checksums(corrupt_weight, message, format_1_directory):
    path = format_1_directory / "model.safetensors"
    weights = load_file(path)
    weights["embeddings.ja.weight"] = corrupt_weight(weights["embeddings.ja.weight"])
    save_file({name: weight for name, weight in weights.items() if weight is not None}, path)
    with pytest.raises(UserError, match=rf"model\.safetensors: tensor 'embeddings\.ja\.weight' {message}"):
        load_model(format_1_directory, CPU)


def test_lexicon_of_another_size_is_rejected_without_checksums(format_1_directory):
    path = format_1_directory / "lexicon.safetensors"
    save_file({name: table[:-5].clone() for name, table in load_file(path).items()}, path)
    with pytest.raises(UserError, match=r"lexicon\.safetensors.*does not match"):
        load_model(format_1_directory, CPU)
