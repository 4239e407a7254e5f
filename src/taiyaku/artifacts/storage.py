"""Reads and writes the files of a model directory: JSON, safetensors and tokenizers, and never a pickle.

Each file carries its own format version, because a resumed run holds files of different releases.
Reading a model imports no torch.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from taiyaku.artifacts.checksums import TensorFileChecksums, compute_tensor_checksum, compute_tokenizer_checksums
from taiyaku.artifacts.migrations import (
    UNVERSIONED_FORMAT,
    migrate_lexicon_tensors,
    migrate_model_metadata,
    migrate_weights,
)
from taiyaku.artifacts.model import Calibration, ModelArtifacts, Origin
from taiyaku.config.schema import Config
from taiyaku.models.lexicon import Lexicon
from taiyaku.text.languages import LanguagePair, check_language_order
from taiyaku.tokenizers.base import Prompt, Tokenizer
from taiyaku.tokenizers.registry import get_tokenizer_extension, load_tokenizer
from taiyaku.utils.atomic_write import atomic_write, write_bytes_atomic, write_text_atomic
from taiyaku.utils.errors import UserError, convert_validation_error

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
METADATA_FILENAME = "model.json"
WEIGHTS_FILENAME = "model.safetensors"
LEXICON_FILENAME = "lexicon.safetensors"
SCRIPT_SAMPLE_SIZE = 200  # tokens whose script identifies a tokenizer that has no checksum


class FormatHeader(BaseModel):
    """The one key of a JSON file that every format has."""

    format: int


class StoredCalibration(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str
    target: str
    calibration: Calibration


class ModelMetadata(BaseModel):
    """The schema of model.json."""

    model_config = ConfigDict(extra="forbid")

    format: int
    source: str
    target: str
    config: Config
    has_lexicon: bool
    tokenizer_checksums: dict[str, str]  # empty if the release that wrote the model computed none
    calibrations: list[StoredCalibration]
    prompt: Prompt | None = None
    origin: Origin | None = None


class TensorFile[Array](NamedTuple):
    tensors: dict[str, Array]
    metadata: dict[str, str]
    format_version: int


def make_load_error(path: Path, cause: str) -> UserError:
    return UserError(f"Failed to load {path}: {cause}. Restore the file from a copy.")


@contextmanager
def wrap_load_errors(path: Path) -> Iterator[None]:
    """Convert the errors of parsing `path` to a `UserError` that names the file. Wrap nothing but the parsing."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{path} is missing, so {path.parent} is not a complete model directory.") from error
    except ValidationError as error:
        cause = str(convert_validation_error(error)).removesuffix(".")
        raise make_load_error(path, f"it is truncated or damaged ({cause})") from error
    except KeyError as error:
        raise make_load_error(path, f"it has no key {error}") from error
    except (SafetensorError, ValueError) as error:
        raise make_load_error(path, f"it is truncated or damaged ({error})") from error


def check_format_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}. Upgrade taiyaku."
        )


def save_tensors(path: Path, tensors: Mapping[str, "Tensor"], metadata: Mapping[str, str] | None = None) -> None:
    """Write a safetensors file atomically, and add the format version to its metadata."""
    import safetensors.torch

    # Not the key "format", which safetensors files conventionally use for the framework's name.
    versioned_metadata = {"format_version": str(FORMAT_VERSION), **(metadata or {})}
    with atomic_write(path) as temporary_path:
        try:
            safetensors.torch.save_file(dict(tensors), temporary_path, versioned_metadata)
        except SafetensorError as error:
            raise UserError(f"Cannot write {path}: {error}. The previously saved files are intact.") from error


def load_tensors(path: Path) -> TensorFile["Tensor"]:
    """Read a safetensors file as stored. The caller migrates it if `format_version` is 1."""
    return _read_tensor_file(path, "pt")


def convert_to_arrays(tensors: Mapping[str, "Tensor"]) -> dict[str, np.ndarray]:
    """An array shares its memory with a tensor that is on the CPU."""
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def check_tensor_shapes(
    path: Path, tensors: Mapping[str, "np.ndarray | Tensor"], expected_shapes: Mapping[str, Sequence[int]]
) -> None:
    """Raise `UserError` unless the `tensors` read from `path` have exactly the expected names and shapes."""
    for name, expected_shape in expected_shapes.items():
        if name not in tensors:
            raise make_load_error(path, f"tensor {name!r} is missing")
        shape = tuple(tensors[name].shape)
        if shape != tuple(expected_shape):
            raise make_load_error(path, f"tensor {name!r} has shape {shape}, expected {tuple(expected_shape)}")
    for name in tensors:
        if name not in expected_shapes:
            raise make_load_error(path, f"tensor {name!r} does not belong to this model")


