"""Reads translation memories from files in any corpus format."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_raw_pairs
from taiyaku.memory.store import TranslationMemory
from taiyaku.text.languages import LanguagePair, TextPair, check_language_order
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

MAX_PAIR_COUNT = 10_000_000  # of one file
_ORDER_SAMPLE_PAIRS = 1000


def read_memory(paths: Iterable[str | Path], options: ReaderOptions) -> TranslationMemory:
    """Each path is a bilingual file or a prefix. Later files win."""
    memory = TranslationMemory(LanguagePair(options.source, options.target))
    for path in paths:
        if not memory.add_pairs(read_memory_pairs(path, options), get_origin(path)):
            logger.warning(f"The memory {path} has no finished translations.")
    return memory


def read_memory_pairs(path: str | Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Yield the pairs without normalization, so that line breaks, tabs and no-break spaces come back as stored."""
    pairs = read_raw_pairs(path, options)
    sample = list(islice(pairs, _ORDER_SAMPLE_PAIRS))
    try:
        check_language_order(sample, options.source, options.target)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    yield from chain(sample, islice(pairs, MAX_PAIR_COUNT - len(sample)))
    if next(pairs, None):
        raise UserError(f"The memory {path} is over the limit of {MAX_PAIR_COUNT:,} pairs.")


def get_origin(path: str | Path) -> str:
    """Only the name, because an origin is written into files and responses that other people read."""
    return Path(path).name.encode(errors="replace").decode()
