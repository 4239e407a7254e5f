import random

import numpy as np
import pytest

from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.training.cleaning import misalignment
from taiyaku.training.cleaning.cleaner import CorpusCleaner
from taiyaku.training.cleaning.noise_rates import compute_noise_probabilities
from taiyaku.training.cleaning.reasons import DropReason
from taiyaku.training.cleaning.stems import hash_stems

PAIRS = generate_pairs(1500, seed=0)


def compute_reasons(pairs, is_full=True):
    cleaner = CorpusCleaner(is_full)
    list(cleaner.scan_pairs(pairs))
    return cleaner.compute_drop_reasons()


def shift_targets(pairs, is_shifted):
    return [
        (source, pairs[(index + 1) % len(pairs)][1] if is_shifted[index] else target)
        for index, (source, target) in enumerate(pairs)
    ]


def generate_unique_word_pairs(count, word_count):
    """Return pairs of random words, which no other pair has."""
    generator = random.Random(0)

    def generate_text():
        return " ".join("".join(generator.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(word_count))

    return [(generate_text(), generate_text()) for _ in range(count)]


@pytest.mark.parametrize("pair_count", [0, 1, 50, 1500])
def test_clean_corpus_loses_no_pair(pair_count):
    assert compute_reasons(PAIRS[:pair_count]).tolist() == [DropReason.NONE] * pair_count


@pytest.mark.parametrize(
    "is_shifted",
    [np.random.default_rng(0).random(1500) < 0.3, np.arange(1500) % 500 < 150, np.arange(1500) > 500],
    ids=["scattered", "runs", "majority"],
)
def test_shifted_pairs_are_misaligned(is_shifted):
    reasons = compute_reasons(shift_targets(PAIRS, is_shifted))
    assert np.mean(reasons[is_shifted] == DropReason.MISALIGNED) > 0.95
    assert np.mean(reasons[~is_shifted] != DropReason.NONE) < 0.01


def test_memorized_rare_words_do_not_hide_misalignment():
    is_shifted = np.arange(1500) % 4 == 0
    pairs = [
        (f"{source} {source_words}", f"{target} {target_words}")
        for (source, target), (source_words, target_words) in zip(
            shift_targets(PAIRS, is_shifted), generate_unique_word_pairs(1500, 5), strict=True
        )
    ]
    assert np.mean(compute_reasons(pairs)[is_shifted] == DropReason.MISALIGNED) > 0.9


def test_documents_outside_classifier_sample_are_kept(monkeypatch):
    """Each of four documents translates the same terms in its own way, and the classifier sees two of them."""
    monkeypatch.setattr(misalignment, "MAX_LEXICON_PAIRS", 512)
    monkeypatch.setattr(misalignment, "MAX_SAMPLE_PAIRS", 512)
    terms = generate_unique_word_pairs(64, 1)
    generator = random.Random(0)
    pairs = []
    for index in range(1024):
        term_ids = generator.sample(range(16), 4)
        source = " ".join(terms[term_id][0] for term_id in term_ids)
        target = " ".join(terms[index // 256 * 16 + term_id][1] for term_id in term_ids)
        pairs.append((source, target))
    assert DropReason.MISALIGNED not in compute_reasons(pairs)


def test_list_of_unknown_terms_is_kept():
    assert not compute_reasons(PAIRS + generate_unique_word_pairs(300, 2)).any()


def test_wholly_shifted_corpus_is_kept_with_warning(caplog):
    assert DropReason.MISALIGNED not in compute_reasons(shift_targets(PAIRS, [True] * 1500))
    assert "not shifted by a line" in caplog.text


def test_only_later_occurrences_of_whole_pair_are_duplicates():
    pairs = [("Open", "Öffnen"), ("Open", "Offen"), ("Open", "Öffnen"), ("Open", "")]
    assert compute_reasons(pairs).tolist() == [0, 0, DropReason.DUPLICATE, DropReason.BLANK]
    assert compute_reasons(pairs, is_full=False).tolist() == [0, 0, 0, DropReason.BLANK]


def test_length_ratio_is_relative_to_corpus():
    long_target_pairs = [(source, target * 8) for source, target in PAIRS[:50]]
    assert np.flatnonzero(compute_reasons(PAIRS[50:100] + long_target_pairs[:1])).tolist() == [50]
    assert compute_reasons(long_target_pairs + PAIRS[50:51]).tolist() == [0] * 50 + [DropReason.LENGTH_RATIO]


def test_abbreviation_is_not_extreme():
    assert not compute_reasons([*PAIRS[:50], ("FAQ", "よくある質問と回答")]).any()


def test_weak_evidence_counts_only_within_run():
    log_ratios = np.full(3000, -4.0)
    log_ratios[100] = 2
    log_ratios[980:1030] = 2
    assert np.flatnonzero(compute_noise_probabilities(log_ratios) > 0.5).tolist() == list(range(980, 1030))


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [("", 0), ("...", 0), ("Привет, мир", 2), ("表をファイルに保存", 6), ("किताब पढ़ो", 2), ("ภาษา", 4), ("𠮷😀", 2)],
)
def test_stems_are_found_in_any_script(text, expected_count):
    assert hash_stems(["a b", text, "c"]).lengths.tolist() == [2, expected_count, 1]


def test_stems_ignore_case_width_accelerators_and_endings():
    assert hash_stems(["Trans_lated ２０ Café"]).ids.tolist() == hash_stems(["cafe 20 translation"]).ids.tolist()
