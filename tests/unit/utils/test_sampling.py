from taiyaku.utils.sampling import reservoir_sample


def test_short_stream_is_returned_whole():
    sample, total = reservoir_sample(iter(range(10)), 20)
    assert (sorted(sample), total) == (list(range(10)), 10)
    assert reservoir_sample([], 5) == ([], 0)


def test_sample_is_uniform_and_deterministic():
    sample, total = reservoir_sample(range(20_000), 1000)
    assert (len(set(sample)), total) == (1000, 20_000)
    assert 450 < sum(item < 10_000 for item in sample) < 550
    assert reservoir_sample(range(20_000), 1000) == (sample, total)
