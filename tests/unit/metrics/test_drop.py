import random

import numpy as np
import pytest

from taiyaku import UserError, score
from taiyaku.metrics import drop
from taiyaku.metrics.comparison import compare_systems
from taiyaku.metrics.evaluation_set import EvaluationSet

requires_aligner = pytest.mark.skipif(not drop.is_aligner_installed(), reason="needs eflomal")


def generate_word_for_word_pairs(count):
    generator = random.Random(1)
    sentences = [generator.sample(range(20), 4) for _ in range(count)]
    return [tuple(" ".join(f"{side}{word}" for word in sentence) for side in "st") for sentence in sentences]


def remove_last_word(line):
    return line.rsplit(" ", 1)[0]


TRAIN_PAIRS = generate_word_for_word_pairs(140)[40:]
SOURCES = [source for source, _ in generate_word_for_word_pairs(40)]
REFERENCES = [target for _, target in generate_word_for_word_pairs(40)]


@requires_aligner
def test_drop_is_percentage_of_aligned_source_words_omitted():
    hypotheses = ["", *map(remove_last_word, REFERENCES[1:])]
    scores = score(hypotheses, REFERENCES, "de", sources=SOURCES, train_pairs=TRAIN_PAIRS)
    assert scores.drop == pytest.approx(100 * (4 + 39) / 160, abs=2)
    assert scores.drop_spread < 2


@requires_aligner
def test_word_that_one_reference_omits_is_not_required():
    shortened = list(map(remove_last_word, REFERENCES))
    scores = score(shortened, REFERENCES, "de", sources=SOURCES, train_pairs=TRAIN_PAIRS, extra_references=[shortened])
    assert scores.drop == 0


@pytest.fixture
def positional_aligner(monkeypatch):
    """Align source word i if the target has a word i. Like eflomal, return no links for an overlong pair."""

    def align_source_words(tokenized_pairs):
        return {
            pair: set(range(min(map(len, sides)))) if max(map(len, sides)) < 1024 else set()
            for pair, sides in tokenized_pairs.items()
        }

    monkeypatch.setattr(drop, "is_aligner_installed", lambda: True)
    monkeypatch.setattr(drop, "_align_source_words", align_source_words)


@pytest.mark.parametrize("overlong_side", ["sources", "references", "hypotheses"])
def test_overlong_line_is_excluded_and_counted(positional_aligner, caplog, overlong_side):
    lines = {"sources": ["a b c d"] * 2, "references": ["A B C D"] * 2, "hypotheses": ["A B C", "A"]}
    lines[overlong_side][1] = "x " * 1024
    assert score(**lines, lang="de").drop == 25
    assert "DROP excludes 1 of 2 lines" in caplog.text


@requires_aligner
def test_line_at_word_limit_is_aligned():
    words = [f"w{index % 50}" for index in range(drop.MAX_ALIGNED_WORDS)]
    aligned_positions = drop._align_source_words({("source", "target"): (words, words[:4])})
    assert aligned_positions["source", "target"]


@requires_aligner
def test_only_overlong_lines_raise_user_error():
    with pytest.raises(UserError, match="1,023 words"):
        score(["a"], ["a " * 1100], "en", sources=["b " * 1100])


def test_missing_aligner_names_extra(monkeypatch, caplog):
    monkeypatch.setattr(drop, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="'align' extra"):
        score(["a"], ["a"], "en", sources=["b"])
    comparison = compare_systems({"x": [["a"]]}, EvaluationSet([["a"]], "en", sources=["b"]))
    assert "drop" not in comparison.systems["x"].scores
    assert "'align' extra" in caplog.text


def test_train_sample_is_seeded_uniform_and_has_no_blank_side():
    pairs = [(str(number), "x" if number % 2 else " ") for number in range(2000)]
    sample = drop.sample_train_pairs(iter(pairs), 100)
    assert sample == drop.sample_train_pairs(pairs, 100)
    assert len(set(sample)) == 100
    assert all(target == "x" for _, target in sample)
    assert 800 < np.mean([int(source) for source, _ in sample]) < 1200
