"""Every backend against the float32 one on the CPU, for every architecture."""

import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from support import DEVICES

from taiyaku.artifacts.loading import build_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.loader import build_config, load_recipe
from taiyaku.data.sequences import PackedSequences
from taiyaku.inference.backend import DecodingOptions, GenerationRequest, Guide
from taiyaku.inference.compiled.backend import CompiledBackend
from taiyaku.inference.compiled.encoder import CompiledEncoder
from taiyaku.inference.compiled.job import Job
from taiyaku.inference.compiled.network import WeightBinder, make_empty_output_layer
from taiyaku.inference.compiled.program import Instruction, Opcode, Operand, Program, Stage
from taiyaku.inference.compiled.scheduler import Scheduler
from taiyaku.inference.torch_backend import TorchBackend
from taiyaku.models.lexicon_training import train_lexicon
from taiyaku.models.transformer import TransformerEncoder
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import Prompt, SpecialTokens
from taiyaku.utils.errors import UserError

LANGUAGE_PAIR = LanguagePair("a", "b")
VOCAB_SIZE = 150
PLACEHOLDER_ID = 148
SPECIAL_TOKENS = SpecialTokens(pad_id=149, unk_id=1, bos_id=149, eos_id=0, placeholder_ids={"\ue000": PLACEHOLDER_ID})
WORD_IDS = range(2, PLACEHOLDER_ID)
TOLERANCE = 0.15  # of a token's log-probability
BACKENDS = ["int8", *(device for device in DEVICES if device != "cpu")]
ARCHITECTURES = {
    "transformer": ("default", {}),
    "marian": ("default", {"norm_position": "post", "activation": "swish", "position_encoding": "marian"}),
    "bart": ("default", {"norm_position": "post", "activation": "gelu", "position_offset": 2}),
    "t5": (
        "default",
        {
            "norm": "rms",
            "bias": False,
            "position_encoding": "relative",
            "gated_feed_forward": True,
            "activation": "gelu_tanh",
            "head_width": 12,
        },
    ),
    "lstm": ("attention", {"encoder": "bidirectional", "attention": "general", "input_feeding": True}),
    "backward_lstm": ("attention", {"encoder": "backward", "attention": "dot", "input_feeding": False}),
}


class VocabularyStub:
    special_tokens = SPECIAL_TOKENS
    can_emit_unk = True

    def __len__(self):
        return VOCAB_SIZE


def generate_sentences(lengths, seed=0):
    generator = random.Random(seed)
    return [generator.choices(WORD_IDS, k=length) for length in lengths]


def build_artifacts_and_model(architecture, extra_settings=None):
    recipe, settings = ARCHITECTURES[architecture]
    settings = {"width": 32, "heads": 2, "layers": 2, **settings}
    overrides = {f"model.{key}": value for key, value in settings.items()} | (extra_settings or {})
    config = build_config(load_recipe(recipe) | overrides)
    words = PackedSequences.from_lists([[token_id] for token_id in WORD_IDS] * 3)
    vocab_sizes = dict.fromkeys(LANGUAGE_PAIR, VOCAB_SIZE)
    lexicon = train_lexicon({"a": words, "b": words}, vocab_sizes, LANGUAGE_PAIR, SPECIAL_TOKENS, torch.device("cpu"))
    prompts = {LANGUAGE_PAIR: Prompt((5, 6), (7,))} if architecture in ("bart", "t5") else {}
    tokenizers = dict.fromkeys(LANGUAGE_PAIR, VocabularyStub())
    artifacts = ModelArtifacts(config, LANGUAGE_PAIR, tokenizers, lexicon, {}, prompts)
    torch.manual_seed(0)
    model = build_model(artifacts).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # so that no gain is 1 and no bias 0
            parameter += 0.1 * torch.randn_like(parameter)
        for name, parameter in model.named_parameters():
            if name.endswith("relative_bias.weight"):
                parameter *= 10
        weight, bias = model.get_output_projection("b")
        weight *= 2 if recipe == "default" else 6
        bias[SPECIAL_TOKENS.eos_id] = 2.0
    return artifacts, model


