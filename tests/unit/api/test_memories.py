import json

import pytest
from cli_support import invoke_cli
from lxml import etree
from server_support import send_concurrently
from support import STORED_MODEL_DIRECTORY

import taiyaku
from taiyaku import UserError
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs

EN_JA = {"source": "en", "target": "ja"}


@pytest.fixture(scope="module")
def model():
    return taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tm.csv").write_text('en,ja\nOpen the file,ファイルを開く\nTwo lines,"一\n二"\n')


def test_memory_keyword_takes_paths_dicts_and_loaded_memories(model):
    loaded = model.load_memory("tm.csv")
    assert model.translate(["Open the file"], memory="tm.csv") == ["ファイルを開く"]
    assert model.translate(["Open the file"], memory=[loaded, {"Open the file": "開け"}]) == ["開け"]
    with pytest.raises(UserError, match="memory is from en to ja"):
        model.translate(["開け"], "ja", "en", memory=loaded)
    with pytest.raises(UserError, match="got tuple"):
        model.translate(["Open"], memory=[("Open", "開け")])


def test_command_keeps_one_line_per_line_and_counts_bands(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Two lines\n\nOpen the file...\nOpen the door\nhello\n")
    arguments = ["translate", STORED_MODEL_DIRECTORY, "-i", "a.txt", "--memory", "tm.csv"]
    assert invoke_cli(*arguments).split("\n")[:3] == ["一 二", "", "ファイルを開く..."]
    assert "exact 1, repaired 1, 85-99% 0, 70-84% 0, under 70% 1, no match 1." in caplog.text
    exact, _, _, fuzzy, unmatched = map(json.loads, invoke_cli(*arguments, "--json").splitlines())
    assert (exact["text"], exact["log_probability"], unmatched["match"]) == ("一\n二", None, None)
    assert fuzzy["log_probability"] < 0
    expected = {"source": "Open the file", "target": "ファイルを開く", "similarity": 66, "origin": "tm.csv"}
    assert fuzzy["match"] == expected | {"kind": "fuzzy"}
    with pytest.raises(UserError, match="would be overwritten"):
        invoke_cli(*arguments, "-o", "tm.csv")


def test_po_file_uses_its_own_entries_and_records_the_match_once(model, tmp_path):
    path = tmp_path / "a.po"
    finished = 'msgid ""\nmsgstr "Language: ja\\nContent-Type: text/plain; charset=UTF-8\\n"\n\n'
    finished += 'msgid "Save\\nall"\nmsgstr "全て\\n保存"\n\n'
    path.write_text(finished + '#: a.c:1\nmsgid "Save\\nall:"\nmsgstr ""\n')
    comments = "# taiyaku: 99% match in a.po\n# taiyaku: source: Save\\nall\n# taiyaku: target: 全て\\n保存\n"
    expected = finished + comments + '#: a.c:1\n#, fuzzy\nmsgid "Save\\nall:"\nmsgstr ""\n"全て\\n"\n"保存:"\n'
    for _ in range(2):
        model.translate_file(path, path, refill_fuzzy=True)
        assert path.read_text() == expected


def test_xliff1_records_the_match_in_alt_trans(model, tmp_path):
    (tmp_path / "a.xlf").write_text(
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        '<file source-language="en" target-language="ja"><body>'
        '<trans-unit id="1"><source>R &amp; <g id="1">D</g></source>'
        '<target><g id="1">開発</g>&amp;研究</target></trans-unit>'
        '<trans-unit id="2"><source>R &amp; <g id="7">D</g></source><note>n</note></trans-unit></body></file></xliff>'
    )
    model.translate_file("a.xlf", "b.xlf")
    assert (
        '><g id="7">開発</g>&amp;研究</target><alt-trans match-quality="100%" origin="a.xlf">'
        "<source>R &amp; D</source><target>開発&amp;研究</target></alt-trans><note>"
    ) in (tmp_path / "b.xlf").read_text()


@pytest.mark.parametrize("container", ["", '<m:matches xmlns:m="urn:oasis:names:tc:xliff:matches:2.0"/>'])
def test_xliff2_records_matches_in_one_element_that_refers_to_segments(model, tmp_path, container):
    (tmp_path / "a.xlf").write_text(
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="ja"><file id="f">'
        f'<unit id="u">{container}<segment><source>Open the file</source></segment>'
        '<segment id="s1"><source>Open the file:</source></segment></unit></file></xliff>'
    )
    model.translate_file("a.xlf", "b.xlf", memory="tm.csv")
    matches, *segments = etree.parse("b.xlf").find(".//{*}unit")
    assert [segment.get("id") for segment in segments] == ["s2", "s1"]
    assert [(match.get("ref"), match.get("similarity")) for match in matches] == [("#s2", "100"), ("#s1", "99")]
    assert matches[0].findtext("{urn:oasis:names:tc:xliff:document:2.0}target") == "ファイルを開く"


def test_server_reports_matches_in_both_directions(model):
    requests = [{"json": {"q": ["Open the file", "hello"], **EN_JA}}, {"json": {"q": "ファイルを開く", "source": "ja"}}]
    forward, backward = (response.json() for response in send_concurrently(requests, model, memory="tm.csv"))
    assert [match and match["similarity"] for match in forward["match"]] == [100, None]
    assert backward["translatedText"] == "Open the file"


def test_suggestion_applies_at_once_and_after_a_restart(model, tmp_path):
    from starlette.testclient import TestClient

    from taiyaku.server import create_app

    options = {"memory": ["tm.csv"], "suggestions": "fixes.jsonl", "api_key": "k"}
    request = {"q": "Open the file", "api_key": "k", **EN_JA}
    client = TestClient(create_app(model, **options))
    assert client.post("/suggest", data=request | {"s": "開け"}).json() == {"success": True}
    assert client.post("/translate", json=request).json()["translatedText"] == "開け"
    for change, status in [
        ({"api_key": "x"}, 403),
        ({"s": " "}, 400),
        ({"s": "a" * 10_001}, 400),
        ({"source": "auto"}, 400),
    ]:
        assert client.post("/suggest", json=request | {"s": "no"} | change).status_code == status
    assert client.get("/suggest", params=request | {"s": "no"}).status_code == 405
    with (tmp_path / "fixes.jsonl").open("a") as file:
        file.write('{"source": "en", "tar')
    response = TestClient(create_app(model, **options)).post("/translate", json=request).json()
    assert (response["translatedText"], response["match"]["origin"]) == ("開け", "fixes.jsonl")
    assert list(read_pairs("fixes.jsonl", ReaderOptions("en", "ja"))) == [("Open the file", "開け")]


def test_suggestions_are_refused_without_a_file(model):
    [response] = send_concurrently([{"url": "/suggest", "json": {"q": "a", "s": "b", **EN_JA}}], model)
    assert response.status_code == 403
