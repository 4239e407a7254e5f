import re

import pytest
from cli_support import invoke_cli

from taiyaku import UserError, demo


def test_demo_learns_generated_corpus(monkeypatch):
    monkeypatch.setattr(demo, "SPLIT_SIZES", {"train": 1500, "dev": 10, "test": 30})
    small_settings = {"model.width": 48, "training.batch_size": 500, "training.precision": "float32"}
    monkeypatch.setattr(demo, "SETTINGS", demo.SETTINGS | small_settings)
    monkeypatch.setattr(demo, "MAX_MINUTES", None)  # the result must not depend on the machine's speed
    output = invoke_cli("demo", "--device", "cpu")
    assert float(re.search(r"On 30 unseen generated sentences: BLEU ([\d.]+),", output)[1]) > 30
    assert output.count("reference  ") == demo.EXAMPLE_COUNT


def test_demo_does_not_overwrite_user_file(tmp_path):
    (tmp_path / "train.en").write_text("user data")
    with pytest.raises(UserError, match="not written by the demo"):
        invoke_cli("demo", "--out", tmp_path)
    assert (tmp_path / "train.en").read_text() == "user data"
