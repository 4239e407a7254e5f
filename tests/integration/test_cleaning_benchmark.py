import re
import runpy
import sys
from pathlib import Path

from support import write_corpus

from taiyaku.data.demo_corpus import generate_pairs

SCRIPT_PATH = Path(__file__).parents[2] / "benchmarks" / "cleaning.py"


def test_cleaning_benchmark_writes_corpora_and_reports_shares(tmp_path, monkeypatch, capsys):
    train = write_corpus(tmp_path / "train", generate_pairs(2000, seed=0), "en", "ja")
    flags = ["--source=en", "--target=ja", f"--work={tmp_path}", "--noise=mixed"]
    monkeypatch.setattr(sys, "argv", [SCRIPT_PATH.name, str(train), *flags])
    runpy.run_path(str(SCRIPT_PATH), run_name="__main__")
    assert float(re.search(r"noise removed ([\d.]+)%", capsys.readouterr().out)[1]) > 95
    assert len((tmp_path / "mixed-noisy.ja").read_bytes().splitlines()) == 2000
    assert 1350 < len((tmp_path / "mixed-clean.ja").read_bytes().splitlines()) < 1450
