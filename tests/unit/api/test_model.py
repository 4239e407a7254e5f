import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import STORED_MODEL_DIRECTORY

import taiyaku
from taiyaku import UserError
from taiyaku.api.texts import MAX_CHUNK_CHARACTERS
from taiyaku.data.demo_corpus import generate_pairs


@pytest.fixture(scope="module")
def stored_model():
    return taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("Hello.", {}, "list of strings"),
        ([1], {}, "type int"),
        (["a" * 100_001], {}, "100,001 characters"),
        (["a"], {"beam": 0}, "beam .* got 0"),
        (["a"], {"n_best": 6}, "n_best .* got 6"),
        (["a"], {"batch_size": 0}, "batch_size .* got 0"),
        (["a"], {"source": "en", "target": "fr"}, "en to ja, ja to en"),
    ],
)
def test_invalid_arguments_raise_user_error(stored_model, lines, options, message):
    with pytest.raises(UserError, match=message):
        stored_model.translate(lines, **options)


def test_paragraph_lines_are_decoded_in_bounded_chunks(stored_model, monkeypatch):
    chunk_sizes = []

    def record_chunk(pipeline, texts):
        chunk_sizes.append(sum(map(len, texts)))
        return texts

    monkeypatch.setattr("taiyaku.translation.pipeline.TranslationPipeline.translate", record_chunk)
    paragraphs = [f"{index:04}" * 500 for index in range(450)]
    assert stored_model.translations(paragraphs) == paragraphs
    assert max(chunk_sizes) <= MAX_CHUNK_CHARACTERS


@pytest.mark.parametrize("precision", ["float16", "int4"])
def test_unsupported_precision_raises_user_error(precision):
    with pytest.raises(UserError, match=f"int8 or float32 on the device 'cpu', got '{precision}'"):
        taiyaku.load(STORED_MODEL_DIRECTORY, "cpu", precision)


def test_weight_arrays_are_views_of_the_network(stored_model):
    model = taiyaku.Model(stored_model.artifacts, stored_model.network)
    for name, tensor in stored_model.network.state_dict().items():
        assert np.shares_memory(model.weights.arrays[name], tensor.numpy())


def test_results_do_not_depend_on_chunks(stored_model, monkeypatch):
    lines = [source for source, _ in generate_pairs(20, seed=0)] * 2
    expected = [stored_model.translations([line])[0] for line in lines]
    monkeypatch.setattr("taiyaku.api.texts.MAX_CONCURRENT_CHUNK_TEXTS", 3)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    results = stored_model.translations(lines)
    assert results == expected
    assert len(set(map(id, results))) == len(lines)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_threads_share_a_model(precision):
    model = taiyaku.load(STORED_MODEL_DIRECTORY, "cpu", precision)
    batches = [[source] for source, _ in generate_pairs(8, seed=1)]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(model.translate, batches)) == list(map(model.translate, batches))


def test_translating_lines_imports_no_slow_module(stored_model):
    """`stored_model` has cached the traced program, and translating with it caches the kernels."""
    [expected] = stored_model.translate(["Hello."])
    command = [sys.executable, "-X", "importtime", "-m", "taiyaku", "translate", STORED_MODEL_DIRECTORY, "--device=cpu"]
    process = subprocess.run(command, input="Hello.\n", capture_output=True, encoding="utf-8", check=True)
    assert process.stdout == f"{expected}\n"
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "taiyaku.api.model" in modules
    assert not modules & {"torch", "huggingface_hub", "lxml", "markdown_it", "rich", "sacrebleu"}
