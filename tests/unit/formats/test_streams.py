import bz2
import gzip
import lzma
import os
import sys
import unicodedata

import pytest

from taiyaku.formats.streams import MAX_LINE_CHARACTERS, iterate_line_batches, read_aligned_lines, read_lines
from taiyaku.utils.errors import UserError

LINES = ["ガラスです。", "", "A café."]
TEXT = "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT[:-1],
        TEXT.replace("\n", " \u3000\n"),
        unicodedata.normalize("NFD", TEXT),
    ],
)
def test_line_endings_bom_and_nfd_give_same_lines(write_file, content):
    assert list(read_lines(write_file("a.txt", content))) == LINES


@pytest.mark.parametrize("separator", "\u2028\u2029\x85\f\v\r\t\x1c")
def test_only_newline_ends_line(write_file, separator):
    assert list(read_lines(write_file("a.txt", f"a{separator}b\nc\n"))) == ["a b", "c"]


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_compressed_file_is_read_or_rejected(write_file, suffix, library):
    compressed = library.compress(TEXT.encode() * 5000)
    assert list(read_lines(write_file(f"a.{suffix}", compressed))) == LINES * 5000
    for invalid_content in (compressed[:-20], b"plain text, not compressed"):
        with pytest.raises(UserError, match=f"Cannot read .*a.{suffix}"):
            list(read_lines(write_file(f"a.{suffix}", invalid_content)))


@pytest.mark.parametrize(("line", "encoding"), [("日本語", "shift_jis"), ("日本語", "utf-16"), ("abc", "utf-16-le")])
def test_other_encoding_requires_option(write_file, line, encoding):
    path = write_file("a.txt", f"{line}\r\n".encode(encoding))
    assert list(read_lines(path, encoding)) == [line]
    with pytest.raises(UserError, match=r"a\.txt.*--encoding"):
        list(read_lines(path))


@pytest.mark.parametrize("encoding", ["klingon", "zip"])
def test_unknown_encoding_is_rejected(write_file, encoding):
    with pytest.raises(UserError, match="not a text encoding"):
        list(read_lines(write_file("a.txt", "a"), encoding))


def test_long_line_and_decompression_bomb_are_rejected(write_file):
    assert len(list(read_lines(write_file("a.txt", "a\n" + "x" * MAX_LINE_CHARACTERS + "\n")))) == 2
    with pytest.raises(UserError, match="line 2 is over the limit"):
        list(read_lines(write_file("a.txt", "a\n" + "x" * (MAX_LINE_CHARACTERS + 1) + "\nb\n")))
    bomb = gzip.compress((b"x" * 9999 + b"\n") * 6000)
    with pytest.raises(UserError, match="times its size"):
        next(read_lines(write_file("a.gz", bomb)))


def test_line_count_error_names_files_and_counts(write_file):
    longer_path = write_file("a.txt", TEXT)
    shorter_path = write_file("b.txt", "a\nb")
    assert read_aligned_lines(longer_path, longer_path) == [LINES, LINES]
    with pytest.raises(UserError, match=r"a\.txt has 3 lines but .*b\.txt has 2 lines"):
        read_aligned_lines(longer_path, shorter_path)


def test_file_yields_full_batches(write_file):
    batches = list(iterate_line_batches(write_file("a.txt", TEXT * 10_000), "utf-8", 7000))
    assert [len(batch) for batch in batches] == [7000] * 4 + [2000]
    assert [line for batch in batches for line in batch] == LINES * 10_000


def test_pipe_yields_lines_without_blocking(monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as stdin, os.fdopen(write_descriptor, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = iterate_line_batches(None, "utf-8", 100)
        pipe.write(b"one\n\ntw")
        assert next(batches) == ["one", ""]
        pipe.write(b"o\nthree")
        assert next(batches) == ["two"]
        pipe.close()
        assert list(batches) == [["three"]]


def test_trailing_blank_lines_are_ignored(write_file):
    assert read_aligned_lines(write_file("a.txt", "a\n\n \n\n"), write_file("b.txt", "b\nc")) == [["a", ""], ["b", "c"]]


def test_batches_are_bounded_by_characters(write_file):
    lines = ["a" * 90_000] * 5 + ["b"] * 3
    path = write_file("a.txt", "\n".join(lines))
    assert list(iterate_line_batches(path, "utf-8", 4096)) == [lines[:2], lines[2:4], lines[4:]]
    assert [len(batch) for batch in iterate_line_batches(path, "utf-8", 4096, max_characters=2)] == [1] * 5 + [2, 1]


def test_nul_error_names_line(write_file):
    with pytest.raises(UserError, match="line 2 contains a NUL"):
        list(read_lines(write_file("a.txt", b"a\nb\0\n")))
