"""Resolves the `memory=` keyword. `taiyaku.memory` is imported only if there is a memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import get_corpus_files
from taiyaku.text.languages import LanguagePair, is_same_language
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.memory.store import TranslationMemory

MAPPING_ORIGIN = "memory"

type SingleMemorySource = TranslationMemory | Mapping[str, str] | str | Path
type MemorySource = SingleMemorySource | Sequence[SingleMemorySource]


def list_memory_sources(memory: MemorySource | None) -> list[SingleMemorySource]:
    if memory is None:
        return []
    return list(memory) if isinstance(memory, Sequence) and not isinstance(memory, str) else [memory]


def get_memory_options(options: ReaderOptions, encoding: str | None) -> ReaderOptions:
    """An `encoding` of None means that of `options`."""
    return replace(options, encoding=encoding or options.encoding, encoding_option="--memory-encoding")


def list_memory_files(memory: MemorySource | None, options: ReaderOptions) -> list[Path]:
    paths = [source for source in list_memory_sources(memory) if isinstance(source, str | Path)]
    return [file for path in paths for file in get_corpus_files(path, options)]


def resolve_memories(memory: MemorySource | None, options: ReaderOptions) -> "tuple[TranslationMemory, ...]":
    """Return the memories in their order. Consecutive files are read into one."""
    memories = []
    for is_path, sources in groupby(list_memory_sources(memory), lambda source: isinstance(source, str | Path)):
        if is_path:
            from taiyaku.memory.loading import read_memory

            memories.append(read_memory(map(str, sources), options))
        else:
            memories += [_resolve_object(source, LanguagePair(options.source, options.target)) for source in sources]
    return tuple(memories)


def _resolve_object(source: object, language_pair: LanguagePair) -> "TranslationMemory":
    from taiyaku.memory.store import TranslationMemory

    if isinstance(source, TranslationMemory):
        if source.language_pair != language_pair and not all(
            map(is_same_language, source.language_pair, language_pair)
        ):
            raise UserError(
                f"memory is from {' to '.join(source.language_pair)}, but the call translates "
                f"{' to '.join(language_pair)}. Load it for that direction."
            )
        return source
    if not (isinstance(source, Mapping) and all(isinstance(text, str) for pair in source.items() for text in pair)):
        raise UserError(
            "memory must be a path, a dict of strings, the result of load_memory or a list of these, "
            f"got {type(source).__name__}."
        )
    memory = TranslationMemory(language_pair)
    memory.add_pairs(source.items(), MAPPING_ORIGIN)
    return memory
