import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from model_support import make_small_batch

from taiyaku.data.batching import make_training_batches, round_to_bucket
from taiyaku.data.sequences import PackedSequences


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 60)), min_size=1),
    st.sampled_from([(4, "sentences"), (128, "tokens")]),
    st.booleans(),
)
def test_epoch_contains_each_pair_once_within_batch_size(pair_lengths, limit, use_length_buckets):
    batch_size, batch_unit = limit
    corpus = {
        "a": PackedSequences.from_lists([[30] * length for length, _ in pair_lengths]),
        "b": PackedSequences.from_lists([[30] * length for _, length in pair_lengths]),
    }
    batches = make_training_batches(corpus, batch_size, batch_unit, np.random.default_rng(0), use_length_buckets)
    assert sorted(np.concatenate(batches)) == list(range(len(pair_lengths)))
    for rows in batches:
        row_size = 1 if batch_unit == "sentences" else 1 + max(max(pair_lengths[row]) for row in rows)
        assert len(rows) * row_size <= batch_size


def test_length_buckets_are_few_and_never_truncate():
    lengths = np.arange(1, 65)
    buckets = round_to_bucket(lengths)
    assert np.unique(buckets).tolist() == [2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64]
    assert (buckets >= lengths).all()


def test_noise_is_uniform_uncorrelated_and_independent_of_split():
    noise = make_small_batch().sample_uniform(0, 20000)
    assert (noise.flatten().histc(10, 0, 1) - 10000).abs().max() < 400
    assert torch.equal(make_small_batch(1, 2).sample_uniform(0, 20000), noise[1::2])
    series = torch.cat([noise, make_small_batch().sample_uniform(1, 20000), noise.roll(1, 1)])
    assert (series.corrcoef() - torch.eye(15)).abs().max() < 0.04


def test_micro_batch_normalizes_by_global_counts():
    batch = make_small_batch(1, 2)
    assert batch.sentence_normalizer == pytest.approx(1 / 5)
    assert batch.get_token_normalizer("b") == pytest.approx(1 / 19)
    assert batch.count_rows_in_fraction(0.5) == 1


def test_empty_micro_batch_has_zero_weight():
    batch = make_small_batch(5, 6)
    assert len(batch.ids["a"]) == 1
    assert not batch.loss_normalizers.any()
