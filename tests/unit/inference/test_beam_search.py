import functools
import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from taiyaku.inference.backend import DecodingOptions, GenerationRequest
from taiyaku.inference.beam_search import BeamSearch
from taiyaku.inference.candidates import SearchVocabulary
from taiyaku.inference.logits_processors import TensorFactory
from taiyaku.inference.search_loop import run_search
from taiyaku.text.languages import LanguagePair

A, B, EOS, PLACEHOLDER, BOS = TOKEN_IDS = range(5)
VOCABULARY = SearchVocabulary(start_id=BOS, eos_id=EOS, offered_ids=[EOS], reserved_ids=[EOS, PLACEHOLDER, BOS])


class ScriptedDecoder:
    """One sentence's model, given as a function from a prefix to each next token's probability."""

    def __init__(self, get_probabilities, beam_size):
        self.get_probabilities = functools.cache(get_probabilities)
        self.prefixes = [()] * beam_size

    def compute_logits(self):
        tables = map(self.get_probabilities, self.prefixes)
        return torch.tensor([[table.get(token, 0) for token in TOKEN_IDS] for table in tables]).float().log()

    def advance(self, parents, ids):
        pairs = zip(parents[0].tolist(), ids[0].tolist(), strict=True)
        self.prefixes = [(*self.prefixes[parent], token) for parent, token in pairs]

    def reserve(self, step_count):
        pass


def search_scripted(get_probabilities, beam_size, source=(A,), max_length=30, min_search_length=0, **options):
    required_counts = {PLACEHOLDER: source.count(PLACEHOLDER)} if PLACEHOLDER in source else {}
    request = GenerationRequest(list(source), LanguagePair("a", "b"), max_length, min_search_length, required_counts)
    decoding_options = DecodingOptions(beam_size, min_hypothesis_count=beam_size, free_repeats=1, **options)
    decoder = ScriptedDecoder(get_probabilities, beam_size)
    factory = TensorFactory(torch.device("cpu"), round_size=int)
    [hypotheses] = run_search(BeamSearch.start(decoder, [request], decoding_options, VOCABULARY, factory))
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.6, 1.0]))
def test_wide_beam_equals_exhaustive_search(seed, length_penalty):
    def get_probabilities(prefix):
        generator = np.random.default_rng([seed, len(prefix), *prefix])
        return dict(zip((EOS, A, B), generator.dirichlet([1, 1, 1]), strict=True))

    def compute_score(ids):
        steps = (*ids, EOS)
        log_prob = sum(math.log(get_probabilities(steps[:index])[token]) for index, token in enumerate(steps))
        return log_prob / len(steps) ** length_penalty

    sequences = [ids for length in range(1, 5) for ids in itertools.product((A, B), repeat=length)]
    expected = sorted(sequences, key=compute_score, reverse=True)
    hypotheses = search_scripted(get_probabilities, 32, max_length=4, length_penalty=length_penalty)
    assert [tuple(hypothesis.ids) for hypothesis in hypotheses] == expected
    assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(list(map(compute_score, expected)))


def test_short_improbable_hypotheses_do_not_stop_search():
    def get_probabilities(prefix):
        return {EOS: 0.98, A: 0.01, B: 0.01} if len(prefix) == 8 else {EOS: 0.009, A: 0.99, B: 0.001}

    assert search_scripted(get_probabilities, 2)[0].ids == [A] * 8


@pytest.mark.parametrize(("min_search_length", "expected"), [(0, [1, 2]), (6, [1, 2, 3, 4, 5, 6])])
def test_search_continues_to_min_search_length(min_search_length, expected):
    hypotheses = search_scripted(lambda prefix: {EOS: 0.9, A: 0.1}, 2, min_search_length=min_search_length)
    assert [len(hypothesis.ids) for hypothesis in hypotheses] == expected


def test_repetition_penalty_ends_loop():
    assert len(search_scripted(lambda prefix: {EOS: 0.01, A: 0.99}, 1)[0].ids) == 30
    assert len(search_scripted(lambda prefix: {EOS: 0.01, A: 0.99}, 1, repeat_penalty=4)[0].ids) <= 3


@pytest.mark.parametrize(("source", "expected_length"), [([B, B, B], 3), ([B], 2)])
def test_repetition_penalty_allows_source_repeats(source, expected_length):
    def get_probabilities(prefix):
        return {EOS: 0.9, A: 0.1} if len(prefix) >= 3 else {EOS: 0.1, A: 0.9}

    assert search_scripted(get_probabilities, 1, source, repeat_penalty=4)[0].ids == [A] * expected_length


def test_placeholder_is_emitted_as_often_as_required():
    hypotheses = search_scripted(lambda prefix: {EOS: 0.2, A: 0.1, PLACEHOLDER: 0.7}, 1, [PLACEHOLDER, A, PLACEHOLDER])
    assert hypotheses[0].ids == [PLACEHOLDER, PLACEHOLDER]
