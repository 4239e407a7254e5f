import pytest

from taiyaku.utils.errors import UserError


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.txt"])
def test_decoding_error_names_the_encoding_option(parse_pairs, name):
    content = "table\t表\n".encode("cp932")
    with pytest.raises(UserError, match="with --glossary-encoding"):
        parse_pairs(name, content, encoding_option="--glossary-encoding")
    assert parse_pairs(name, content, encoding="cp932") == [("table", "表")]


def test_utf8_text_is_not_garbled_by_a_legacy_encoding(parse_pairs):
    with pytest.raises(UserError, match=r"is UTF-8 text, not cp932.*--glossary-encoding"):
        parse_pairs("a.tsv", "coffee\tcafé\n", encoding="cp932")


@pytest.mark.parametrize("label", ["klingon", "base64"])
def test_unknown_declared_encoding_is_named(parse_pairs, label):
    with pytest.raises(UserError, match=f"unknown encoding '{label}'"):
        parse_pairs("a.tmx", f'<?xml version="1.0" encoding="{label}"?><tmx/>')
