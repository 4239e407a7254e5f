import numpy as np
import pytest
from model_support import CPU, LANGUAGE_PAIR, VOCAB_SIZES, WORD_IDS, generate_sentences, make_identity_lexicon

from taiyaku.data.sequences import PackedSequences
from taiyaku.models.lexicon_training import train_lexicon
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS, SpecialTokens

CIPHER = dict(zip(WORD_IDS, reversed(WORD_IDS), strict=True))
FIRST_ID, SECOND_ID = WORD_IDS[:2]


@pytest.fixture(scope="module")
def cipher_lexicon():
    sources = generate_sentences([3, 4, 5, 6] * 50)
    targets = [[CIPHER[token_id] for token_id in reversed(source)] for source in sources]
    corpus = {"a": PackedSequences.from_lists(sources), "b": PackedSequences.from_lists(targets)}
    return train_lexicon(corpus, VOCAB_SIZES, LANGUAGE_PAIR, DEFAULT_SPECIAL_TOKENS, CPU)


def test_training_recovers_cipher(cipher_lexicon):
    assert cipher_lexicon.candidate_ids["a"][WORD_IDS, 0].tolist() == list(CIPHER.values())


def test_training_aligns_low_ids_and_skips_high_special_ids():
    special_tokens = SpecialTokens(pad_id=5, unk_id=4, bos_id=5, eos_id=3, placeholder_ids={})
    words = PackedSequences.from_lists([[0], [1], [2], [0, 1]] * 5)
    lexicon = train_lexicon({"a": words, "b": words}, {"a": 6, "b": 6}, LANGUAGE_PAIR, special_tokens, CPU)
    assert lexicon.candidate_ids["a"][:3, 0].tolist() == [0, 1, 2]
    assert (lexicon.probabilities["a"][:3, 0] > 0.5).all()
    assert not lexicon.probabilities["a"][3:].any()


def test_coverage_counts_only_translations_in_paired_sentence(cipher_lexicon):
    sources = PackedSequences.from_lists([[FIRST_ID, SECOND_ID], []])
    targets = PackedSequences.from_lists([[CIPHER[FIRST_ID]], [CIPHER[SECOND_ID]]])
    covered, total = cipher_lexicon.compute_coverage("a", sources, targets)
    assert covered[0] > 0.7
    assert covered[1] < 0.1
    assert (total > 0.7).all()


def test_alignment_scores_link_translations_and_placeholders(cipher_lexicon):
    placeholder_id = min(DEFAULT_SPECIAL_TOKENS.placeholder_ids.values())
    source_ids = [FIRST_ID, SECOND_ID, placeholder_id]
    target_ids = [placeholder_id, CIPHER[FIRST_ID]]
    scores = cipher_lexicon.compute_alignment_scores(LANGUAGE_PAIR, source_ids, target_ids, DEFAULT_SPECIAL_TOKENS)
    assert (scores > 0.5).tolist() == [[False, False, True], [True, False, False]]


def test_merge_adds_older_translations_at_half_weight(cipher_lexicon):
    newer = make_identity_lexicon()
    merged = newer.merge_with(cipher_lexicon)
    assert merged.candidate_ids["a"][FIRST_ID, :2].tolist() == [FIRST_ID, CIPHER[FIRST_ID]]
    assert merged.probabilities["a"][FIRST_ID, 1] == cipher_lexicon.probabilities["a"][FIRST_ID, 0] / 2
    np.testing.assert_array_equal(newer.merge_with(newer).probabilities["a"], newer.probabilities["a"])


@pytest.mark.parametrize("table_bytes", [1, 200, 1 << 20])
def test_coverage_does_not_depend_on_block_size(cipher_lexicon, table_bytes, monkeypatch):
    monkeypatch.setattr("taiyaku.models.lexicon.PRESENCE_TABLE_BYTES", table_bytes)
    sources = [[], *generate_sentences([3, 9, 1, 4] * 5), []]
    targets = sources[::-1]
    covered, _ = cipher_lexicon.compute_coverage("a", *map(PackedSequences.from_lists, (sources, targets)))
    expected = [
        cipher_lexicon.probabilities["a"][token_id] @ np.isin(cipher_lexicon.candidate_ids["a"][token_id], target)
        for source, target in zip(sources, targets, strict=True)
        for token_id in source
    ]
    assert max(expected) > 0.5
    np.testing.assert_allclose(covered, expected, atol=1e-6)
