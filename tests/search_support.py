"""Backends with tiny random weights, constrained requests, and an emulation of CUDA graphs on the CPU."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from model_support import LANGUAGE_PAIR, make_small_config
from torch.utils._python_dispatch import TorchDispatchMode

from taiyaku.artifacts.loading import build_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import MAX_GUIDE_CONTEXT, GenerationRequest, Guide
from taiyaku.inference.step_graphs import StepGraphCache
from taiyaku.inference.tensor_tree import list_tensors
from taiyaku.inference.torch_backend import TorchBackend
from taiyaku.tokenizers.base import Prompt, SpecialTokens

VOCAB_SIZE = 40
PLACEHOLDER_IDS = (37, 38)
# Laid out like a Marian vocabulary: EOS first, and one last id for both padding and BOS.
SPECIAL_TOKENS = SpecialTokens(
    pad_id=39, unk_id=1, bos_id=39, eos_id=0, placeholder_ids=dict(zip("\ue000\ue001", PLACEHOLDER_IDS, strict=True))
)
WORD_IDS = range(2, 37)
MODEL_VARIANTS = {
    "lstm": ("attention", {}, {}),
    "transformer": ("default", {}, {}),
    "prompted_relative": (
        "default",
        {"model__position_encoding": "relative", "model__norm": "rms", "model__layers": 2},
        {LANGUAGE_PAIR: Prompt(source_ids=(5, 6), target_ids=(7, 1))},
    ),
}
# "replayed" takes a GPU's path on the CPU.
RUNNERS = [
    "cpu",
    "replayed",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
# These read a tensor's values on the host, or copy values from it.
SYNCHRONIZING_OPERATORS = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "lift_fresh"}


@dataclass
class VocabularyStub:
    content: bytes = b""
    special_tokens = SPECIAL_TOKENS
    can_emit_unk = True

    def __len__(self):
        return VOCAB_SIZE

    def to_bytes(self):
        return self.content


class OperatorLog(TorchDispatchMode):
    """Like a CUDA graph, a replay runs the recorded operators on the recorded tensors, and no Python code."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.overwritten = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # otherwise the first operator imports torch._dynamo, which takes seconds

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert func.overloadpacket.__name__ not in SYNCHRONIZING_OPERATORS
        if func._schema.is_mutable:
            self.overwritten.append((args[0], args[0].clone()))
        outputs = func(*args, **(kwargs or {}))
        self.calls.append((func, args, kwargs or {}, list_tensors(outputs)))
        return outputs

    def undo(self):
        for tensor, values in reversed(self.overwritten):
            tensor.copy_(values)

    def replay(self):
        for func, args, kwargs, recorded_outputs in self.calls:
            for recorded, output in zip(recorded_outputs, list_tensors(func(*args, **kwargs)), strict=True):
                if recorded.data_ptr() != output.data_ptr():
                    recorded.copy_(output)


class ReplayRecorder:
    def warm_up(self, function):
        return function()

    def capture(self, function):
        with OperatorLog() as log:
            outputs = function()
        log.undo()
        return log.replay, outputs


def build_backend(variant, runner="cpu", dtype=torch.float32):
    recipe, settings, prompts = MODEL_VARIANTS[variant]
    tokenizers = dict.fromkeys(LANGUAGE_PAIR, VocabularyStub())
    config = make_small_config(recipe, model__width=16, **settings)
    artifacts = ModelArtifacts(config, LANGUAGE_PAIR, tokenizers, None, {}, prompts)
    model = build_model(artifacts).eval()
    model.get_output_projection("b")[1].data[SPECIAL_TOKENS.eos_id] = 0.5
    return set_runner(TorchBackend(model.to("cuda" if runner == "cuda" else "cpu"), artifacts, dtype), runner)


def set_runner(backend, runner):
    if runner == "replayed":
        backend.search.graphs = StepGraphCache(ReplayRecorder, max_bytes=2**30)
    return backend


def generate_requests(count, seed=0, is_constrained=False, max_length=20):
    """A constrained request has a random subset of the constraints, over few tokens so that they interact."""
    generator = random.Random(seed)
    requests = []
    for _ in range(count):
        constraints = {}
        if is_constrained and generator.random() < 0.6:
            constraints["required_counts"] = {token: generator.randint(1, 2) for token in PLACEHOLDER_IDS}
        if is_constrained and generator.random() < 0.6:
            constraints["biased_phrases"] = [generator.choices(WORD_IDS[:3], k=length) for length in (1, 2, 4)]
        if is_constrained and generator.random() < 0.6:
            ids = [*generator.choices(WORD_IDS[:4], k=generator.randint(1, 9)), SPECIAL_TOKENS.eos_id]
            biases = np.random.default_rng(ids).uniform(0, 4, (len(ids), MAX_GUIDE_CONTEXT + 1))
            constraints["guide"] = Guide(ids, biases.astype(np.float32))
        source_ids = generator.choices(WORD_IDS[:6], k=generator.randint(1, 9))
        length = generator.randint(1, max_length)
        requests.append(GenerationRequest(source_ids, LANGUAGE_PAIR, length, generator.randint(0, 18), **constraints))
    return requests


def assert_same_hypotheses(actual_lists, expected_lists):
    for actual, expected in zip(actual_lists, expected_lists, strict=True):
        assert [hypothesis.ids for hypothesis in actual] == [hypothesis.ids for hypothesis in expected]
        np.testing.assert_allclose([value[1:] for value in actual], [value[1:] for value in expected], atol=1e-3)


def assert_log_probs_equal_forced_scores(backend, requests, results, tolerance=1e-3):
    sources = [request.source_ids for request, hypotheses in zip(requests, results, strict=True) for _ in hypotheses]
    hypotheses = [hypothesis for hypotheses in results for hypothesis in hypotheses]
    token_scores = backend.score_tokens(sources, [hypothesis.ids for hypothesis in hypotheses], LANGUAGE_PAIR)
    expected = [scores.log_probs.sum() for scores in token_scores]
    assert all(results)
    assert [hypothesis.log_prob for hypothesis in hypotheses] == pytest.approx(expected, abs=tolerance)
