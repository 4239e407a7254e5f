"""Properties that hold for every document format."""

import json
import re
import sys

import lxml.etree
import lxml.html
import pytest
from document_samples import (
    ARCHIVE_FORMATS,
    READERS,
    TAG,
    TEXT_FORMATS,
    convert_to_uppercase,
    get_texts,
    make_archive,
    make_docx,
    make_sample,
    read_document,
    read_parts,
    render_uppercase,
)
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from taiyaku.utils.errors import UserError

PLAIN_FORMATS = ["json", "strings", "properties"]
SYNTAX = [
    *"<>&\"'\\*_`[]()#|=@?!~$:;{}-+%",
    *["<b>", "</p>", "<script>", "&amp;", "]]>", "-->", "<!--", "1. ", "**", "[a](b)", "\\u0041", "_x0041_", "{\\an8}"],
    *[" ", "word", "猫", "é", "😀"],
]
TAGS = [*(f"<{slash}g{number}>" for number in range(1, 5) for slash in ("", "/")), *(f"<x{n}/>" for n in range(1, 6))]


def join_samples(tokens):
    return st.lists(st.sampled_from(tokens), max_size=12).map("".join)


def remove_whitespace(text):
    return re.sub(r"[\s\u2060]", "", text)


def parse_externally(suffix, content):
    """Parse `content` with an independent parser, and return the names of its elements."""
    if suffix in ARCHIVE_FORMATS:
        roots = [lxml.etree.fromstring(part) for name, part in read_parts(content).items() if name != "mimetype"]
        names = [lxml.etree.QName(element).localname for root in roots for element in root.iter()]
        return sorted(name for name in names if name not in ("r", "rPr", "t", "b", "i", "s"))
    if suffix == "xml":
        return sorted(element.tag for element in lxml.etree.fromstring(content).iter())
    if suffix in ("html", "md"):
        html = MarkdownIt().render(content.decode()) if suffix == "md" else content.decode()
        return sorted(
            element.tag for element in lxml.html.fromstring(html).iter() if element.tag not in ("em", "strong")
        )
    if suffix == "json":
        return [type(value) for value in json.loads(content)]
    if suffix in ("srt", "vtt"):
        return [block.count("-->") for block in content.decode().split("\n\n")]
    return content.count(b"Comment")


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
@given(
    text=join_samples(["<g1>", "</g1>", "<x2/>", "&", '"', "'", "\\", " a", "é", "猫"]).map("Click{}".format),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from([("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]),
)
def test_saved_variants_round_trip_and_translate_alike(suffix, text, newline, encoding):
    def save(sample):
        return (encoding[0] + sample.replace("\n", newline)).encode(encoding[1])

    sample = make_sample(suffix, text, repeat_count=2)
    document = read_document(suffix, save(sample))
    reference = read_document(suffix, sample)
    assert get_texts(document) == get_texts(reference)
    assert [segment.text[: len(text)] for segment in document.segments] == [text, text]
    assert document.render([None, None]) == document.render(get_texts(document)) == save(sample)
    assert render_uppercase(document) == save(render_uppercase(reference).decode())


@pytest.mark.parametrize("suffix", READERS)
@given(text=join_samples([*TAGS, " a"]).map("Click{}".format))
def test_literal_tags_and_formatting_survive_translation(suffix, text):
    sample = make_sample(suffix, text, repeat_count=2)
    document = read_document(suffix, sample)
    first, second = get_texts(document)
    output = document.render([convert_to_uppercase(first), None])
    assert get_texts(read_document(suffix, output)) == [convert_to_uppercase(first), second]


@pytest.mark.parametrize("suffix", ARCHIVE_FORMATS)
def test_identity_translation_keeps_archive(suffix):
    sample = make_sample(suffix)
    document = read_document(suffix, sample)
    assert document.render(get_texts(document)) == document.render([None]) == document.render([" "]) == sample


@pytest.mark.parametrize("suffix", READERS)
@given(before=join_samples([*SYNTAX, *TAGS * 2, "\n", "\n\n"]), after=join_samples([*SYNTAX, *TAGS * 2]))
def test_hostile_translation_stays_text(suffix, before, after):
    translation = f"{before} Wort {after}"
    document = read_document(suffix, make_sample(suffix, repeat_count=2))
    output = document.render([translation, None])
    assert parse_externally(suffix, output) == parse_externally(suffix, document.render([None, None]))
    *texts, last = get_texts(read_document(suffix, output))
    assert last == get_texts(document)[1]
    if suffix in PLAIN_FORMATS:
        assert texts == [translation]
    elif suffix not in ("srt", "vtt") or "-" not in translation:  # A dash that starts a line starts a new segment.
        assert remove_whitespace(TAG.sub("", "".join(texts))) == remove_whitespace(TAG.sub("", translation))


@pytest.mark.parametrize("suffix", READERS)
def test_control_characters_keep_output_well_formed(suffix):
    document = read_document(suffix, make_sample(suffix))
    output = document.render(["a\x00\x08b"])
    assert parse_externally(suffix, output) == parse_externally(suffix, document.render([None]))


@pytest.mark.parametrize("suffix", READERS)
def test_function_call_count_is_linear(suffix):
    def count_calls(repeat_count):
        sample = make_sample(suffix, repeat_count=repeat_count)
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            render_uppercase(read_document(suffix, sample))
        finally:
            sys.setprofile(None)
        return len(events)

    count_calls(1)
    assert count_calls(100) < 11 * count_calls(10)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("html", "<b>" * 1000, "nesting exceeds"),
        ("md", "> " * 1000 + "a", "nesting exceeds"),
        ("md", "*a " * 1000 + "b* " * 1000, "nesting exceeds"),
        ("json", "[" * 100_000, "nesting exceeds"),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\n" + "<i>" * 1000, "nesting exceeds"),
        ("docx", make_docx("<w:p>" * 1000 + "</w:p>" * 1000), "nesting exceeds"),
        ("xml", '<!DOCTYPE r [<!ENTITY a "b">]><resources/>', "entity 'a'"),
        ("xml", '<!DOCTYPE r SYSTEM "r.dtd"><resources>&a;</resources>', "entity 'a'"),
        ("xml", "<resources>\n<string>a & b</string></resources>", "line 2: invalid XML"),
        ("xml", "", "invalid XML"),
        ("xml", "<project/>", "got <project>"),
        ("odt", make_archive({"content.xml": " " * (32 << 20)}), "decompresses to over"),
        ("odt", make_archive({"META-INF/manifest.xml": "<manifest:encryption-data/>"}), "password"),
        ("odt", make_sample("docx"), "no part content.xml"),
        ("pptx", make_sample("docx"), "no presentationml part"),
        ("docx", b"\xd0\xcf\x11\xe0", "password-protected or in an older format"),
        ("docx", make_sample("docx")[:-30], "ZIP archive"),
        ("json", '{"a": "b",\n"c"}', "line 2: invalid JSON"),
        ("strings", '"a" = "b";\n"c" = "d"', "line 2: expected an entry"),
        ("srt", "Plain text", "no timing line"),
        ("srt", "1\n00:00:01,000 -> 00:00:02,000\nText", "line 2: expected a timing line"),
        ("vtt", "Plain text", "must start with WEBVTT"),
        ("properties", "a=café".encode("latin-1"), "--encoding"),
        ("md", "Text".encode("utf-16-le"), "--encoding"),
        ("md", "a\nb\0", "line 2: found a NUL"),
        ("html", '<meta charset="latin1">café', "saved as UTF-8"),
        ("html", '<meta charset="unknown">', "declares the encoding unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "content",
)
def test_invalid_input_raises_user_error(suffix, content, message):
    with pytest.raises(UserError, match=message):
        read_document(suffix, content)
