"""The int8 backend on dimensions, sources and stored types that its kernels must index without bounds checks."""

import numpy as np
import pytest
from unit.inference.test_backend_conformance import (
    LANGUAGE_PAIR,
    TOLERANCE,
    build_artifacts_and_model,
    compile_model,
    generate_sentences,
    make_requests,
)

from taiyaku.inference.backend import DecodingOptions
from taiyaku.inference.compiled.backend import CompiledBackend
from taiyaku.inference.torch_backend import TorchBackend

SENTENCE_PAIRS = (generate_sentences([0, 1, 9]), generate_sentences([3, 0, 11], seed=1), LANGUAGE_PAIR)


def assert_scores_match(backend, oracle):
    actual_scores = backend.score_tokens(*SENTENCE_PAIRS)
    for actual, expected in zip(actual_scores, oracle.score_tokens(*SENTENCE_PAIRS), strict=True):
        np.testing.assert_allclose(actual, expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("transformer", {"width": 10, "heads": 10}),
        ("transformer", {"width": 6, "heads": 37, "head_width": 3, "feed_forward_width": 1, "decoder_layers": 1}),
        ("lstm", {"width": 2, "layers": 1}),
        ("lstm", {"width": 10, "layers": 3, "tied_output": True}),
    ],
)
def test_widths_that_are_no_multiple_of_the_vector_size_match_the_oracle(architecture, settings):
    overrides = {f"model.{key}": value for key, value in settings.items()}
    artifacts, model = build_artifacts_and_model(architecture, overrides)
    backend = compile_model(artifacts, model)
    assert_scores_match(backend, TorchBackend(model, artifacts))
    assert all(backend.generate(make_requests(2), DecodingOptions(beam_size=3)))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_weights_of_another_float_type_match_the_oracle(dtype):
    artifacts, model = build_artifacts_and_model("transformer")
    weights = {name: tensor.numpy().astype(dtype) for name, tensor in model.state_dict().items()}
    assert_scores_match(CompiledBackend(artifacts, weights, lambda: model), TorchBackend(model, artifacts))
