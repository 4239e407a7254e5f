"""Identifies a run by the user's choices, so that a directory resumes only the run that it holds."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from taiyaku.artifacts.migrations import convert_run_fingerprint_to_format_1
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import FORMAT_VERSION, check_format_version, wrap_load_errors
from taiyaku.config.schema import Config, FlatConfig
from taiyaku.interop.loading import get_weight_paths
from taiyaku.training.config_resolution import get_inherited_settings, resolve_user_settings
from taiyaku.training.options import TrainingOptions
from taiyaku.training.run_directory import RunDirectory
from taiyaku.utils.atomic_write import write_text_atomic
from taiyaku.utils.errors import UserError
from taiyaku.utils.fingerprint import find_differences, format_differences


class StoredFingerprint(BaseModel):
    """The schema of run.json."""

    format: int
    run: dict[str, Any]


@dataclass(frozen=True)
class RunFingerprint:
    """`fields` is stored in run.json. It names the built-in recipe but omits its values, which a release may change."""

    fields: dict[str, Any]
    inherited_settings: FlatConfig  # format 1 recorded those that replace a value of the recipe


def compute_run_fingerprint(
    options: TrainingOptions, pretrained: ModelArtifacts | None, base_config: Config
) -> RunFingerprint:
    files_by_role = options.data_sources.get_files_by_role()
    files_by_role["from"] = get_weight_paths(options.pretrained_directory) if options.pretrained_directory else []
    reader_options = options.data_sources.reader_options
    fields = {
        "recipe": options.config_layers.builtin_recipe_name,
        "user_settings": resolve_user_settings(options.config_layers, pretrained, base_config),
        "seed": options.seed,
        "data": {role: [_hash_file(path) for path in paths] for role, paths in files_by_role.items()},
        "source": reader_options.source,
        "target": reader_options.target,
        "encoding": reader_options.encoding,
        "columns": reader_options.columns,
    }
    return RunFingerprint(fields, get_inherited_settings(options.config_layers, pretrained))


def save_run_fingerprint(run_directory: RunDirectory, fingerprint: RunFingerprint) -> None:
    content = json.dumps({"format": FORMAT_VERSION, "run": fingerprint.fields}, indent=1)
    write_text_atomic(run_directory.fingerprint_path, content)


def check_run_fingerprint(run_directory: RunDirectory, fingerprint: RunFingerprint) -> None:
    """Raise `UserError` if `run_directory` holds a different run."""
    path = run_directory.fingerprint_path
    if not path.exists():
        return
    with wrap_load_errors(path):
        stored = StoredFingerprint.model_validate_json(path.read_bytes())
    check_format_version(path, stored.format)
    requested_fields = fingerprint.fields
    if stored.format == 1:
        requested_fields = convert_run_fingerprint_to_format_1(requested_fields, fingerprint.inherited_settings)
    # Only the stored fields are compared, so that a later release can add fields.
    differences = find_differences(stored.run, {name: requested_fields.get(name) for name in stored.run})
    if differences:
        raise UserError(
            f"Cannot resume {run_directory.path}: it holds a run that differs in {format_differences(differences)}. "
            "Restore the stored values, or use another --out."
        )


def _hash_file(path: Path) -> str:
    if not path.is_file():  # a pipe could be read only once
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
