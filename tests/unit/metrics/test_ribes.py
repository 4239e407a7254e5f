import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taiyaku import score
from taiyaku.metrics.ribes import compute_sentence_ribes

WORD_LISTS = st.lists(st.sampled_from("abcd"), max_size=10)


@pytest.mark.parametrize(
    ("hypothesis", "reference", "expected"),
    [
        ("a c b d", "a b c d", 100 * 5 / 6),
        ("", "a b", 0),
        ("Word", "word", 100),
        ("a", "a b", 0),
        ("a b x", "a b c d", 100 * (2 / 3) ** 0.25 * math.exp(1 - 4 / 3) ** 0.1),
    ],
)
def test_ribes_of_small_cases(hypothesis, reference, expected):
    assert score([hypothesis], [reference], "en").ribes == pytest.approx(expected)


def find_occurrences(context, words):
    return [index for index in range(len(words)) if words[index : index + len(context)] == context]


def align_by_definition(hypothesis, reference, index):
    for width in range(len(hypothesis)):
        for start in (index - width, index):
            context = hypothesis[start : start + width + 1] if start >= 0 else []
            occurrences = find_occurrences(context, reference)
            if len(context) > width and len(find_occurrences(context, hypothesis)) == len(occurrences) == 1:
                return occurrences[0] + index - start
    return None


def compute_ribes_by_definition(hypothesis, reference):
    alignments = [align_by_definition(hypothesis, reference, index) for index in range(len(hypothesis))]
    positions = [position for position in alignments if position is not None]
    if len(positions) < 2:
        return 0
    ascending_fraction = np.mean([first < second for first, second in combinations(positions, 2)])
    brevity_penalty = min(1, math.exp(1 - len(reference) / len(hypothesis)))
    return ascending_fraction * (len(positions) / len(hypothesis)) ** 0.25 * brevity_penalty**0.1


@settings(max_examples=150)
@given(WORD_LISTS, WORD_LISTS.filter(lambda words: len(words) > 1))
def test_ribes_equals_its_definition(hypothesis, reference):
    expected = compute_ribes_by_definition(hypothesis, reference)
    assert compute_sentence_ribes(hypothesis, reference) == pytest.approx(expected)
