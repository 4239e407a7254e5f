import json
import random
from pathlib import Path

import pytest
from openpyxl import Workbook
from scripted_encoder import WORDS, create_scripted_encoder, translate_words
from typer.testing import CliRunner

import taiyaku
from taiyaku.cli.app import build_app
from taiyaku.quality.encoded_text import MAX_TEXT_TOKENS

SOURCE = "the cat sleeps in garden near old river bridge"
TARGET = translate_words(SOURCE)


@pytest.fixture(autouse=True)
def encoder(monkeypatch, tmp_path):
    encoder = create_scripted_encoder()
    monkeypatch.setattr("taiyaku.api.checking.load_encoder", lambda name, device: encoder)
    monkeypatch.chdir(tmp_path)
    return encoder


def check_pair(source, translation):
    [verdict] = taiyaku.check([source], [translation], "en", "de", device="cpu")
    return verdict


def run_check(*arguments):
    arguments = ["check", "--source", "en", "--target", "de", "--device", "cpu", *arguments]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False)


def test_omitted_and_added_words_are_located():
    correct = check_pair(SOURCE, TARGET)
    omitted = check_pair(SOURCE, translate_words("the cat sleeps in garden"))
    added = check_pair("the cat sleeps in garden", TARGET)
    assert (correct.flagged, correct.issues) == (False, [])
    assert [(issue.kind, issue.text) for issue in omitted.issues] == [("omitted", "near old river bridge")]
    assert [(issue.kind, issue.text) for issue in added.issues] == [("added", translate_words("near old river bridge"))]
    assert omitted.omission_risk > max(correct.omission_risk, added.omission_risk)


def test_unrelated_translation_is_flagged():
    verdict = check_pair(SOURCE, translate_words("small children sing red songs dog barks"))
    assert (verdict.flagged, [issue.kind for issue in verdict.issues]) == (True, ["unrelated"])


def test_unrelated_label_is_listed_but_not_flagged():
    verdict = check_pair("open file", translate_words("red house"))
    assert (verdict.flagged, [issue.kind for issue in verdict.issues]) == (False, ["unrelated"])


@pytest.mark.parametrize("offset", [1, 2, -1])
def test_shifted_run_names_each_source(offset):
    generator = random.Random(0)
    sources = [" ".join(generator.sample(WORDS, 5)) for _ in range(16)]
    translations = [translate_words(sources[index + offset * (4 <= index < 10)]) for index in range(16)]
    verdicts = taiyaku.check(sources, translations, "en", "de", device="cpu")
    messages = {index: verdict.issues[0].message for index, verdict in enumerate(verdicts) if verdict.flagged}
    assert messages == {index: f"This translates the source at line {index + offset + 1}." for index in range(4, 10)}


@pytest.mark.parametrize(
    ("source", "translation", "expected_kinds"),
    [("", " ", []), ("%s", "%s", []), ("%s", "", ["omitted"]), ("open %s", "%s", ["omitted"]), ("", "tac", ["added"])],
)
def test_side_without_words(source, translation, expected_kinds):
    assert [issue.kind for issue in check_pair(source, translation).issues] == expected_kinds


def test_text_over_length_limit_gets_only_rules(encoder):
    verdict = check_pair("cat " * MAX_TEXT_TOKENS + "12", "tac " * MAX_TEXT_TOKENS + "13")
    assert (verdict.judged, [issue.kind for issue in verdict.issues]) == (False, ["number"])
    assert encoder.layer_stack.lengths == []


def test_repeated_source_is_encoded_once(encoder):
    taiyaku.check([SOURCE] * 300, [TARGET] * 300, "en", "de", device="cpu")
    assert len(encoder.layer_stack.lengths) == 2


def test_languages_are_required_without_model():
    with pytest.raises(taiyaku.UserError, match="give both languages"):
        taiyaku.check(["a"], ["b"], "en")


@pytest.mark.parametrize(
    ("name", "content", "expected_location"),
    [
        ("a.tsv", "en\tde\n\nopen 12\tnepo 13\n", (3, None, None)),
        ("a.csv", 'en,de\n"cat\ndog","tac\ngod"\nopen 12,nepo 13\n', (5, None, None)),
        ("a.po", 'msgid "cat"\nmsgstr ""\n\nmsgctxt "menu"\nmsgid "open 12"\nmsgstr "nepo 13"\n', (5, None, "menu")),
        (
            "a.tmx",
            '<tmx><body>\n<tu tuid="u7"><tuv xml:lang="en"><seg>open 12</seg></tuv>\n'
            '<tuv xml:lang="de"><seg>nepo 13</seg></tuv></tu></body></tmx>',
            (2, "u7", None),
        ),
        (
            "a.xlf",
            '<xliff version="1.2">\n<file source-language="en" target-language="de"><body>\n'
            '<trans-unit id="t4"><source>open 12</source><target>nepo 13</target></trans-unit></body></file></xliff>',
            (3, "t4", None),
        ),
    ],
)
def test_finding_has_file_location(name, content, expected_location):
    Path(name).write_text(content)
    *_, record = map(json.loads, run_check("--src", name, "--json").stdout.splitlines())
    assert list(record) == ["source", "text", "risk", "flagged", "issues", "omission_risk", "judged", "location"]
    assert tuple(record["location"].values()) == expected_location
    assert record["issues"][-1]["kind"] == "number"


def test_workbook_finding_names_row_and_sheet():
    workbook = Workbook()
    for row in (["en", "de"], [], ["open 12", "nepo 13"]):
        workbook.active.append(row)
    workbook.save("a.xlsx")
    assert "line 3, context Sheet  risk" in run_check("--src", "a.xlsx").stdout


def test_strict_sets_exit_status_if_flagged():
    Path("a.en").write_text(SOURCE)
    Path("a.de").write_text(TARGET)
    Path("terms.tsv").write_text("en\tde\ncat\tKatze\n")
    arguments = ["--src", "a.en", "--hyp", "a.de"]
    assert run_check(*arguments, "--strict").exit_code == 0
    assert run_check(*arguments, "--glossary", "terms.tsv").exit_code == 0
    result = run_check(*arguments, "--glossary", "terms.tsv", "--strict")
    assert result.exit_code == 3
    assert "[[glossary: cat]]" in result.stdout
