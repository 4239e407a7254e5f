import pytest
import torch
from hypothesis import settings
from support import TINY_CONFIG, write_corpus

import taiyaku
from taiyaku.data.demo_corpus import generate_pairs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed_and_limit_threads(monkeypatch):
    """Use one thread per test, because the tests run in parallel."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _capture_info_logs(caplog):
    caplog.set_level("INFO", logger="taiyaku")


@pytest.fixture(scope="session")
def corpus_directory(tmp_path_factory):
    """Generated English-Japanese train, dev and test files."""
    directory = tmp_path_factory.mktemp("corpus")
    pairs = generate_pairs(4200, seed=1)
    for split, split_pairs in {"train": pairs[200:], "dev": pairs[:100], "test": pairs[100:200]}.items():
        write_corpus(directory / split, split_pairs, "en", "ja")
    return directory


@pytest.fixture(scope="session")
def trained_model_directory(corpus_directory, tmp_path_factory):
    """A small `default` model that has learned the generated corpus. Its training takes about 20 seconds."""
    torch.set_num_threads(1)
    output_directory = tmp_path_factory.mktemp("trained") / "model"
    taiyaku.train(
        train=corpus_directory / "train",
        dev=corpus_directory / "dev",
        source="en",
        target="ja",
        out=output_directory,
        settings=TINY_CONFIG,
        device="cpu",
    )
    return output_directory


@pytest.fixture(scope="session")
def model(trained_model_directory):
    return taiyaku.load(trained_model_directory, "cpu")
