"""Streaming of lines and bytes from files and pipes, with decompression, decoding and size limits."""

import codecs
import lzma
import select
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import cast

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.charsets import reject_mislabeled_utf8
from taiyaku.text.normalization import normalize_line
from taiyaku.utils.compression import CompressedFileOpener, get_compressed_file_opener
from taiyaku.utils.errors import UserError

MAX_LINE_CHARACTERS = 100_000
MAX_BATCH_CHARACTERS = 200_000
MAX_FILE_BYTES = 256 << 20  # decompressed, for formats that cannot be streamed
MAX_COMPRESSION_RATIO = 500
COMPRESSION_ALLOWANCE_BYTES = 8 << 20  # decompressed bytes that do not count toward MAX_COMPRESSION_RATIO

_BLOCK_BYTES = 1 << 16
_COMPRESSION_PROBE_BYTES = 4 * _BLOCK_BYTES


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Yield each line after `normalize_line`."""
    return map(normalize_line, read_raw_lines(path, encoding))


def read_raw_lines(path: Path, encoding: str, encoding_option: str = "--encoding") -> Iterator[str]:
    """Yield each line without its LF and without normalization, for formats in which tabs are significant."""
    return chain.from_iterable(_split_lines(read_blocks(path), str(path), encoding, encoding_option))


def read_table_lines(path: Path, options: ReaderOptions) -> Iterator[str]:
    """Yield the raw lines of a table. In a file without LF, even a single CR ends a row."""
    lines = read_raw_lines(path, options.encoding, options.encoding_option)
    first_lines = list(islice(lines, 2))
    if len(first_lines) == 1:
        return iter(first_lines[0].split("\r"))
    return chain(first_lines, lines)


def iterate_line_batches(
    path: Path | None, encoding: str, max_lines: int, max_characters: int = MAX_BATCH_CHARACTERS
) -> Iterator[list[str]]:
    """Yield batches of raw lines from `path`, or from stdin if it is None.

    A batch exceeds `max_characters` only if it is a single line. It ends early when the next read could block.
    """
    blocks = read_blocks(path) if path else _iterate_blocks(cast(BufferedIOBase, sys.stdin.buffer))
    can_read_without_blocking = path.is_file if path else _is_stdin_readable
    batch: list[str] = []
    character_count = 0
    for raw_lines in _split_lines(blocks, str(path or "stdin"), encoding):
        for line in raw_lines:
            if batch and (len(batch) == max_lines or character_count + len(line) > max_characters):
                yield batch
                batch = []
                character_count = 0
            batch.append(line)
            character_count += len(line)
        if batch and not can_read_without_blocking():
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch


def read_aligned_lines(*paths: Path, encoding: str = "utf-8") -> list[list[str]]:
    """Return the normalized lines of each of the line-aligned files."""
    rows = list(iterate_aligned_raw_lines(paths, encoding))
    return [[normalize_line(row[index]) for row in rows] for index in range(len(paths))]


def iterate_aligned_raw_lines(
    paths: Sequence[Path], encoding: str, encoding_option: str = "--encoding"
) -> Iterator[tuple[str, ...]]:
    """Yield one raw line of each file at a time. Line counts may differ only by trailing blank lines."""
    rows = zip_longest(*(read_raw_lines(path, encoding, encoding_option) for path in paths))
    for row_count, row in enumerate(rows):
        if None in row:
            _check_line_counts(paths, row_count, surplus_rows=chain([row], rows))
            return
        yield row


def read_bytes(path: Path) -> bytes:
    """Return the decompressed content of a file whose format cannot be streamed."""
    content = bytearray()
    for block in read_blocks(path):
        content += block
        check_file_size(path, len(content))
    return bytes(content)


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yield the content of `path` in blocks, decompressed if its suffix is .gz, .xz or .bz2."""
    open_compressed = get_compressed_file_opener(path)
    try:
        with path.open("rb") as file:
            if open_compressed is None:
                yield from _iterate_blocks(file)
                return
            # Probing the start rejects a decompression bomb before millions of its lines are processed.
            for _ in _decompress_blocks(path, file, open_compressed):
                if file.tell() > _COMPRESSION_PROBE_BYTES:
                    break
            yield from _decompress_blocks(path, file, open_compressed)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error


def get_format_suffix(path: Path) -> str:
    """Return `.tsv` for both `a.TSV` and `a.tsv.gz`."""
    if get_compressed_file_opener(path):
        path = path.with_suffix("")
    return path.suffix.lower()


