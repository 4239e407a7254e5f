"""The schema and storage of result.json, which holds all that the report needs from one run."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from taiyaku.artifacts.migrations import UNVERSIONED_FORMAT, migrate_experiment_result
from taiyaku.config.loader import dump_config
from taiyaku.config.schema import Config, FlatConfig
from taiyaku.experiment.data import LinesByLanguage
from taiyaku.experiment.recipe_snapshot import RecipeSnapshot
from taiyaku.metrics.detection import DetectionScores
from taiyaku.report.experiment import AttentionExample, Curves, Explanation
from taiyaku.utils.atomic_write import write_text_atomic
from taiyaku.utils.errors import UserError
from taiyaku.utils.fingerprint import find_differences, format_differences

RESULT_FILENAME = "result.json"
RESULT_FORMAT_VERSION = 2


class RunSetup(BaseModel):
    """All that the runs of one row have in common. Nothing in it depends on the machine."""

    source: str
    target: str
    max_steps: int | None
    data: str  # ExperimentData.digest
    recipe: str | None  # the built-in recipe that the row uses or extends
    user_settings: FlatConfig | None  # from a recipe file, --set and the row; None if they were not recorded
    config: FlatConfig  # every setting, before `autosize` adapts it to the corpus and the device
    snapshot: RecipeSnapshot


class EvaluationTexts(BaseModel):
    dev: LinesByLanguage
    test: LinesByLanguage


class ModelOutputs(BaseModel):
    """The translations of the dev and test sets in one direction."""

    source: str
    target: str
    dev: list[str]
    test: list[str]


class RunResult(BaseModel):
    """The field names of this class and of its parts are the stored keys."""

    format: int = RESULT_FORMAT_VERSION
    setup: RunSetup
    seed: int
    trained_config: FlatConfig | None  # every setting of the saved model; None if it was not recorded
    texts: EvaluationTexts
    outputs: list[ModelOutputs]
    curves: Curves
    attention: list[AttentionExample]
    detection: dict[str, DetectionScores]
    explanations: list[Explanation]


class _FormatHeader(BaseModel):
    format: int = UNVERSIONED_FORMAT


def get_run_directory(system_directory: Path, seed: int) -> Path:
    return system_directory / f"seed-{seed}"


def save_result(run_directory: Path, result: RunResult) -> None:
    write_text_atomic(run_directory / RESULT_FILENAME, json.dumps(result.model_dump(), ensure_ascii=False))


def load_finished_results(system_directory: Path) -> dict[Path, RunResult]:
    """Return a row's results by run directory, in ascending order of seed."""
    results = {path.parent: _load_result(path) for path in system_directory.glob(f"seed-*/{RESULT_FILENAME}")}
    return dict(sorted(results.items(), key=lambda item: item[1].seed))


def _load_result(path: Path) -> RunResult:
    try:
        content = json.loads(path.read_bytes())
        version = _FormatHeader.model_validate(content).format
        if version > RESULT_FORMAT_VERSION:
            raise UserError(f"{path} has format {version}, newer than {RESULT_FORMAT_VERSION}. Upgrade taiyaku.")
        if version == UNVERSIONED_FORMAT:
            content = migrate_experiment_result(content)
        return RunResult.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:  # invalid JSON, or JSON that does not match the schema
        cause = f"{type(error).__name__}: {str(error).splitlines()[0]}"
        raise UserError(
            f"Failed to load {path} ({cause}). Delete it and rerun the experiment to recreate it."
        ) from error


def check_setup(run_directory: Path, stored: RunSetup, requested: RunSetup) -> None:
    """Raise `UserError` if the finished run in `run_directory` is not a run of the requested setup."""
    stored_fields = _get_compared_fields(stored)
    requested_fields = _get_compared_fields(requested)
    differences = find_differences(stored_fields, requested_fields)
    # `autosize` fills the keys that are unset, so setting a key to its default value changes the run.
    if not differences and requested.config["autosize"] and stored.user_settings is not None:
        differences = find_differences(stored.user_settings, requested.user_settings or {})
    if differences:
        raise UserError(
            f"{run_directory} holds a run that differs in {format_differences(differences)}. "
            "Restore the stored values, use another --out, or delete that directory."
        )


def _get_compared_fields(setup: RunSetup) -> dict[str, Any]:
    # A setting that is newer than the stored run counts as its default.
    config = dump_config(Config()) | setup.config
    return config | {"source": setup.source, "target": setup.target, "max_steps": setup.max_steps, "data": setup.data}
