from collections import Counter

import pytest
from model_support import make_small_config

from taiyaku.data.sequences import PackedSequences
from taiyaku.training.checkpoint import TrainingData
from taiyaku.training.epochs import EpochSampler


def make_sampler(mono_line_counts, **settings):
    """The parallel corpus has 4 batches of 10 rows."""
    parallel = {language: PackedSequences.from_lists([[30]] * 40) for language in "ab"}
    mono = {language: PackedSequences.from_lists([[30]] * count) for language, count in mono_line_counts.items()}
    config = make_small_config("stepwise", **{"training__batch_size": 10, "training__epochs": 5} | settings)
    return EpochSampler(TrainingData(parallel, mono, []), config, seed=1, use_length_buckets=False)


@pytest.mark.parametrize(
    ("mono_line_counts", "settings", "expected_counts"),
    [
        ({}, {"tasks__mono_epochs": 2}, [{"ab": 4}] * 5),
        ({"b": 500}, {}, [{"ab": 4}] * 2 + [{"ab": 4, "b": 8}] * 3),
        ({"a": 500, "b": 20}, {}, [{"ab": 4}] * 2 + [{"ab": 4, "a": 3, "b": 2}] * 3),
        ({"b": 500}, {"training__epochs": 2}, [{"ab": 4}, {"ab": 4, "b": 8}]),
        ({"b": 30}, {"tasks__mono_epochs": 2}, [{"b": 3}] * 2 + [{"ab": 4}] * 5),
    ],
)
def test_epochs_hold_expected_batches(mono_line_counts, settings, expected_counts):
    sampler = make_sampler(mono_line_counts, tasks__mono_delay=2, tasks__mono_ratio=2, **settings)
    epochs = range(sampler.first_epoch, sampler.config.training.epochs)
    counts = [Counter("".join(batch.corpus) for batch in sampler.get_batches(epoch)) for epoch in epochs]
    assert counts == expected_counts
    assert sampler.count_steps() == sum(count.total() for count in counts)


def test_every_monolingual_line_is_used_before_any_is_repeated():
    sampler = make_sampler({"b": 240}, tasks__mono_delay=1, tasks__mono_ratio=2)
    batches = [batch for epoch in (1, 2, 3) for batch in sampler.get_batches(epoch) if len(batch.corpus) == 1]
    assert sorted(row for batch in batches for row in batch.rows) == list(range(240))
