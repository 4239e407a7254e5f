import random

import pytest
import sacrebleu
from metrics_support import ENGLISH, JAPANESE, corrupt_lines
from sacrebleu.metrics.lib_ter import BeamEditDistance, translation_edit_rate

from taiyaku import score
from taiyaku.metrics.comparison import compare_systems
from taiyaku.metrics.edit_distance import DistanceMatrix
from taiyaku.metrics.evaluation_set import EvaluationSet
from taiyaku.metrics.ter import count_edits
from taiyaku.text.words import split_words


def generate_words(generator, length, vocabulary_size):
    return [chr(65 + generator.randrange(vocabulary_size)) for _ in range(length)]


def test_edit_counts_equal_sacrebleu_on_random_sentences():
    generator = random.Random(0)
    for _ in range(200):
        vocabulary_size = generator.choice([2, 5, 12])
        hypothesis, reference = (generate_words(generator, generator.randrange(14), vocabulary_size) for _ in range(2))
        assert count_edits(hypothesis, reference) == translation_edit_rate(hypothesis, reference)[0]


@pytest.mark.parametrize("lengths", [(70, 70), (30, 110), (110, 30), (2, 150), (150, 2)])
def test_banded_distance_equals_sacrebleu(lengths):
    generator = random.Random(0)
    for _ in range(5):
        words = generate_words(generator, 200, 30)
        offset = generator.randrange(15, 45)
        hypothesis, reference = words[: lengths[0]], words[offset : offset + lengths[1]]
        expected, _ = BeamEditDistance(reference)(hypothesis)
        assert DistanceMatrix("".join(hypothesis), "".join(reference)).distance == expected


def test_edit_count_equals_sacrebleu_outside_band_and_past_candidate_limit():
    words = [str(index) for index in range(60)]
    for hypothesis, reference in [
        (words[:38], words[30:] + words[:3]),
        (list("ab" * 9 + "c" * 9), list("c" * 9 + "ba" * 9)),
    ]:
        assert count_edits(hypothesis, reference) == translation_edit_rate(hypothesis, reference)[0]


def test_english_equals_sacrebleu_with_two_references():
    hypotheses = ["", *(line.upper() for line in corrupt_lines(ENGLISH, "en", "repeated")[1:])]
    reference_sets = [ENGLISH, corrupt_lines(ENGLISH, "en", "dropped")]
    expected = sacrebleu.corpus_ter(hypotheses, reference_sets).score
    assert score(hypotheses, ENGLISH, "en", extra_references=reference_sets[1:]).ter == pytest.approx(expected)


def test_japanese_equals_sacrebleu_on_segmented_text():
    hypotheses = corrupt_lines(JAPANESE, "ja", "dropped")
    segmented = [[" ".join(split_words(line, "ja")) for line in lines] for lines in (hypotheses, JAPANESE)]
    assert score(hypotheses, JAPANESE, "ja").ter == pytest.approx(
        sacrebleu.corpus_ter(segmented[0], segmented[1:]).score
    )


@pytest.mark.parametrize(
    ("language", "hypothesis", "reference", "expected"),
    [
        ("ja", "魚を猫が食べた。", "猫が魚を食べた。", 100 / 7),
        ("zh", "我喜欢狗。", "我喜欢猫。", 20),
        ("en", "a b", "", 100),
    ],
)
def test_known_values(language, hypothesis, reference, expected):
    assert score([hypothesis], [reference], language).ter == pytest.approx(expected)


def test_line_of_ten_thousand_words():
    reference = [str(index) for index in range(10_000)]
    assert count_edits([*reference[3:8], *reference[:3], *reference[8:-1]], reference) == 2


def test_comparison_tests_difference():
    hypotheses = corrupt_lines(ENGLISH, "en", "dropped")
    [difference] = compare_systems({"a": [ENGLISH], "b": [hypotheses]}, EvaluationSet([ENGLISH], "en")).differences
    assert difference.tests["ter"].difference == pytest.approx(score(hypotheses, ENGLISH, "en").ter)
