"""Each benchmark script runs to its last line on tiny inputs."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from checkpoint_support import PAIRS, create_t5
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY, format_cli_flags, make_train_arguments, write_corpus

from taiyaku.data.demo_corpus import generate_pairs

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"
TEST_SET = FORMAT_1_DIRECTORY / "corpora" / "abstracts-dev"


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    """Run a script in this process, which saves an import of torch, and return its stdout."""
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(BENCHMARK_DIRECTORY / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


@pytest.mark.parametrize(
    ("name", "expected_pattern"),
    [
        ("ctranslate.py", r"CTranslate2, beam 5: [\d.]+ sentences/s, BLEU [1-9]"),
        ("detection.py", r"\| repeated +\| +\d+"),
        ("glossary.py", r"Invented terms: [1-9].*\n.*\n  with the glossary"),
        ("neighbours.py", r"mean-centred: [\d.]+% of 40"),
    ],
)
def test_model_benchmark_reports_result(name, expected_pattern, run_benchmark):
    assert re.search(expected_pattern, run_benchmark(name, STORED_MODEL_DIRECTORY, TEST_SET, "--device=cpu"))


def test_ablation_writes_one_file_per_variant(run_benchmark, tmp_path):
    run_benchmark("ablation.py", STORED_MODEL_DIRECTORY, TEST_SET, "--out", tmp_path)
    line_counts = {path.name: len(path.read_bytes().splitlines()) for path in tmp_path.iterdir()}
    assert {"plain", "faithful", "without-reverse", "without-repetition-penalty"} <= set(line_counts)
    assert set(line_counts.values()) == {40}


def test_server_benchmark_reports_no_errors(run_benchmark):
    output = run_benchmark(
        "server.py", STORED_MODEL_DIRECTORY, f"{TEST_SET}.en", "--lines=8", "--clients=2", "--seconds=0"
    )
    assert "errors: 0 of 8\nidentical lines: 100.0%" in output


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_server_overhead_benchmark_reports_no_errors(run_benchmark):
    assert "errors: 0 of 8\n" in run_benchmark("server_overhead.py", "--requests=8")


@pytest.mark.slow
def test_kills_benchmark_resumes_bit_for_bit(run_benchmark, tmp_path):
    flags = format_cli_flags(make_train_arguments(tmp_path, training__epochs=40, training__patience=99))
    assert "bit for bit" in run_benchmark("kills.py", tmp_path / "runs", "--kills=1", "attention", *flags)


def test_startup_benchmark_stops_at_first_step(tmp_path):
    flags = format_cli_flags(make_train_arguments(tmp_path))
    command = [sys.executable, BENCHMARK_DIRECTORY / "startup.py", "attention", *flags, "--out", tmp_path / "run"]
    assert subprocess.check_output(command, text=True).startswith("First step after")


@pytest.mark.slow
def test_compare_benchmark_runs_without_peers(run_benchmark, tmp_path):
    for split in ("train", "dev", "test"):
        write_corpus(tmp_path / split, generate_pairs(20, seed=0), "en", "ja")
    options = "--peers --parts training search --steps=10 --model-steps=2 --singles=2 --no-command --threads=1"
    output = run_benchmark(
        "compare.py", "--data", tmp_path, "--work", tmp_path, *options.split(), "--set=model.width=8"
    )
    assert "target tokens/s" in output
    assert "sentences/s" in output


def test_strings_benchmark_counts_silent_faults(run_benchmark, tmp_path):
    records = [
        {"source": "Open %s", "text": "%s öffnen"},
        {"source": "4,380 yen", "text": "4.830 Yen"},
        {"source": "_Open", "text": "Öffnen", "warnings": ["The accelerator is missing."]},
    ]
    path = tmp_path / "output.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    assert "1 have a warning, and 1 have a fault but none" in run_benchmark("strings.py", path)


@pytest.mark.slow
def test_fine_tuning_benchmark_uses_same_batches(tmp_path):
    create_t5(tmp_path)
    train, dev = (
        write_corpus(tmp_path / name, PAIRS[:count], "en", "ja") for name, count in [("train", 40), ("dev", 1)]
    )
    flags = ["--train", train, "--dev", dev, "--source=en", "--target=ja", "--steps=1"]
    output = subprocess.check_output([sys.executable, BENCHMARK_DIRECTORY / "fine_tuning.py", tmp_path, *flags])
    assert re.search(rb"taiyaku: (\d+) target tokens.*\ntransformers: \1 target tokens", output)


def test_memory_benchmark_reproduces_stored_segments(run_benchmark):
    output = run_benchmark("memory.py", STORED_MODEL_DIRECTORY, TEST_SET, "--memory", TEST_SET)
    assert re.search(r"come back as stored: (\d+) of \1\n", output)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_index_benchmark_reports_recall(run_benchmark):
    data = f"{TEST_SET}:ja"
    output = run_benchmark("memory_index.py", "--memory", data, "--queries", data, "--entries=100", "--query-count=8")
    assert re.search(r"found for (\d) of the \1 queries", output)
