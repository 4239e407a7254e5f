import unicodedata

import pytest
import sacrebleu
from metrics_support import ENGLISH, JAPANESE, corrupt_lines

from taiyaku import UserError, score
from taiyaku.metrics.scores import compute_bleu, compute_bleu_stats, compute_chrf, compute_chrf_stats, count_repetitions


@pytest.mark.parametrize(("language", "references"), [("ja", JAPANESE), ("en", ENGLISH)])
def test_bleu_and_chrf_equal_sacrebleu(language, references):
    hypotheses = ["", *corrupt_lines(references, language, "dropped")[1:]]
    metric = sacrebleu.BLEU(trg_lang=language)
    expected = metric.corpus_score(hypotheses, [references])
    scores = score(hypotheses, references, lang=language)
    assert scores.bleu == pytest.approx(expected.score)
    assert scores.bleu == compute_bleu(compute_bleu_stats(hypotheses, references, language).sum(0))
    assert scores.chrf == pytest.approx(sacrebleu.corpus_chrf(hypotheses, [references]).score)
    assert scores.chrf == compute_chrf(compute_chrf_stats(hypotheses, references).sum(0))
    assert scores.length_ratio == pytest.approx(expected.ratio)
    assert scores.signature == f"{metric.get_signature()}|norm:nfc"


def test_bleu_and_chrf_equal_sacrebleu_with_two_references():
    hypotheses = corrupt_lines(ENGLISH, "en", "dropped")
    reference_sets = [corrupt_lines(ENGLISH, "en", "repeated"), corrupt_lines(ENGLISH, "en", "dropped, fluent")]
    metric = sacrebleu.BLEU()
    expected = metric.corpus_score(hypotheses, reference_sets)
    scores = score(hypotheses, reference_sets[0], "en", extra_references=reference_sets[1:])
    assert scores.bleu == pytest.approx(expected.score)
    assert scores.length_ratio == pytest.approx(expected.ratio)
    assert scores.chrf == pytest.approx(sacrebleu.corpus_chrf(hypotheses, reference_sets).score)
    assert scores.signature == f"{metric.get_signature()}|norm:nfc"


def test_each_sentence_is_scored_against_its_best_reference():
    hypotheses = ["the cat sat sat down", "a dog ran ran away"]
    scores = score(hypotheses, [hypotheses[0], "x y"], "en", extra_references=[["x y", hypotheses[1]]])
    assert [scores.bleu, scores.chrf, scores.ribes, scores.exact] == pytest.approx([100] * 4)
    assert scores.rep == 0
    assert scores.length_ratio == 1


@pytest.mark.parametrize(
    ("alias", "language", "hypothesis", "reference"),
    [
        ("jpn", "ja", "私は猫が好きです。", "私は犬が好きです。"),
        ("zho", "zh", "我非常喜欢小猫。", "我非常喜欢小狗。"),
        ("tha", "th", "ฉันชอบแมว", "ฉันชอบหมา"),
    ],
)
def test_three_letter_code_scores_as_two_letter_code(alias, language, hypothesis, reference):
    scores = score([hypothesis], [reference], alias)
    assert scores == score([hypothesis], [reference], language)
    assert scores.bleu > 0


def test_decomposed_text_scores_as_composed_text():
    composed = ["データがダウンロードできません。"]
    decomposed = [unicodedata.normalize("NFD", composed[0])]
    expected = score(composed, composed, "ja")
    assert score(decomposed, composed, "ja") == expected
    assert score(composed, decomposed, "ja") == expected


def test_exact_match_is_percentage():
    assert score(["a b ", "a B", "c", ""], ["a b", "a b", "d", "e"], "en").exact == 25


def test_rep_counts_only_repetitions_absent_from_reference():
    hypotheses = ["a b a b c", "a a b", "a a a", "very very good", "x y z"]
    references = ["a b c", "a b", "a", "very very good", "a"]
    assert count_repetitions(hypotheses, references, "en").tolist() == [1, 2, 6, 0, 0]
    assert score(hypotheses, references, "en").rep == pytest.approx(100 * 9 / 10)


@pytest.mark.parametrize(
    ("hypotheses", "references", "options", "message"),
    [
        (["a"], ["a", "b"], {}, "1 hypotheses and 2 references"),
        ([], [], {}, "no sentences"),
        ("ab", "ab", {}, "hypotheses must be a list"),
        (["a"], ["a"], {"extra_references": ["b"]}, "extra_references"),
        (["a"], ["a"], {"extra_references": [["b", "c"]]}, "1 hypotheses and 2 references"),
        (["a"], ["a"], {"sources": ["b", "c"]}, "2 sources and 1 references"),
    ],
)
def test_invalid_input_raises_user_error(hypotheses, references, options, message):
    with pytest.raises(UserError, match=message):
        score(hypotheses, references, "en", **options)
