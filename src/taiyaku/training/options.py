"""The inputs of a training run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import get_corpus_files, read_pairs
from taiyaku.formats.streams import read_lines
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.training.config_resolution import ConfigLayers


@dataclass(frozen=True)
class DataSources:
    """`train` and `dev` are files or prefixes of aligned files. `mono` maps a language to a text file."""

    train: list[str | Path]
    dev: str | Path | None
    mono: dict[str, Path]
    reader_options: ReaderOptions

    @property
    def language_pair(self) -> LanguagePair:
        return LanguagePair(self.reader_options.source, self.reader_options.target)

    def read_train_pairs(self) -> Iterator[TextPair]:
        for data in self.train:
            yield from read_pairs(data, self.reader_options)

    def read_dev_pairs(self) -> Iterator[TextPair]:
        if self.dev:
            yield from read_pairs(self.dev, self.reader_options)

    def read_mono_lines(self, language: str) -> Iterator[str]:
        """Yield the non-blank lines, or nothing if `language` has no monolingual text."""
        if language in self.mono:
            yield from filter(None, read_lines(self.mono[language], self.reader_options.encoding))

    def get_files_by_role(self) -> dict[str, list[Path]]:
        """The keys are stored in run.json."""
        files = {
            "train": [path for data in self.train for path in get_corpus_files(data, self.reader_options)],
            "dev": list(get_corpus_files(self.dev, self.reader_options)) if self.dev else [],
        }
        return files | {f"mono {language}": [path] for language, path in self.mono.items()}


@dataclass(frozen=True)
class TrainingOptions:
    data_sources: DataSources
    config_layers: ConfigLayers
    output_directory: Path
    pretrained_directory: Path | None
    device: torch.device
    seed: int
    max_steps: int | None
    max_minutes: float | None
    dropped_path: Path | None = None
