import json
import unicodedata
from dataclasses import asdict
from pathlib import Path

import pytest
from cli_support import invoke_cli
from lxml import html

from taiyaku import UserError, score

REFERENCES = ["猫が庭で魚を食べた。", "私は毎朝学校へ行く。"]
HYPOTHESES = ["猫が庭で魚を食べた。", "私は毎朝学校に行く。"]
FILES = {
    "ref.ja": REFERENCES,
    "ref2.ja": ["庭で猫が魚を食べた。", "私は毎朝学校に行く。"],
    "good.ja": HYPOTHESES,
    "nfd.ja": [unicodedata.normalize("NFD", line) for line in HYPOTHESES],
    "bad.ja": ["猫が猫が食べた。", ""],
    "src.en": ["The cat ate a fish in the garden.", "I go to school every morning."],
    "short.ja": ["猫"],
    "empty.ja": [],
}


@pytest.fixture(autouse=True)
def _write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in FILES.items():
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def invoke_score(arguments):
    return invoke_cli("score", *arguments.split())


def assert_record_equals(record, scores):
    expected = asdict(scores)
    assert {key: record.get(key) for key in expected} == expected


def test_json_has_one_object_per_file_in_order():
    records = json.loads(invoke_score("bad.ja good.ja bad.ja --ref ref.ja --lang ja --json"))
    assert [record["file"] for record in records] == ["bad.ja", "good.ja", "bad.ja"]
    assert_record_equals(records[1], score(HYPOTHESES, REFERENCES, "ja"))
    bleu_test = records[1]["against"]["bad.ja"]["bleu"]
    assert list(bleu_test) == ["difference", "low", "high", "p"]
    assert bleu_test["difference"] == pytest.approx(records[1]["bleu"] - records[0]["bleu"])


def test_three_letter_language_code():
    assert invoke_score("good.ja --ref ref.ja --lang jpn") == invoke_score("good.ja --ref ref.ja --lang ja")


def test_decomposed_text_has_same_scores_as_in_python():
    [record] = json.loads(invoke_score("nfd.ja --ref ref.ja --lang ja --json"))
    assert_record_equals(record, score(FILES["nfd.ja"], REFERENCES, "ja"))
    assert_record_equals(record, score(HYPOTHESES, REFERENCES, "ja"))
    assert record["signature"].endswith("|norm:nfc")


def test_every_reference_is_scored_and_shown():
    [record] = json.loads(invoke_score("good.ja --ref ref.ja --ref ref2.ja --lang ja --json --html page.html"))
    assert_record_equals(record, score(HYPOTHESES, REFERENCES, "ja", extra_references=[FILES["ref2.ja"]]))
    assert record["exact"] == 100
    assert record["signature"].startswith("nrefs:2|")
    tree = html.fromstring(Path("page.html").read_bytes())
    assert set(tree.xpath("//td/b/text()")) == {*REFERENCES, *FILES["ref2.ja"]}
    assert not tree.xpath("//td/mark")


def test_table_and_page_show_scores():
    pytest.importorskip("eflomal")
    table = invoke_score("ref.ja good.ja --ref ref.ja --lang ja --src src.en --html page.html")
    tree = html.fromstring(Path("page.html").read_bytes())
    for expected in (f"{score(HYPOTHESES, REFERENCES, 'ja').bleu:.2f}", "DROP", "95% interval", "tok:ja-mecab"):
        assert expected in table
        assert expected in tree.text_content()
    assert tree.xpath("//td/mark/text()") == ["に"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("short.ja --ref ref.ja", r"ref\.ja has 2 lines but short\.ja has 1"),
        ("good.ja --ref ref.ja --ref short.ja", r"short\.ja has 1"),
        ("empty.ja --ref empty.ja", r"empty\.ja is empty"),
        ("good.ja --ref ref.ja --html good.ja", "is the input file"),
        ("good.ja --ref ref.ja --ref ref2.ja --html ref2.ja", "is the input file"),
        ("good.ja --ref ref.ja --train corpus", "needs --src"),
    ],
)
def test_invalid_files_raise_user_error(arguments, message):
    with pytest.raises(UserError, match=message):
        invoke_score(f"{arguments} --lang ja")


def test_wrong_language_logs_warning(caplog):
    invoke_score("good.ja --ref ref.ja --lang en")
    assert "--lang ja" in caplog.text