def _read_tensor_file(path: Path, framework: Literal["pt", "numpy"]) -> TensorFile[Any]:
    with wrap_load_errors(path), safe_open(path, framework) as file:
        metadata = file.metadata() or {}
        format_version = int(metadata.get("format_version", UNVERSIONED_FORMAT))
        check_format_version(path, format_version)
        names = file.keys()
        if framework == "numpy" and any(file.get_slice(name).get_dtype() == "BF16" for name in names):
            raise make_load_error(path, "it has bfloat16 tensors, but a model is stored in float32")
        return TensorFile({name: file.get_tensor(name) for name in names}, metadata, format_version)


def save_metadata(directory: Path, artifacts: ModelArtifacts) -> None:
    metadata = ModelMetadata(
        format=FORMAT_VERSION,
        source=artifacts.language_pair.source,
        target=artifacts.language_pair.target,
        config=artifacts.config,
        has_lexicon=artifacts.lexicon is not None,
        tokenizer_checksums=compute_tokenizer_checksums(artifacts.tokenizers),
        calibrations=[
            StoredCalibration(source=pair.source, target=pair.target, calibration=calibration)
            for pair, calibration in artifacts.calibrations.items()
        ],
        prompt=artifacts.prompts.get(artifacts.language_pair),
        origin=artifacts.origin,
    )
    write_text_atomic(directory / METADATA_FILENAME, metadata.model_dump_json(indent=1))


def save_assets(directory: Path, artifacts: ModelArtifacts) -> None:
    """Write every file of the model except its weights."""
    import torch

    for language, tokenizer in artifacts.tokenizers.items():
        write_bytes_atomic(_get_tokenizer_path(directory, language, tokenizer.file_extension), tokenizer.to_bytes())
    lexicon = artifacts.lexicon
    if lexicon is not None:
        tables = {}
        for language in artifacts.language_pair:
            tables[f"candidate_ids.{language}"] = torch.from_numpy(lexicon.candidate_ids[language])
            tables[f"probabilities.{language}"] = torch.from_numpy(lexicon.probabilities[language])
            tables[f"ids_by_frequency.{language}"] = torch.from_numpy(lexicon.ids_by_frequency[language])
        _save_with_checksums(directory / LEXICON_FILENAME, tables, artifacts.tokenizers)
    save_metadata(directory, artifacts)


def load_assets(directory: Path) -> ModelArtifacts:
    """Read and validate every file of the model except its weights."""
    metadata = _load_metadata(directory / METADATA_FILENAME)
    language_pair = LanguagePair(metadata.source, metadata.target)
    tokenizers = _load_tokenizers(directory, language_pair, metadata)
    lexicon = _load_lexicon(directory / LEXICON_FILENAME, language_pair, tokenizers) if metadata.has_lexicon else None
    calibrations = {LanguagePair(entry.source, entry.target): entry.calibration for entry in metadata.calibrations}
    prompts = {language_pair: metadata.prompt} if metadata.prompt else {}
    return ModelArtifacts(metadata.config, language_pair, tokenizers, lexicon, calibrations, prompts, metadata.origin)


def save_weights(directory: Path, artifacts: ModelArtifacts, weights: Mapping[str, "Tensor"]) -> None:
    _save_with_checksums(directory / WEIGHTS_FILENAME, weights, artifacts.tokenizers)


def load_weights(directory: Path, artifacts: ModelArtifacts) -> dict[str, np.ndarray]:
    path = directory / WEIGHTS_FILENAME
    file = _load_with_checksums(path, artifacts.tokenizers)
    for name, weight in file.tensors.items():
        if weight.ndim == 2 and not weight.any():
            raise make_load_error(path, f"tensor {name!r} is all zeros")
    return migrate_weights(file.tensors) if file.format_version == 1 else file.tensors


def _save_with_checksums(path: Path, tensors: Mapping[str, "Tensor"], tokenizers: Mapping[str, Tokenizer]) -> None:
    checksums = TensorFileChecksums(
        tensors=compute_tensor_checksum(convert_to_arrays(tensors)), tokenizers=compute_tokenizer_checksums(tokenizers)
    )
    save_tensors(path, tensors, {"checksums": checksums.model_dump_json()})


