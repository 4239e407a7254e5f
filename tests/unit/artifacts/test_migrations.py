import json

import pytest
import torch
from model_support import CPU
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY

from taiyaku.artifacts.loading import load_model
from taiyaku.artifacts.migrations import (
    migrate_checkpoint_metadata,
    migrate_checkpoint_tensors,
    migrate_tensor_name,
    migrate_training_data,
)
from taiyaku.artifacts.storage import load_assets, load_tensors

MODEL_NAMES = sorted(path.parent.name for path in FORMAT_1_DIRECTORY.glob("*/model.json"))
SELF_ATTENTION = ["own.inward", "own.outward", "feed_forward.inward", "feed_forward.outward"]
CROSS_ATTENTION = ["across.inward", "across.outward", "across.source"]
# The hidden matrices of one encoder and one decoder, in format 1's registration order.
TRANSFORMER_MATRICES = (
    [f"layers.{index}.{name}.weight" for index in range(11) for name in SELF_ATTENTION],
    [f"layers.0.{name}.weight" for name in SELF_ATTENTION + CROSS_ATTENTION],
)
LSTM_MATRICES = (
    [f"stacks.{index}.{name}" for index in ("0.0", "0.1", "1.0", "1.1") for name in ("recurrent", "input.weight")],
    ["layers.0.recurrent", "layers.0.input.weight", "keys.weight", "combine.weight"],
)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_checkpoint_has_weight_and_optimizer_state_for_each_parameter(name):
    artifacts, model = load_model(FORMAT_1_DIRECTORY / name, CPU)
    stored = load_tensors(FORMAT_1_DIRECTORY / name / "checkpoint" / "state.safetensors")
    optimizer_name = artifacts.config.optimizer.name
    muon_names = model.get_hidden_matrix_names() if optimizer_name == "muon" else []
    expected_shapes = {}
    for key, weight in model.state_dict().items():
        expected_shapes[key] = weight.shape
        if key in muon_names:
            expected_shapes[f"momentum.{key}"] = weight.shape
        elif optimizer_name != "sgd":
            expected_shapes |= {f"exp_avg.{key}": weight.shape, f"exp_avg_sq.{key}": weight.shape, f"step.{key}": ()}
    assert stored.format_version == 1
    assert {key: tensor.shape for key, tensor in migrate_checkpoint_tensors(stored.tensors).items()} == expected_shapes


@pytest.mark.parametrize(
    ("matrix_names", "encoder_languages", "decoder_languages"),
    [
        (TRANSFORMER_MATRICES, ["shared"], ["shared"]),
        (TRANSFORMER_MATRICES, ["en"], ["ja"]),
        (TRANSFORMER_MATRICES, ["en", "ja"], ["ja", "en"]),
        (TRANSFORMER_MATRICES, ["ja", "en"], ["en", "ja"]),
        (LSTM_MATRICES, ["ja", "en"], ["en", "ja"]),
        (LSTM_MATRICES, ["ja", "en"], ["ja", "en"]),
    ],
)
def test_muon_momentum_is_unstacked_in_registration_order(matrix_names, encoder_languages, decoder_languages):
    names = [f"encoders.{language}.{name}" for language in encoder_languages for name in matrix_names[0]]
    names += [f"decoders.{language}.{name}" for language in decoder_languages for name in matrix_names[1]]
    weights = {name: torch.randn(2, 4 if "combine" in name else 2) for name in names}
    tensors = dict(sorted(weights.items()))  # as safetensors returns them
    for shape in {weight.shape for weight in weights.values()}:
        group = [name for name in names if weights[name].shape == shape]
        tensors[f"muon.{group[0]}"] = torch.stack([-weights[name] for name in group])
    migrated = migrate_checkpoint_tensors(tensors)
    for name, weight in weights.items():
        assert torch.equal(migrated[f"momentum.{migrate_tensor_name(name)}"], -weight)


def test_language_code_is_not_renamed_as_module():
    assert (
        migrate_tensor_name("encoders.own.layers.0.own.norm.bias") == "encoders.own.layers.0.self_attention.norm.bias"
    )


def test_calibration_keeps_its_values():
    artifacts = load_assets(STORED_MODEL_DIRECTORY)
    stored_calibrations = json.loads((STORED_MODEL_DIRECTORY / "model.json").read_bytes())["tunings"]
    assert list(artifacts.calibrations) == [("en", "ja"), ("ja", "en")]
    for calibration, stored in zip(artifacts.calibrations.values(), stored_calibrations, strict=True):
        assert calibration.shortlist_size == stored["shortlist"]
        assert calibration.length_ratio == stored["reach"]
        assert calibration.rerank_weights["negative_repeat_count"] == stored["rerank"]["variety"]
        assert calibration.detector_weights["source.feature_std"] == stored["detector"]["source.spread"]
        assert calibration.detector_threshold == stored["threshold"]


def test_trainer_state_keys_are_renamed():
    stored = {"step": 7, "position": 3, "best": -40.0, "best_metric": "chrf"}
    state = json.loads(migrate_checkpoint_metadata({"progress": json.dumps(stored)})["trainer_state"])
    assert state == {"step": 7, "batch_index": 3, "best_metric": -40.0, "metric_name": "chrf"}


def test_training_data_keys_are_renamed():
    assert migrate_training_data({"corpus en ids": 1, "mono ja lengths": 2}) == {
        "parallel.en.ids": 1,
        "mono.ja.lengths": 2,
    }
