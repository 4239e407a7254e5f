"""Corrections as JSON Lines, with the keys of LibreTranslate's `/suggest`: `source`, `target`, `q` and `s`."""

import codecs
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.declared_languages import make_language_error, matches_direction
from taiyaku.formats.streams import read_bytes
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

SUGGESTIONS_SUFFIX = ".jsonl"


class Suggestion(NamedTuple):
    source: str  # a language code, like `target`
    target: str
    q: str  # the source text
    s: str  # its translation


def read_suggestions(path: Path) -> Iterator[Suggestion]:
    """A record that an interrupted write left incomplete is skipped with a warning."""
    for line_number, raw_line in enumerate(read_bytes(path).splitlines(), 1):
        location = f"{path}: line {line_number}"
        try:
            # An incremental decoder accepts a line that ends within a character.
            line = codecs.getincrementaldecoder("utf-8-sig")().decode(raw_line).strip().rstrip("\0")
        except UnicodeError:
            raise UserError(f"{location} is not UTF-8 text. Save the file as UTF-8.") from None
        if not line:
            continue
        if "\0" in line:
            raise UserError(f"{location} contains a NUL character. Save the file as UTF-8, not UTF-16.")
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
            if line.startswith("{"):
                logger.warning(f"{location} is not a complete JSON object, and is skipped.")
                continue
        if not (isinstance(record, dict) and all(isinstance(record.get(key), str) for key in Suggestion._fields)):
            raise UserError(
                f"{location} is not a correction: expected a JSON object with the strings source, target, q and s. "
                "Save any other corpus as xlsx, CSV, TSV, TMX, XLIFF or PO."
            )
        yield Suggestion(*(record[key] for key in Suggestion._fields))


def read_suggestion_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Yield the corrections from the source language to the target language."""
    is_matching: dict[LanguagePair, bool] = {}
    for suggestion in read_suggestions(path):
        language_pair = LanguagePair(suggestion.source, suggestion.target)
        if language_pair not in is_matching:
            is_matching[language_pair] = matches_direction(language_pair, options)
        if is_matching[language_pair]:
            yield suggestion.q, suggestion.s
    if is_matching and not any(is_matching.values()):
        raise make_language_error(path, [" to ".join(language_pair) for language_pair in is_matching], options)


def append_suggestion(path: Path, suggestion: Suggestion) -> None:
    """Return once the record is on disk. After an incomplete last line, it starts a new one."""
    line = json.dumps(suggestion._asdict(), ensure_ascii=False).encode() + b"\n"
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line
        file.write(line)
        file.flush()
        os.fsync(file.fileno())


def create_suggestions_file(path: Path) -> None:
    """Create `path` if it is missing, and check that it is writable."""
    if path.suffix.lower() != SUGGESTIONS_SUFFIX:
        raise UserError(f"--suggestions {path} must end in {SUGGESTIONS_SUFFIX}, because it is written as JSON Lines.")
    try:
        path.open("ab").close()
        if os.name == "posix":  # the directory entry must survive a power failure too
            descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    except OSError as error:
        raise UserError(f"Cannot append to --suggestions {path}: {error.strerror}.") from error
