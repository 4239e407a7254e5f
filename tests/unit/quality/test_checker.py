import pytest
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY

import taiyaku
from taiyaku.quality.features import find_repeated_phrases

SOURCE = "We proposed a simple method for parsing."
TARGET = "我々は構文解析のための単純な手法を提案した。"


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("", ""),
        ("%s", "%s"),
        ("<b>Hi</b> {x}", "<b>やあ</b>"),
        (SOURCE * 60, TARGET * 60),
        ("x" * 3000, "x" * 3000),
        ("a", TARGET * 60),
        ("\ue001", "か\u3099"),
        ("▁", "▁"),
    ],
    ids=range(8),
)
def test_error_spans_index_original_text(model, source, translation):
    [verdict] = model.check([source], [translation])
    assert 0 <= verdict.risk <= 1
    for span in verdict.issues:
        assert (source if span.side == "source" else translation)[span.start : span.end] == span.text != ""


def test_repeated_phrase_features_mark_second_occurrence():
    repeats = find_repeated_phrases(["a", "big", "cat", "and", "big", "cat"])
    assert repeats[:4].tolist() == [[0, 0, 0]] * 4
    assert repeats[4:].tolist() == [[2, 6, 2 / 3]] * 2


@pytest.fixture(scope="module")
def model():
    return taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")


def test_text_outside_domain_gets_only_rules(model):
    source = "Quarterly revenue grew by 12% in Brazil."
    correct, wrong = model.check([source] * 2, [f"ブラジルの四半期収益は{number}%増えた。" for number in (12, 21)])
    assert (correct.judged, correct.flagged, correct.issues) == (False, False, [])
    assert (wrong.judged, wrong.flagged, [issue.text for issue in wrong.issues]) == (False, True, ["21"])


def test_lexicon_finds_shifted_file(model):
    prefix = FORMAT_1_DIRECTORY / "corpora" / "abstracts-dev"
    sources, translations = (prefix.with_suffix(suffix).read_text("utf-8").splitlines() for suffix in (".en", ".ja"))
    verdicts = taiyaku.check(sources[:20], translations[:10] + translations[11:21], model=model)
    is_shifted = [any(issue.kind == "shifted" for issue in verdict.issues) for verdict in verdicts]
    assert is_shifted[:19] == [False] * 10 + [True] * 9
