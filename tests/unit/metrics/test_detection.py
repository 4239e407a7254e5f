import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from metrics_support import ENGLISH, JAPANESE

from taiyaku.metrics.detection import compute_auc, detection_table

SCORE_LISTS = st.lists(st.integers(0, 5), min_size=1)


@given(SCORE_LISTS, SCORE_LISTS)
def test_auc_is_fraction_of_correctly_ranked_pairs(negatives, positives):
    outcomes = [(positive > negative) + (positive == negative) / 2 for negative in negatives for positive in positives]
    assert compute_auc(negatives, positives) == pytest.approx(np.mean(outcomes))


def test_length_matching_reduces_length_ratio_to_chance():
    def compute_risks(sources, translations):
        return [-len(translation) / len(source) for source, translation in zip(sources, translations, strict=True)]

    scores = detection_table(compute_risks, ENGLISH, JAPANESE, "ja")["dropped"]
    assert scores["auc"] == pytest.approx(scores["length_auc"], abs=0.002)
    assert scores["auc"] > 0.85
    assert scores["matched_auc"] == pytest.approx(0.5, abs=0.06)


def test_length_matching_does_not_affect_oracle():
    scores = detection_table(lambda _, texts: [text not in JAPANESE for text in texts], ENGLISH, JAPANESE, "ja")
    assert scores["repeated"]["auc"] == scores["repeated"]["matched_auc"] == 1
    assert scores["repeated"]["length_auc"] > 0.7
