import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from reference_search import compute_next_logits, score_next_tokens
from search_support import (
    PLACEHOLDER_IDS,
    RUNNERS,
    SPECIAL_TOKENS,
    WORD_IDS,
    assert_log_probs_equal_forced_scores,
    assert_same_hypotheses,
    build_backend,
    generate_requests,
)

from taiyaku.inference.backend import DecodingOptions
from taiyaku.inference.sampling_options import SamplingOptions
from taiyaku.utils.errors import UserError


def compute_sequence_probabilities(backend, request, options, prefix=()):
    """Enumerate every continuation of `prefix`."""
    [logits] = compute_next_logits(backend.model, request, [list(prefix)])
    scores = score_next_tokens(backend.model, backend.artifacts, request, options, list(prefix), logits)
    weights = {token: math.exp(score / options.sampling.temperature) for token, score in scores.items()}
    nucleus = {}
    for token in sorted(weights, key=weights.get, reverse=True):
        if sum(nucleus.values()) < options.sampling.top_p * sum(weights.values()):
            nucleus[token] = weights[token]
    probabilities = {}
    for token, weight in nucleus.items():
        is_eos = token == SPECIAL_TOKENS.eos_id
        sequences = (
            {prefix: 1} if is_eos else compute_sequence_probabilities(backend, request, options, (*prefix, token))
        )
        probabilities |= {ids: value * weight / sum(nucleus.values()) for ids, value in sequences.items()}
    return probabilities


@pytest.mark.parametrize(("temperature", "top_p", "is_constrained"), [(1, 1, False), (0.5, 0.8, False), (2, 1, True)])
def test_sample_frequencies_match_model_distribution(temperature, top_p, is_constrained):
    backend = build_backend("transformer")
    request = replace(generate_requests(1)[0], source_ids=[2, 3], max_length=2)
    sampling = SamplingOptions(1000, temperature, top_p)
    options = DecodingOptions(5, batch_size=1000, banned_ids=tuple(WORD_IDS[2:]), sampling=sampling)
    if is_constrained:
        request = replace(request, required_counts={PLACEHOLDER_IDS[0]: 1}, biased_phrases=[[2]])
        options = replace(options, repeat_penalty=3)
    expected = compute_sequence_probabilities(backend, request, options)
    counts = Counter(tuple(hypothesis.ids) for hypothesis in backend.generate([request], options)[0])
    assert counts.total() == sampling.sample_count
    assert counts.keys() <= expected.keys()
    expected_counts = sampling.sample_count * np.array(list(expected.values()))
    chi_squared = ((np.array([counts[ids] for ids in expected]) - expected_counts) ** 2 / expected_counts).sum()
    degrees_of_freedom = len(expected) - 1
    assert chi_squared < degrees_of_freedom + 4 * math.sqrt(2 * degrees_of_freedom)


@pytest.mark.parametrize("runner", RUNNERS)
def test_samples_depend_only_on_seed_and_request(runner):
    backend = build_backend("transformer", runner)
    requests = generate_requests(3, is_constrained=True, max_length=10)
    options = DecodingOptions(1, repeat_penalty=1, sampling=SamplingOptions(3, top_p=0.9, seed=7))
    results = backend.generate(requests, options)
    assert_same_hypotheses(results[1:], backend.generate(requests[1:], replace(options, batch_size=4)))
    assert results != backend.generate(requests, replace(options, sampling=replace(options.sampling, seed=8)))


def test_sample_log_prob_ignores_temperature():
    backend = build_backend("lstm")
    requests = generate_requests(3, max_length=8)
    results = backend.generate(requests, DecodingOptions(1, sampling=SamplingOptions(4, temperature=0.5)))
    assert_log_probs_equal_forced_scores(backend, requests, results)


@pytest.mark.parametrize("sampling", [SamplingOptions(temperature=1e-300), SamplingOptions(top_p=1e-9)])
def test_extreme_options_sample_the_best_token(sampling):
    backend = build_backend("transformer")
    requests = [replace(request, min_search_length=0) for request in generate_requests(3, max_length=8)]
    expected = backend.generate(requests, DecodingOptions(1))
    assert_same_hypotheses(backend.generate(requests, DecodingOptions(1, sampling=sampling)), expected)


@pytest.mark.parametrize(
    "values",
    [{"sample_count": 0}, {"temperature": 0}, {"temperature": math.nan}, {"top_p": 0}, {"top_p": 1.1}, {"seed": -1}],
)
def test_invalid_options_raise_user_error(values):
    [value] = values.values()
    with pytest.raises(UserError, match=f"got {value}"):
        SamplingOptions(**values)