def compile_model(artifacts, model):
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    return CompiledBackend(artifacts, weights, lambda: model)


@cache
def build_backends(backend_name, architecture):
    """Return the backend and its oracle."""
    artifacts, model = build_artifacts_and_model(architecture)
    oracle = TorchBackend(model, artifacts)
    if backend_name == "int8":
        return compile_model(artifacts, model), oracle
    _, device_model = build_artifacts_and_model(architecture)
    return TorchBackend(device_model.to(backend_name), artifacts), oracle


def make_requests(count=24, **fields):
    sources = generate_sentences([1 + index % 9 for index in range(count)])
    return [GenerationRequest(source, LANGUAGE_PAIR, max_length=6, **fields) for source in sources]


def assert_search_conforms(backend, oracle, requests, options):
    """Rounding may change which hypotheses survive, but not often, and never the score of one by much."""
    equal_count = 0
    for actual, expected in zip(backend.generate(requests, options), oracle.generate(requests, options), strict=True):
        assert len(actual) >= options.min_hypothesis_count
        equal_count += actual[0].ids == expected[0].ids
        expected_by_ids = {tuple(hypothesis.ids): hypothesis for hypothesis in expected}
        for hypothesis in actual:
            if expected_hypothesis := expected_by_ids.get(tuple(hypothesis.ids)):
                assert hypothesis.log_prob == pytest.approx(expected_hypothesis.log_prob, abs=3 * TOLERANCE)
                assert hypothesis.score == pytest.approx(expected_hypothesis.score, abs=TOLERANCE)
    assert equal_count >= 0.75 * len(requests)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("backend_name", BACKENDS)
