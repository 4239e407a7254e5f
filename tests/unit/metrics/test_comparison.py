import pytest
from metrics_support import JAPANESE, corrupt_lines

from taiyaku import score
from taiyaku.metrics.comparison import compare_systems
from taiyaku.metrics.evaluation_set import EvaluationSet
from taiyaku.text.words import split_words


def test_comparison_has_seed_means_differences_and_length_bins():
    seed_outputs = [corrupt_lines(JAPANESE, "ja", kind) for kind in ("dropped", "repeated")]
    comparison = compare_systems({"a": seed_outputs, "b": [JAPANESE]}, EvaluationSet([JAPANESE], "ja"))
    first_bleu, second_bleu = (score(lines, JAPANESE, "ja").bleu for lines in seed_outputs)
    bleu = comparison.systems["a"].scores["bleu"]
    assert bleu.mean == pytest.approx((first_bleu + second_bleu) / 2)
    assert bleu.std == pytest.approx(abs(first_bleu - second_bleu) / 2**0.5)

    [difference] = comparison.differences
    assert (difference.system, difference.baseline) == ("b", "a")
    assert difference.tests["bleu"].difference == pytest.approx(100 - bleu.mean)

    lengths = [len(split_words(line, "ja")) for line in JAPANESE]
    assert sum(comparison.length_bin_sizes.values()) == len(JAPANESE)
    for label, size in comparison.length_bin_sizes.items():
        bounds = [int(bound) for bound in label.split("–")]
        assert size == sum(bounds[0] <= length <= bounds[-1] for length in lengths)


def test_length_bins_do_not_depend_on_outputs():
    evaluation_set = EvaluationSet([["a b"], ["a b c d e"]], "en")
    assert compare_systems({"x": [["a b c d e"]]}, evaluation_set).length_bin_sizes == {"2": 1}
