import pytest

from taiyaku import UserError
from taiyaku.formats.base import ReaderOptions
from taiyaku.translation.glossary import Glossary, read_glossary

GLOSSARY = Glossary(
    {"cat": "猫", "black cat": "黒猫", "cat food bowl": "餌皿", "C++": "シープラ", "Bill": "ビル", "pen": "ペン"}
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a black cat, a cat", [("black cat", "黒猫"), ("cat", "猫")]),
        ("a black cat food bowl", [("cat food bowl", "餌皿")]),
        ("cats concatenate the bill", [("cats", "猫")]),
        ("Cat one. Cat two met Cat.", [("Cat", "猫")] * 3),
        ("C++, Bill", [("C++", "シープラ"), ("Bill", "ビル")]),
        ('{cat} https://example.com/cat <a id="cat">cat</a>', [("cat", "猫")]),
        ("これはcatです", [("cat", "猫")]),
    ],
)
def test_find_terms_matches_whole_words(text, expected):
    assert [(text[start:end], term) for start, end, term, _ in GLOSSARY.find_terms(text)] == expected


def test_reversed_glossary_keeps_first_term():
    matches = GLOSSARY.reversed().find_terms("黒猫と子猫とペンギンのペン")
    assert [match[:3] for match in matches] == [(0, 2, "black cat"), (4, 5, "cat"), (11, 13, "pen")]
    assert Glossary({"cat": "猫", "kitty": "猫"}).reversed().terms == {"猫": "cat"}


@pytest.mark.parametrize(
    ("content", "message"),
    [("cat,猫\ncat,ネコ\n", "'cat' as both '猫' and 'ネコ'"), ("", "no terms"), ("猫,cat\n", "--columns")],
)
def test_invalid_glossary_raises_user_error(tmp_path, content, message):
    (tmp_path / "terms.csv").write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read_glossary(tmp_path / "terms.csv", ReaderOptions("en", "ja"))


def test_read_glossary_skips_duplicates_and_blanks(tmp_path):
    (tmp_path / "terms.csv").write_text("日本語;English\n猫;cat\n猫;cat\n;dog\n英語;English\n", encoding="utf-8")
    assert read_glossary(tmp_path / "terms.csv", ReaderOptions("en", "ja")).terms == {"cat": "猫", "English": "英語"}
