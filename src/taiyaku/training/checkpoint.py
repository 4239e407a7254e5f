"""What a run stores in order to resume: the trainer's state with its tensors, and the encoded training data."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from taiyaku.artifacts.migrations import migrate_checkpoint_metadata, migrate_checkpoint_tensors, migrate_training_data
from taiyaku.artifacts.storage import load_tensors, save_tensors, wrap_load_errors
from taiyaku.calibration.dev_set import SelectionMetric
from taiyaku.data.sequences import EncodedCorpus, PackedSequences
from taiyaku.text.languages import LanguagePair, TextPair


class TrainerState(BaseModel):
    """With the tensors, this determines the next step: all randomness derives from the seed and the step.

    This is a stored schema, so renaming a field needs a migration.
    """

    model_config = ConfigDict(extra="forbid")

    epoch: int  # monolingual epochs are negative, and count up to -1
    batch_index: int = 0  # of the next batch in this epoch
    step: int = 0
    seconds: float = 0
    target_tokens: int = 0
    skipped: int = 0  # steps with a non-finite loss or gradient
    time_budget_fraction: float = 0
    lr_scale: float = 1
    last_perplexity: float | None = None
    best_metric: float | None = None  # lower is better: the perplexity, or the negated selection metric
    best_perplexity: float | None = None  # breaks ties in `best_metric`
    best_step: int | None = None
    metric_name: SelectionMetric = "bleu"
    validations_without_improvement: int = 0
    validated_step: int = -1
    calibrated_step: int = -1
    log_bytes: int = 0


class Checkpoint(NamedTuple):
    tensors: dict[str, Tensor]
    state: TrainerState


@dataclass(frozen=True)
class TrainingData:
    parallel: EncodedCorpus
    mono: EncodedCorpus
    dev_pairs: list[TextPair]


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    # Unlike `model_dump_json`, `json.dumps` preserves an infinite perplexity.
    save_tensors(path, checkpoint.tensors, {"trainer_state": json.dumps(checkpoint.state.model_dump())})


def load_checkpoint(path: Path) -> Checkpoint:
    tensors, metadata, format_version = load_tensors(path)
    with wrap_load_errors(path):
        if format_version == 1:
            tensors = migrate_checkpoint_tensors(tensors)
            metadata = migrate_checkpoint_metadata(metadata)
        return Checkpoint(tensors, TrainerState.model_validate(json.loads(metadata["trainer_state"])))


def save_training_data(path: Path, data: TrainingData) -> None:
    tensors = {}
    for kind, corpus in {"parallel": data.parallel, "mono": data.mono}.items():
        for language, sequences in corpus.items():
            tensors[f"{kind}.{language}.ids"] = torch.from_numpy(sequences.ids)
            tensors[f"{kind}.{language}.lengths"] = torch.from_numpy(sequences.lengths)
    save_tensors(path, tensors, {"dev": json.dumps(data.dev_pairs)})


def load_training_data(path: Path, language_pair: LanguagePair) -> TrainingData:
    tensors, metadata, format_version = load_tensors(path)

    def get_sequences(prefix: str) -> PackedSequences:
        return PackedSequences(tensors[f"{prefix}.ids"].numpy(), tensors[f"{prefix}.lengths"].numpy())

    with wrap_load_errors(path):
        if format_version == 1:
            tensors = migrate_training_data(tensors)
        mono_languages = [language for language in language_pair if f"mono.{language}.ids" in tensors]
        return TrainingData(
            parallel={language: get_sequences(f"parallel.{language}") for language in language_pair},
            mono={language: get_sequences(f"mono.{language}") for language in mono_languages},
            dev_pairs=[(source, target) for source, target in json.loads(metadata["dev"])],
        )