def check_file_size(path: Path, decompressed_bytes: int) -> None:
    if decompressed_bytes > MAX_FILE_BYTES:
        raise UserError(
            f"{path} exceeds its format's limit of {MAX_FILE_BYTES >> 20} MiB, decompressed. Split the file."
        )


def check_compression_ratio(path: Path, compressed_bytes: int, decompressed_bytes: int) -> None:
    if decompressed_bytes > COMPRESSION_ALLOWANCE_BYTES + MAX_COMPRESSION_RATIO * compressed_bytes:
        raise UserError(
            f"{path} decompresses to over {MAX_COMPRESSION_RATIO} times its size. "
            "If you trust it, give it as an uncompressed text file."
        )


@contextmanager
def wrap_decode_errors(name: str, encoding: str, encoding_option: str = "--encoding") -> Iterator[None]:
    """Raise UserError if `encoding` is unknown, or if the block fails to decode the input called `name`."""
    try:
        b"a".decode(encoding, "ignore")
    except LookupError:
        raise UserError(f"{encoding_option} {encoding} is not a text encoding. Try utf-8, cp932 or utf-16.") from None
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{name} is not {encoding} text. "
            f"Give its encoding with {encoding_option}, such as cp932 (Shift_JIS) or utf-16."
        ) from error


def _check_line_counts(paths: Sequence[Path], row_count: int, surplus_rows: Iterable[tuple[str | None, ...]]) -> None:
    """Raise UserError unless all lines after the first `row_count`, which every file has, are blank."""
    line_counts = [row_count] * len(paths)
    has_surplus_text = False
    for row in surplus_rows:
        for index, line in enumerate(row):
            if line is not None:
                line_counts[index] += 1
                has_surplus_text = has_surplus_text or bool(normalize_line(line))
    if has_surplus_text:
        descriptions = (
            f"{path} has {line_count} {'line' if line_count == 1 else 'lines'}"
            for path, line_count in zip(paths, line_counts, strict=True)
        )
        raise UserError(f"{' but '.join(descriptions)}. The files must match line for line.")


def _decompress_blocks(path: Path, file: BufferedIOBase, open_compressed: CompressedFileOpener) -> Iterator[bytes]:
    file.seek(0)
    decompressed_bytes = 0
    for block in _iterate_blocks(open_compressed(file)):
        decompressed_bytes += len(block)
        check_compression_ratio(path, file.tell(), decompressed_bytes)
        yield block


def _iterate_blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: stream.read1(_BLOCK_BYTES), b"")


def _split_lines(
    blocks: Iterable[bytes], name: str, encoding: str, encoding_option: str = "--encoding"
) -> Iterator[list[str]]:
    """Yield, for each block, the lines that it completes."""
    line_count = 0
    partial_line = ""
    error_hint = f"Give {encoding_option} utf-8. A glossary in another encoding takes --glossary-encoding."
    with wrap_decode_errors(name, encoding, encoding_option):
        for text in codecs.iterdecode(reject_mislabeled_utf8(blocks, name, encoding, error_hint), encoding):
            if "\0" in text:  # UTF-16 without a BOM can be valid UTF-8
                line_number = line_count + text.count("\n", 0, text.index("\0")) + 1
                raise UserError(
                    f"{name}: line {line_number} contains a NUL character. Remove it or, if the file is not "
                    f"{encoding} text, give its encoding with {encoding_option}, such as utf-16."
                )
            if line_count == 0 and not partial_line:
                text = text.removeprefix("\ufeff")
            lines = (partial_line + text).split("\n")
            # A block is shorter than the limit, so only a line that began in an earlier block can exceed it.
            _check_line_length(lines[0], name, line_count + 1)
            partial_line = lines.pop()
            line_count += len(lines)
            yield lines
    if line_count == 0 and partial_line.count("\r") > 1:  # CR line endings, as on classic Mac OS
        yield partial_line.removesuffix("\r").split("\r")
    elif partial_line:
        yield [partial_line]


def _check_line_length(line: str, name: str, line_number: int) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        error_hint = "Save it with LF line endings, not CR." if line.count("\r") > 1 else "Split it into shorter lines."
        raise UserError(
            f"{name}: line {line_number} is over the limit of {MAX_LINE_CHARACTERS:,} characters. {error_hint}"
        )


def _is_stdin_readable() -> bool:
    try:
        readable_files, _, _ = select.select([sys.stdin], [], [], 0)
    except (OSError, ValueError):  # Windows cannot poll a pipe
        return False
    return bool(readable_files)
