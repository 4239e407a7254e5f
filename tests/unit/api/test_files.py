from pathlib import Path

import pytest
from document_samples import READERS, convert_to_uppercase, get_texts, make_sample, read_document

from taiyaku import Model, UserError
from taiyaku.text.languages import LanguagePair
from taiyaku.translation.results import ScoredText, make_result

PO_ENTRY = 'msgid "Open"\nmsgstr ""\n'


class UppercaseModel:
    translate_file = Model.translate_file

    def resolve_language_pair(self, source, target):
        return LanguagePair(source or "en", target or "de")

    def translations(self, texts, source, target, **options):
        if "crash" in texts:
            raise RuntimeError("out of memory")
        results = [make_result([ScoredText(convert_to_uppercase(text), 0)]) for text in texts]
        for text, result in zip(texts, results, strict=True):
            result.warnings = ["A placeholder is missing."] if "broken" in text else []
        return results


translate_file = UppercaseModel().translate_file


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file())


@pytest.mark.parametrize("suffix", READERS)
def test_suffix_selects_format_and_input_cannot_be_replaced(suffix):
    input_path = write_file(f"a.{suffix.upper()}", make_sample(suffix))
    content = input_path.read_bytes()
    assert translate_file(input_path, f"b.{suffix}") == []
    expected = [convert_to_uppercase(text) for text in get_texts(read_document(suffix, content))]
    assert get_texts(read_document(suffix, Path(f"b.{suffix}").read_bytes())) == expected
    for output_path in (input_path, "."):
        with pytest.raises(UserError, match="is the input file"):
            translate_file(input_path, output_path)
    assert input_path.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "format_name", "expected"),
    [("a.json", "text", '["A"] // B\n'), ("a.yaml", "text", '["A"] // B\n'), ("a.txt", "JSON", '["A"] // b\n')],
)
def test_format_overrides_suffix(name, format_name, expected):
    translate_file(write_file(name, '["a"] // b\n'), "output", format=format_name)
    assert Path("output").read_text() == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.PDF", "a", "exported from"),
        ("a.doc", "a", "Save it as docx"),
        ("a.tbx", "<tbx/>", "is not filled"),
        ("a.csv", "a,b", "is a table"),
        ("a.yml", "a: b", "--format text"),
        ("a.xml", "<book/>", "got <book>"),
        ("a", make_sample("docx"), "ZIP archive"),
        ("a.txt", "%PDF-1.7", "PDF"),
        ("a.txt", "\ufeff\r\n<!doctype HTML>", "appears to be HTML"),
        ("a.dat", "<?xml version='1.0'?>", "appears to be XML"),
        ("a.en", make_sample("srt"), "appears to be SubRip"),
        ("a.bak", f"# Comment\n\n{PO_ENTRY}", "appears to be a PO catalog"),
        ("a.bak", '{\n  "a": "b"}', "appears to be JSON"),
        ("a.bin", b"a\0b", "NUL"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_other_structured_file_is_refused(name, content, message):
    with pytest.raises(UserError, match=message):
        translate_file(write_file(name, content), "output")
    assert list_files(".") == [name]


@pytest.mark.parametrize(("name", "source"), [("test.src", "en"), ("corpus.tok.en", "en"), ("a", "en"), ("a.ts", "ts")])
@pytest.mark.parametrize("line", ["<b>Bold</b> text", "{name} left", "[1] A note", "1"])
def test_plain_text_is_not_refused(name, source, line):
    translate_file(write_file(name, f"{line}\n"), "output", source)
    assert Path("output").read_text() == f"{convert_to_uppercase(line)}\n"


@pytest.mark.parametrize(
    ("output_name", "options", "message"),
    [("b.pdf", {}, "not converted"), ("b.html", {}, "not converted"), ("b.md", {"format": "pdf"}, "is unknown")],
)
def test_conversion_is_refused(output_name, options, message):
    with pytest.raises(UserError, match=message):
        translate_file(write_file("a.md", "a"), output_name, **options)


def test_warning_names_file_and_location():
    [warning] = translate_file(write_file("a.md", "cat\n\nbroken\n"), "b.md")
    assert warning.startswith("a.md: line 3: 'broken' is left untranslated.")
    assert Path("b.md").read_text() == "CAT\n\nbroken\n"


def test_directory_continues_after_failures(caplog):
    failing = {"b.docx": "text", "c.png": "x", "d.txt": "crash", "Makefile": "all:"}
    ignored = {".git/config": "x", "~$b.docx": "x"}
    for name, content in {"a.md": "cat", "sub/z.en": "dog", "sub/ui.pot": PO_ENTRY, **failing, **ignored}.items():
        write_file(f"in/{name}", content)
    with pytest.raises(UserError, match="4 of 7 files were not translated"):
        translate_file("in", "out")
    assert list_files("out") == ["a.md", "sub/ui.po", "sub/z.en"]
    assert Path("out/sub/z.en").read_text() == "DOG\n"
    assert all(f"in/{name}" in caplog.text for name in failing)


def test_directory_in_place_fills_only_bilingual_files():
    for name, content in {"a.md": "cat", "ui.po": PO_ENTRY, "ui.pot": 'msgid "Close"\nmsgstr ""\n'}.items():
        write_file(f"in/{name}", content)
    with pytest.raises(UserError, match=r"not translated: in/a.md, in/ui.pot\."):
        translate_file("in", "in")
    assert Path("in/a.md").read_text() == "cat"
    assert 'msgstr "OPEN"' in Path("in/ui.po").read_text()


def test_output_directory_inside_input_must_be_empty():
    write_file("in/a.md", "cat")
    translate_file("in", "in/de")
    with pytest.raises(UserError, match="is inside"):
        translate_file("in", "in/de")
    assert list_files("in") == ["a.md", "de/a.md"]


def test_output_never_replaces_another_input():
    write_file("in/a.md", "cat")
    write_file("in/in/a.md", "dog")
    with pytest.raises(UserError, match="1 of 2"):
        translate_file("in", ".")
    assert Path("in/a.md").read_text() == "cat"
