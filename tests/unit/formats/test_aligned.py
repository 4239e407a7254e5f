import lzma

import pytest

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import get_corpus_files, read_pairs
from taiyaku.utils.errors import UserError


def test_prefix_selects_language_files(tmp_path):
    (tmp_path / "v1.2.en").write_bytes(b"one\r\n\r\nthree")
    (tmp_path / "v1.2.ja.xz").write_bytes(lzma.compress("一\n二\n三\n".encode()))
    assert get_corpus_files(tmp_path / "v1.2", ReaderOptions("ja", "en-US")) == [
        tmp_path / "v1.2.ja.xz",
        tmp_path / "v1.2.en",
    ]
    assert list(read_pairs(tmp_path / "v1.2", ReaderOptions("en", "ja"))) == [
        ("one", "一"),
        ("", "二"),
        ("three", "三"),
    ]
    with pytest.raises(UserError, match=r"v1\.2\.de"):
        read_pairs(tmp_path / "v1.2", ReaderOptions("en", "de"))
    with pytest.raises(UserError, match=r"one side.*v1\.2$"):
        read_pairs(tmp_path / "v1.2.ja.xz", ReaderOptions("en", "ja"))


@pytest.mark.parametrize(("source_count", "target_count"), [(3, 2), (2, 5)])
def test_unequal_line_counts_are_rejected(tmp_path, source_count, target_count):
    (tmp_path / "a.en").write_text("a\n" * source_count)
    (tmp_path / "a.ja").write_text("b\n" * target_count)
    with pytest.raises(UserError, match=rf"a\.en has {source_count} lines but .*a\.ja has {target_count} lines"):
        list(read_pairs(tmp_path / "a", ReaderOptions("en", "ja")))


def test_trailing_blank_lines_are_ignored(tmp_path):
    (tmp_path / "a.en").write_text("a\n\n \r\n")
    (tmp_path / "a.ja").write_text("b\n")
    assert list(read_pairs(tmp_path / "a", ReaderOptions("en", "ja"))) == [("a", "b")]


def test_three_letter_code_finds_two_letter_suffix(tmp_path):
    (tmp_path / "a.en").touch()
    (tmp_path / "a.jpn").touch()
    assert get_corpus_files(tmp_path / "a", ReaderOptions("eng", "jpn")) == [tmp_path / "a.en", tmp_path / "a.jpn"]
