from dataclasses import replace

import pytest
import torch
from model_support import LANGUAGE_PAIR
from reference_search import search_reference
from search_support import (
    MODEL_VARIANTS,
    RUNNERS,
    SPECIAL_TOKENS,
    assert_log_probs_equal_forced_scores,
    assert_same_hypotheses,
    build_backend,
    generate_requests,
)
from support import DEVICES

from taiyaku.inference.backend import DecodingOptions
from taiyaku.inference.candidates import TOP_K_BLOCK_SIZE, find_top_k_by_blocks
from taiyaku.inference.torch_backend import TorchBackend


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("variant", MODEL_VARIANTS)
def test_batched_constrained_search_equals_reference(variant, runner):
    backend = build_backend(variant, runner)
    requests = generate_requests(6, is_constrained=True)
    options = DecodingOptions(3, min_hypothesis_count=3, length_penalty=0.8, repeat_penalty=2, banned_ids=(9, 11))
    expected = [search_reference(backend.model, backend.artifacts, request, options) for request in requests]
    assert_same_hypotheses(backend.generate(requests, options), expected)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("variant", MODEL_VARIANTS)
@pytest.mark.parametrize("beam_size", [1, 50])
def test_search_log_prob_equals_teacher_forced_score(variant, beam_size, runner):
    backend = build_backend(variant, runner)
    requests = [replace(request, max_length=7) for request in generate_requests(3)]
    results = backend.generate(requests, DecodingOptions(beam_size, min_hypothesis_count=beam_size))
    for hypotheses in results:
        targets = [tuple(hypothesis.ids) for hypothesis in hypotheses]
        assert len(set(targets)) == len(targets) >= beam_size
        assert not any(SPECIAL_TOKENS.pad_id in ids for ids in targets)
    assert_log_probs_equal_forced_scores(backend, requests, results)


@pytest.mark.parametrize("runner", RUNNERS[1:])
def test_graphs_serve_later_batches_and_shrink_with_them(runner):
    backend = build_backend("transformer", runner)
    eager_backend = TorchBackend(backend.model, backend.artifacts, torch.float32)
    eager_backend.search.graphs = None
    options = DecodingOptions(2, repeat_penalty=2)
    graph_counts = []
    for seed in range(2):
        requests = generate_requests(70, seed, is_constrained=True, max_length=14)
        assert_same_hypotheses(backend.generate(requests, options), eager_backend.generate(requests, options))
        graph_counts.append(len(backend.search.graphs.graphs))
    graphs = backend.search.graphs.graphs.values()
    assert {len(graph.static_state.beams.log_probs_BK) for graph in graphs} == {128, 64}
    assert all(graph.replay for graph in graphs)
    assert graph_counts[0] == graph_counts[1]


@pytest.mark.parametrize("runner", RUNNERS[1:])
def test_graph_cache_is_bounded_and_captures_no_short_job(runner):
    backend = build_backend("transformer", runner)
    cache = backend.search.graphs
    cache.max_bytes = 0
    requests = generate_requests(2, max_length=3)
    for beam_size in (1, 2, 3):
        assert_log_probs_equal_forced_scores(backend, requests, backend.generate(requests, DecodingOptions(beam_size)))
        assert [graph.replay for graph in cache.graphs.values()] == [None]


@pytest.mark.parametrize("runner", RUNNERS[1:])
@pytest.mark.parametrize(("variant", "dtype"), [("transformer", torch.float16), ("prompted_relative", torch.bfloat16)])
def test_half_precision_search_leaves_training_model_unchanged(variant, dtype, runner):
    oracle = build_backend(variant, runner)
    backend = TorchBackend(oracle.model.train(), oracle.artifacts, dtype)
    backend.search.graphs = oracle.search.graphs
    requests = generate_requests(3, max_length=6)
    results = backend.generate(requests, DecodingOptions(2))
    assert all(module.training for module in oracle.model.modules())
    assert {parameter.dtype for parameter in oracle.model.parameters()} == {torch.float32}
    assert {parameter.dtype for parameter in backend.model.parameters()} == {dtype}
    assert not backend.model.training
    assert_log_probs_equal_forced_scores(oracle, requests, results, tolerance=0.2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("variant", "gpu_dtype"),
    [("lstm", torch.float16), ("transformer", torch.float16), ("prompted_relative", torch.bfloat16)],
)
def test_default_dtype_is_half_precision_only_on_gpu(variant, gpu_dtype, device):
    backend = build_backend(variant, device, dtype=None)
    assert backend.dtype == (gpu_dtype if device == "cuda" else torch.float32)
    requests = generate_requests(2, max_length=6)
    assert_log_probs_equal_forced_scores(backend, requests, backend.generate(requests, DecodingOptions(2)), 0.2)


@pytest.mark.parametrize("device", DEVICES)
def test_top_k_by_blocks_equals_top_k(device):
    scores = torch.randn(7, 30 * TOP_K_BLOCK_SIZE, device=device)
    scores[0, :6] += 10
    torch.testing.assert_close(find_top_k_by_blocks(scores, 6), tuple(scores.topk(6)))


def test_requests_may_mix_language_pairs():
    backend = build_backend("transformer")
    first, second = generate_requests(2, max_length=8)
    requests = [first, replace(second, language_pair=LANGUAGE_PAIR.reversed()), second]
    options = DecodingOptions(2)
    expected = [backend.generate([request], options)[0] for request in requests]
    assert_same_hypotheses(backend.generate(requests, options), expected)
