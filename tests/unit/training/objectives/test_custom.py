import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from model_support import make_small_batch, make_small_model
from support import STORED_MODEL_DIRECTORY, make_train_arguments
from training_support import copy_weights

import taiyaku
from taiyaku import UserError
from taiyaku.artifacts.storage import save_assets, save_weights
from taiyaku.training.config_resolution import ConfigLayers, read_config_layers, resolve_config
from taiyaku.training.distributed import DistributedContext
from taiyaku.training.objectives.cross_entropy import CrossEntropyObjective
from taiyaku.training.objectives.custom import import_objective
from taiyaku.training.step import TrainStep

MANUAL_PATH = Path(__file__).parents[4] / "docs" / "research.md"


@pytest.fixture
def recipe_path(tmp_path):
    """The manual's example files."""
    for name, content in re.findall(
        r"```\w+\n# (confidence\.\w+)\n(.*?)```", MANUAL_PATH.read_text("utf-8"), re.DOTALL
    ):
        (tmp_path / name).write_text(content, encoding="utf-8")
    return tmp_path / "confidence.toml"


def test_manual_example_changes_update(recipe_path):
    custom_objective = import_objective(read_config_layers(recipe_path, {}).objective_reference)
    weights = []
    for objective in (None, custom_objective):
        torch.manual_seed(0)
        config, model = make_small_model(recipe_path, optimizer__name="sgd")
        metrics = TrainStep(model, config, DistributedContext(), objective)([make_small_batch()], 1.0, 0)
        weights.append(copy_weights(model))
    assert metrics["entropy"] > 0
    assert any(not torch.allclose(weights[0][name], weight) for name, weight in weights[1].items())


def test_run_logs_custom_metric_and_resumes_from_moved_recipe(recipe_path, tmp_path):
    recipe_path.write_text(recipe_path.read_text().replace('"default"', '"attention"'))
    arguments = make_train_arguments(tmp_path, pair_count=40) | {"out": tmp_path / "run"}
    taiyaku.train(**arguments | {"recipe": recipe_path, "max_steps": 1})
    moved_directory = tmp_path / "moved"
    moved_directory.mkdir()
    for path in tmp_path.glob("confidence.*"):
        shutil.move(path, moved_directory)
    model = taiyaku.train(**arguments | {"recipe": moved_directory / recipe_path.name, "max_steps": 2})
    record = json.loads((arguments["out"] / "log.jsonl").read_text().splitlines()[-1])
    assert record["step"] == 2
    assert record["entropy"] > 0
    assert model.artifacts.config.training.objective == "confidence.py:ConfidencePenalty"


def test_stored_objective_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "marker.py").write_text("raise AssertionError('imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    model = taiyaku.load(STORED_MODEL_DIRECTORY, precision="float32")
    save_assets(tmp_path, model.artifacts)
    save_weights(tmp_path, model.artifacts, model.network.state_dict())
    metadata = json.loads(Path("model.json").read_text())
    for reference in ("marker.py:Objective", "marker:Objective"):
        metadata["config"]["training"]["objective"] = reference
        Path("model.json").write_text(json.dumps(metadata))
        loaded_model = taiyaku.load(tmp_path, precision="float32")
        assert loaded_model.translate(["We measured it."]) == model.translate(["We measured it."])
        assert resolve_config(read_config_layers("default", {}), loaded_model.artifacts).training.objective == ""
        assert ConfigLayers("default", {"training.objective": reference}, {}, {}).objective_reference == ""


def test_module_reference_is_imported():
    assert import_objective(f"{CrossEntropyObjective.__module__}:CrossEntropyObjective") is CrossEntropyObjective


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("losses.py", "FILE.py:CLASS"),
        (".losses:Objective", "FILE.py:CLASS"),
        (1, "training.objective"),
        ("missing.py:Objective", "no file missing.py"),
        ("missing.losses:Objective", "no module 'missing.losses'"),
        ("json:Missing", "no class 'Missing'"),
        ("json:JSONDecoder", "must define get_parameter_groups and compute_losses"),
    ],
)
def test_invalid_reference_raises_user_error(reference, message):
    with pytest.raises(UserError, match=message):
        import_objective(reference)


def test_parameter_outside_model_raises_user_error():
    class ExtraParameter(CrossEntropyObjective):
        def get_parameter_groups(self):
            groups = super().get_parameter_groups()
            groups["generator"].parameters["scale"] = torch.nn.Parameter(torch.ones(1))
            return groups

    config, model = make_small_model("default")
    with pytest.raises(UserError, match=r"not in the model: \['scale'\]"):
        TrainStep(model, config, DistributedContext(), ExtraParameter)
