"""`taiyaku translate` on documents and directories."""

from pathlib import Path

import pytest
from cli_support import invoke_cli
from support import STORED_MODEL_DIRECTORY, run_command
from typer.testing import CliRunner

import taiyaku
from taiyaku import UserError
from taiyaku.cli.app import build_app
from taiyaku.formats.registry import DOCUMENT_FORMATS

SOURCE = "We proposed a simple method for parsing."
TRANSLATE = ("translate", str(STORED_MODEL_DIRECTORY), "--device", "cpu")


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def translation():
    return taiyaku.load(STORED_MODEL_DIRECTORY, "cpu").translate([SOURCE])[0]


def test_failing_file_in_directory_sets_exit_status(translation):
    Path("in").mkdir()
    Path("in/a.docx").write_text("text")
    Path("in/b.md").write_text(f"# {SOURCE}\n")
    result = run_command(*TRANSLATE, "-i", "in", "-o", "out")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith("taiyaku: 1 of 2 files were not translated: in/a.docx.\n")
    assert Path("out/b.md").read_text("utf-8") == f"# {translation}\n"


def test_directory_requires_output():
    with pytest.raises(UserError, match="requires -o"):
        invoke_cli(*TRANSLATE, "-i", ".")


def test_document_is_read_from_stdin(translation):
    result = CliRunner().invoke(build_app(), [*TRANSLATE, "--format", "html"], input=f"<p>{SOURCE}</p>")
    assert result.stdout == f"<p>{translation}</p>"


def test_json_output_is_refused_for_document():
    Path("a.md").write_text(SOURCE)
    with pytest.raises(UserError, match="apply to plain text"):
        invoke_cli(*TRANSLATE, "-i", "a.md", "--json")


def test_fuzzy_entry_is_refilled_on_request(translation):
    Path("ja.po").write_text(f'#, fuzzy\nmsgid "{SOURCE}"\nmsgstr "old"\n')
    assert 'msgstr "old"' in invoke_cli(*TRANSLATE, "-i", "ja.po")
    assert f'msgstr "{translation}"' in invoke_cli(*TRANSLATE, "-i", "ja.po", "--refill-fuzzy")


def test_glossary_has_its_own_encoding():
    Path("text").write_text(SOURCE)
    Path("terms.csv").write_text("en,ja\nparsing,パージング\n", encoding="cp932")
    arguments = [*TRANSLATE, "-i", "text", "--glossary", "terms.csv"]
    with pytest.raises(UserError, match="--glossary-encoding"):
        invoke_cli(*arguments)
    assert "パージング" in invoke_cli(*arguments, "--glossary-encoding", "cp932")


def test_help_lists_every_format():
    help_text = invoke_cli("translate", "--help")
    assert [name for name in DOCUMENT_FORMATS if name not in help_text] == []
