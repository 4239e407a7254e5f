"""Part selection and resumption in benchmarks/gpu.py. Short Python programs stand in for the measurements."""

import importlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    return importlib.import_module("gpu")


@pytest.fixture
def corpus(tmp_path):
    directory = tmp_path / "corpus"
    directory.mkdir()
    for language in ("en", "ja"):
        (directory / f"train.{language}").write_text("\n".join(f"{language} {index}" for index in range(50)))
    return directory


@pytest.fixture
def run_main(gpu, corpus, monkeypatch, tmp_path):
    """Return the exit status and the commands that were started, none of which runs."""
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)

    def run_with_arguments(*arguments):
        started_commands = []

        def record_command(python_arguments, timeout):
            started_commands.append(python_arguments)
            return f"output of {python_arguments[2]}"

        monkeypatch.setattr(gpu, "run_python", record_command)
        monkeypatch.setattr(sys, "argv", ["gpu.py", f"--data={corpus}", f"--work={tmp_path}/work", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            gpu.main()
        return exit_info.value.code, started_commands

    return run_with_arguments


def test_only_selected_unfinished_parts_run(run_main, tmp_path):
    exit_status, commands = run_main("kftt")
    assert exit_status == 0
    assert [command[2] for command in commands] == ["train", "translate", "score"]

    _, commands = run_main("gumbel", "kftt")
    assert [command[2:4] for command in commands] == [["experiment", "gumbel"]]
    assert run_main("gumbel", "kftt") == (0, [])
    report = (tmp_path / "work" / "results.md").read_text()
    assert "output of score" in report
    assert report.count("Not finished.") == 5


def test_changed_settings_rerun_only_experiments(run_main):
    run_main("kftt", "multitask")
    _, [command] = run_main("kftt", "multitask", "--set=training.epochs=3")
    assert "--set=training.epochs=3" in command


def test_search_requires_kftt_part(run_main):
    assert run_main("search") == (1, [])


def test_timed_out_command_receives_sigterm_and_resumes(gpu, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    # Only the first attempt waits. Its handler writes the checkpoint.
    program = f"""
import pathlib, signal, sys
checkpoint = pathlib.Path({str(checkpoint)!r})
signal.signal(signal.SIGTERM, lambda *_: sys.exit(checkpoint.write_text("step 7")))
print(checkpoint.read_text() if checkpoint.exists() else signal.pause())
"""
    parts = {"part": gpu.Part(tmp_path, [gpu.Command("train", ["-S", "-c", program])])}
    assert gpu.run_parts(parts, timeout=1.5) == os.EX_TEMPFAIL
    assert gpu.run_parts(parts, timeout=60) == 0
    record = json.loads((tmp_path / "train.json").read_text())
    assert record["output"] == "step 7\n"
    assert len(record["attempt_seconds"]) == 2


def test_failed_command_stops_only_its_part(gpu, tmp_path):
    failing = gpu.Command("failing", ["-S", "-c", "raise SystemExit(3)"])
    passing = gpu.Command("passing", ["-S", "-c", "pass"])
    parts = {"first": gpu.Part(tmp_path / "1", [failing, passing]), "second": gpu.Part(tmp_path / "2", [passing])}
    assert gpu.run_parts(parts, timeout=60) == 1
    assert parts["first"].load_record(passing)["output"] is None
    assert parts["second"].load_record(passing)["output"] == ""


def test_sample_is_shuffled_and_aligned(gpu, corpus, tmp_path):
    gpu.write_sample(corpus, tmp_path, sample_size=10)
    source_ids, target_ids = ((tmp_path / f"train.{language}").read_text().split()[1::2] for language in ("en", "ja"))
    assert source_ids == target_ids
    assert len(set(source_ids)) == 20
    assert source_ids != sorted(source_ids, key=int)