def test_scores_attention_and_search_match_the_oracle(backend_name, architecture):
    backend, oracle = build_backends(backend_name, architecture)
    pairs = (generate_sentences([3, 1, 40, 7, 0]), generate_sentences([2, 5, 33, 0, 4], seed=1), LANGUAGE_PAIR)
    for actual, expected in zip(backend.score_tokens(*pairs), oracle.score_tokens(*pairs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2 * TOLERANCE)
        assert np.abs(actual.log_probs - expected.log_probs).mean() < TOLERANCE
    for actual, expected in zip(backend.compute_attention(*pairs), oracle.compute_attention(*pairs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.02)
    assert_search_conforms(backend, oracle, make_requests(), DecodingOptions(beam_size=3, min_hypothesis_count=3))


GUIDE = Guide([9, 8, 9, 7, 0], np.tile(np.float32([1, 4, 7, 10]), (5, 1)))


@pytest.mark.parametrize(
    ("request_fields", "option_fields"),
    [
        ({}, {"beam_size": 1}),
        ({"min_search_length": 5}, {"length_penalty": 0.5}),
        ({}, {"repeat_penalty": 2.0}),
        ({}, {"banned_ids": tuple(range(2, 100))}),
        ({"required_counts": {PLACEHOLDER_ID: 2}}, {}),
        ({"biased_phrases": [[9, 8, 7], [9, 4]]}, {}),
        ({"guide": GUIDE}, {}),
    ],
)
@pytest.mark.parametrize("backend_name", BACKENDS)
def test_constraints_match_the_oracle(backend_name, request_fields, option_fields):
    options = replace(DecodingOptions(beam_size=3), **option_fields)
    assert_search_conforms(*build_backends(backend_name, "transformer"), make_requests(**request_fields), options)


@pytest.mark.parametrize("architecture", ["transformer", "t5", "lstm"])
def test_an_int8_result_is_independent_of_its_batch_and_of_concurrent_calls(architecture, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    backend = compile_model(*build_artifacts_and_model(architecture))
    requests = make_requests(300)
    options = DecodingOptions(beam_size=4, prune_threshold=2.0)
    expected = [backend.generate([request], options)[0] for request in requests]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda count: backend.generate(requests[:count], options), [300, 1, 40, 200, 2])
    for result in results:
        assert result == expected[: len(result)]


def test_an_autoencoder_matches_the_oracle():
    artifacts, model = build_artifacts_and_model("backward_lstm", {"tasks.autoencode": "target"})
    pairs = (generate_sentences([3, 6]), generate_sentences([3, 6]), LanguagePair("b", "b"))
    actual = compile_model(artifacts, model).score_tokens(*pairs)
    for actual_scores, expected in zip(actual, TorchBackend(model, artifacts).score_tokens(*pairs), strict=True):
        np.testing.assert_allclose(actual_scores, expected, atol=TOLERANCE)


def test_a_shortlist_allows_only_frequent_tokens_translations_and_favoured_tokens():
    backend, _ = build_backends("int8", "transformer")
    frequent_ids = backend.artifacts.lexicon.ids_by_frequency["b"][:3].tolist()
    requests = make_requests(guide=GUIDE._replace(biases=10 * GUIDE.biases))
    results = backend.generate(requests, DecodingOptions(beam_size=5, min_hypothesis_count=5, shortlist_size=3))
    for request, hypotheses in zip(requests, results, strict=True):
        emitted_ids = {token_id for hypothesis in hypotheses for token_id in hypothesis.ids}
        assert set(GUIDE.ids[:-1]) <= emitted_ids
        assert emitted_ids <= {*request.source_ids, *frequent_ids, *GUIDE.ids, SPECIAL_TOKENS.unk_id}


def test_pruning_at_zero_is_greedy_search():
    backend, _ = build_backends("int8", "transformer")
    pruned = backend.generate(make_requests(), DecodingOptions(beam_size=5, prune_threshold=0))
    greedy = backend.generate(make_requests(), DecodingOptions(beam_size=1))
    assert [hypotheses[0].ids for hypotheses in pruned] == [hypotheses[-1].ids for hypotheses in greedy]


def test_the_widest_beam_and_the_longest_sentences_fit_the_workspace():
    backend, oracle = build_backends("int8", "transformer")
    options = DecodingOptions(beam_size=1000, min_hypothesis_count=1000)
    assert all(len(hypotheses) >= 1000 for hypotheses in backend.generate(make_requests(3), options))
    pairs = (generate_sentences([1510, 5]), generate_sentences([5, 1500]), LANGUAGE_PAIR)
    for actual, expected in zip(backend.score_tokens(*pairs), oracle.score_tokens(*pairs), strict=True):
        assert np.abs(actual.log_probs - expected.log_probs).mean() < TOLERANCE


@pytest.mark.parametrize("source_ids", [[VOCAB_SIZE], [-1], [2] * 2048])
def test_input_that_a_kernel_cannot_index_is_rejected(source_ids):
    backend, _ = build_backends("int8", "transformer")
    with pytest.raises(ValueError, match="source_ids"):
        backend.score_tokens([source_ids], [[2]], LANGUAGE_PAIR)


def test_an_operation_without_a_kernel_fails_the_trace():
    artifacts, model = build_artifacts_and_model("transformer", {"model.width": 24})
    next(iter(model.get_decoder("b").layers)).feed_forward.activation = torch.sin
    with pytest.raises(NotImplementedError, match="no compiled kernel"):
        compile_model(artifacts, model).get_program(LANGUAGE_PAIR)


def test_the_compiled_encoder_returns_each_layer():
    config = build_artifacts_and_model("bart")[0].config.model
    encoder = TransformerEncoder(config).eval()
    weights = {name: tensor.numpy() for name, tensor in encoder.state_dict().items()}
    inputs_TD = torch.randn(12, config.width)
    actual_layers = CompiledEncoder(config, weights).encode(inputs_TD.numpy(), [5, 0, 7])
    sentences = inputs_TD[None].split([5, 7], dim=1)
    for layer, actual in zip(encoder.layers, actual_layers, strict=True):
        sentences = [layer(hidden_states, torch.zeros(1, 1, 1, 1)).detach() for hidden_states in sentences]
        np.testing.assert_allclose(actual, torch.cat(sentences, dim=1)[0], atol=0.05)


@pytest.mark.parametrize("input_size", [64, 33])
def test_int8_products_do_not_saturate(input_size):
    """All inputs but the first take the largest uint8, so that each 16-bit pair sum is at its extreme."""
    weight = np.random.default_rng(0).choice(np.float32([-1, -0.5, 0.5, 1]), (40, input_size))
    inputs = np.ones((1, input_size), np.float32)
    inputs[0, 0] = 0
    program = Program(Stage(node_width=40), Stage(), [], {}, {})
    input_value, product, columns = Operand(0, 0, input_size, input_size), Operand(1, 0, 40, 40), Operand(-1, 0, 40, 0)
    program.encoder.outputs = [columns]
    program.encoder.instructions = [
        Instruction(Opcode.READ_INPUT, [input_value], []),
        Instruction(Opcode.LINEAR, [product, input_value], ["weight"]),
        Instruction(Opcode.STORE, [columns, product], []),
    ]
    job = Job(1)
    job.set_sequences("source_ids", [[0]], 1)
    outputs = np.empty((1, 40), np.float32)
    job.set_buffers("input_vectors", [inputs])
    job.set_buffers("layer_outputs", [outputs])
    Scheduler(program, WeightBinder({"weight": weight}), make_empty_output_layer(), 0).run_job(job)
    np.testing.assert_allclose(outputs, inputs @ weight.T, atol=0.2)


def test_weights_that_overflow_give_a_user_error():
    artifacts, model = build_artifacts_and_model("transformer")
    for parameter in model.parameters():
        parameter.data *= 1e20
    with pytest.raises(UserError, match="not finite"):
        compile_model(artifacts, model).generate(make_requests(2), DecodingOptions(beam_size=2))


def test_a_scheduler_keeps_its_weights_alive_without_the_backend():
    """After Ctrl-C, its threads still run while the backend is freed."""
    backend = compile_model(*build_artifacts_and_model("transformer"))
    backend.generate(make_requests(1), DecodingOptions(beam_size=1))
    schedulers = list(backend._schedulers.values())
    binder = weakref.ref(backend._binder)
    del backend
    gc.collect()
    assert schedulers
    assert binder() is not None


@pytest.mark.parametrize(("prune_threshold", "is_recombined"), [(np.inf, False), (1e9, True)])
def test_pruning_recombines_hypotheses_that_end_alike(prune_threshold, is_recombined):
    backend, _ = build_backends("int8", "transformer")
    options = DecodingOptions(beam_size=8, min_hypothesis_count=8, prune_threshold=prune_threshold)
    endings = [
        (index, len(hypothesis.ids), *hypothesis.ids[-2:])
        for index, hypotheses in enumerate(backend.generate(make_requests(), options))
        for hypothesis in hypotheses
    ]
    assert (len(set(endings)) == len(endings)) == is_recombined


def test_an_early_eos_prunes_less():
    artifacts, model = build_artifacts_and_model("transformer")
    weight, bias = model.get_output_projection("b")
    weight.data *= 1e-3  # so that EOS leads every other token by 3 nats
    bias.data.zero_()[SPECIAL_TOKENS.eos_id] = 3
    options = DecodingOptions(beam_size=3, min_hypothesis_count=3, prune_threshold=2.0)
    backend = compile_model(artifacts, model)
    for min_search_length, expected_length in [(0, 1), (4, 4)]:
        for hypotheses in backend.generate(make_requests(min_search_length=min_search_length), options):
            assert max(len(hypothesis.ids) for hypothesis in hypotheses) == expected_length