def _load_with_checksums(path: Path, tokenizers: Mapping[str, Tokenizer]) -> TensorFile[np.ndarray]:
    file = _read_tensor_file(path, "numpy")
    if "checksums" in file.metadata:
        with wrap_load_errors(path):
            checksums = TensorFileChecksums.model_validate_json(file.metadata["checksums"])
        if checksums.tensors != compute_tensor_checksum(file.tensors):
            raise make_load_error(path, "its tensors do not match their checksum")
        if checksums.tokenizers and checksums.tokenizers != compute_tokenizer_checksums(tokenizers):
            raise make_load_error(path, "it belongs to a model with other tokenizers")
    for name, tensor in file.tensors.items():
        if not np.isfinite(tensor).all():
            raise make_load_error(path, f"tensor {name!r} is not finite")
    return file


def _load_metadata(path: Path) -> ModelMetadata:
    with wrap_load_errors(path):
        stored = json.loads(path.read_bytes())
        format_version = FormatHeader.model_validate(stored).format
        check_format_version(path, format_version)
        return ModelMetadata.model_validate(migrate_model_metadata(stored) if format_version == 1 else stored)


def _get_tokenizer_path(directory: Path, language: str, extension: str) -> Path:
    return directory / f"tokenizer.{language}.{extension}"


def _load_tokenizers(directory: Path, language_pair: LanguagePair, metadata: ModelMetadata) -> dict[str, Tokenizer]:
    extension = get_tokenizer_extension(metadata.config.data)
    paths = {language: _get_tokenizer_path(directory, language, extension) for language in language_pair}
    tokenizers = {}
    for language, path in paths.items():
        with wrap_load_errors(path):
            try:
                tokenizers[language] = load_tokenizer(path.read_bytes(), language, metadata.config.data)
            except RuntimeError as error:  # how SentencePiece reports a file that it cannot parse
                raise make_load_error(path, "it is truncated or damaged") from error

    if not metadata.tokenizer_checksums:
        _check_tokenizer_scripts(paths, language_pair, tokenizers)
        return tokenizers
    for language, checksum in compute_tokenizer_checksums(tokenizers).items():
        if metadata.tokenizer_checksums.get(language) != checksum:
            raise make_load_error(paths[language], f"it does not match the checksum in {METADATA_FILENAME}")
    return tokenizers


def _check_tokenizer_scripts(
    paths: Mapping[str, Path], language_pair: LanguagePair, tokenizers: Mapping[str, Tokenizer]
) -> None:
    """Detect swapped tokenizer files by the scripts of their last tokens."""
    source_tokens, target_tokens = (
        tokenizer.ids_to_tokens(list(range(len(tokenizer))[-SCRIPT_SAMPLE_SIZE:])) for tokenizer in tokenizers.values()
    )
    try:
        check_language_order(zip(source_tokens, target_tokens, strict=False), *language_pair)
    except UserError:
        source_path, target_path = paths.values()
        raise UserError(f"{source_path} and {target_path} are swapped. Exchange their names.") from None


def _load_lexicon(path: Path, language_pair: LanguagePair, tokenizers: Mapping[str, Tokenizer]) -> Lexicon:
    file = _load_with_checksums(path, tokenizers)
    with wrap_load_errors(path):
        tables = migrate_lexicon_tensors(file.tensors) if file.format_version == 1 else file.tensors
        lexicon = Lexicon(
            candidate_ids={language: tables[f"candidate_ids.{language}"] for language in language_pair},
            probabilities={language: tables[f"probabilities.{language}"] for language in language_pair},
            ids_by_frequency={language: tables[f"ids_by_frequency.{language}"] for language in language_pair},
        )
    for language, other_language in (language_pair, language_pair.reversed()):
        vocab_size = len(tokenizers[language])
        candidate_ids = lexicon.candidate_ids[language]
        row_counts = {len(candidate_ids), len(lexicon.probabilities[language]), len(lexicon.ids_by_frequency[language])}
        if row_counts != {vocab_size} or candidate_ids.max() >= len(tokenizers[other_language]):
            raise make_load_error(
                path,
                f"it does not match the {vocab_size:,} tokens of the {language} tokenizer, "
                "so one of the two belongs to another model",
            )
    return lexicon
