"""Imports a user's objective class. The name must come from the user's command, never from a stored file."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from taiyaku.config.loader import build_config
from taiyaku.config.schema import OBJECTIVE_KEY
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.training.objectives.base import Objective, ObjectiveFactory
from taiyaku.utils.errors import UserError

REQUIRED_METHODS = ("get_parameter_groups", "compute_losses")


def import_objective(reference: str) -> ObjectiveFactory:
    """`reference` is MODULE:CLASS or FILE.py:CLASS. An error within the user's code keeps its traceback."""
    build_config({OBJECTIVE_KEY: reference})  # validates the syntax
    location, _, class_name = reference.rpartition(":")
    module = _import_file(Path(location)) if location.endswith(".py") else _import_named_module(location)
    objective_class = getattr(module, class_name, None)
    if not isinstance(objective_class, type):
        raise UserError(f"training.objective: {location} has no class {class_name!r}.")
    missing_methods = [name for name in REQUIRED_METHODS if not hasattr(objective_class, name)]
    if missing_methods:
        raise UserError(f"training.objective: {class_name} must define {' and '.join(missing_methods)}.")
    return objective_class


def check_parameter_groups(objective: Objective, model: Seq2SeqModel) -> None:
    """The groups' parameters are what the trainer saves, so they must be exactly the model's trainable ones."""
    names = [name for group in objective.get_parameter_groups().values() for name in group.parameters]
    expected_names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    if sorted(names) != sorted(expected_names):
        raise UserError(
            f"training.objective: the parameter groups of {type(objective).__name__} must hold each trainable "
            f"parameter of the model once. Missing: {sorted({*expected_names} - {*names})[:3]}; "
            f"not in the model: {sorted({*names} - {*expected_names})[:3]}."
        )


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"training.objective: there is no file {path}.")
    spec = spec_from_file_location(f"taiyaku_objective_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)  # dataclasses look their module up
    spec.loader.exec_module(module)
    return module


def _import_named_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # an import within the user's module has failed
            raise
        raise UserError(
            f"training.objective: there is no module {name!r} on the Python path. "
            f"For a file beside the recipe, write {name}.py:CLASS."
        ) from error
