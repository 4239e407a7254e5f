"""What a trained model returns through Python."""

import numpy as np
import pytest

import taiyaku
from taiyaku.metrics.detection import detection_table

SOURCE = "We proposed a simple method for parsing."
TARGET = "我々は構文解析のための単純な手法を提案した。"


@pytest.fixture(scope="module")
def test_set(corpus_directory):
    return {
        language: (corpus_directory / f"test.{language}").read_text(encoding="utf-8").splitlines()
        for language in ("en", "ja")
    }


def test_model_translates_both_directions(model, test_set):
    assert taiyaku.score(model.translate(test_set["en"]), test_set["ja"], lang="ja").bleu > 90
    assert taiyaku.score(model.translate(test_set["ja"], "JA", "en_US"), test_set["en"], lang="en").bleu > 80


def test_only_blank_lines_have_empty_translations(model):
    translations = model.translate([SOURCE, "", "never", "𠮷", ".", "</s>", "\x00"])
    assert translations[:2] == [TARGET, ""]
    assert all(translations[2:])
    assert not any(marker in text for text in translations for marker in ("<unk>", "⁇", "<0x", "\ufffd"))
    assert model.translate([]) == []


def test_paragraph_is_translated_sentence_by_sentence(model, test_set):
    assert model.translate([" ".join(test_set["en"] * 2)]) == ["".join(model.translate(test_set["en"])) * 2]


def test_translation_does_not_depend_on_batch(model, test_set):
    assert [model.translate([line])[0] for line in test_set["en"][:30]] == model.translate(test_set["en"])[:30]


@pytest.mark.parametrize("plain", [False, True])
def test_n_best_starts_with_best_and_has_no_duplicates(model, test_set, plain):
    results = model.translations(test_set["en"][:20], n_best=5, plain=plain)
    assert [result.n_best[0].text for result in results] == model.translate(test_set["en"][:20], plain=plain)
    assert all(1 < len(result.n_best) == len({scored.text for scored in result.n_best}) for result in results)


def test_model_learns_to_position_placeholders_and_terms(model):
    assert model.translate([SOURCE.replace("parsing", "%s")]) == [TARGET.replace("構文解析", "%s")]
    assert model.translate([SOURCE], glossary={"parsing": "パージング𠮷"}) == [
        TARGET.replace("構文解析", "パージング𠮷")
    ]


def test_attention_and_lexicon_align_tags(model):
    source = SOURCE.replace("method", "<b>method</b>")
    target = TARGET.replace("手法", "<b>手法</b>")
    assert model.translate([source]) == [target]
    assert model.translate([target], "ja") == [source]


def test_check_locates_omissions_and_repeats(model):
    source = f"  {SOURCE}"
    translations = [TARGET, TARGET.replace("構文解析のための", ""), TARGET.replace("単純な", "単純な単純な"), ""]
    correct, omitted, repeated, empty = model.check([source] * 4, translations)
    assert (correct.flagged, correct.issues) == (False, [])
    assert correct.risk < min(omitted.risk, repeated.risk)
    assert any(span.kind == "omitted" and "parsing" in source[span.start : span.end] for span in omitted.issues)
    assert any(span.kind == "repeated" and span.text in "単純な単純な" for span in repeated.issues)
    assert (empty.risk, empty.issues[0].text) == (1, SOURCE)


def test_check_detects_phrase_level_errors(model, test_set):
    def compute_risks(sources, translations):
        return [verdict.risk for verdict in model.check(sources, translations)]

    table = detection_table(compute_risks, test_set["en"], test_set["ja"], "ja")
    assert min(row["auc"] for row in table.values()) > 0.93


def test_embeddings_are_unit_vectors_independent_of_batch(model, test_set):
    vectors = model.embed(test_set["ja"], lang="ja")
    assert vectors.shape == (100, 64)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert np.allclose(model.embed(test_set["ja"][:1], lang="ja"), vectors[0], atol=1e-5)
    assert not np.allclose(vectors[0], vectors[1], atol=1e-2)
