"""Writes a command's results to stdout or to a file."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from taiyaku.utils.atomic_write import atomic_write

STDOUT_NAME = "stdout"


def write_output(path: Path | None, chunks: Iterable[bytes]) -> None:
    """Replace `path` atomically, or write to stdout if it is None. Each chunk is flushed, for interactive use."""
    if path is None:
        for chunk in chunks:
            _write_stdout(chunk)
        return
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            file.flush()


def print_result(text: str) -> None:
    _write_stdout(encode_lines([text]))


def encode_lines(lines: Iterable[str]) -> bytes:
    # A file name that is not valid UTF-8 holds surrogate escapes.
    return "".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape")


def format_json_line(record: Mapping[str, object]) -> str:
    return json.dumps(record, ensure_ascii=False)


def _write_stdout(content: bytes) -> None:
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except OSError as error:
        error.filename = STDOUT_NAME
        raise
