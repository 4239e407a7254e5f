"""Two processes under torchrun train the same model as one process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file
from support import assert_tensors_equal, format_cli_flags, make_train_arguments, read_checkpoint
from torch.testing import assert_close
from training_support import wait_for_checkpoint

import taiyaku

# Only rank 0 reports bfloat16 support. Each rank saves its own master weights next to this script.
MIXED_PRECISION_SCRIPT = """
import os
from pathlib import Path

from safetensors.torch import save_file

from taiyaku.cli import main
from taiyaku.kernels import device
from taiyaku.training.trainer import Trainer

rank = os.environ["RANK"]
device.has_bfloat16 = lambda _: rank == "0"
fit = Trainer.fit


def fit_and_save(trainer, **arguments):
    fit(trainer, **arguments)
    save_file(trainer.train_step.get_master_weights(), Path(__file__).with_name(f"rank-{rank}.safetensors"))


Trainer.fit = fit_and_save
main()
"""


def make_torchrun_command(recipe, train_arguments, output_directory, program=("-m", "taiyaku")):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [*launcher, *program, "train", recipe, *format_cli_flags(train_arguments), f"--out={output_directory}"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_two_processes_match_one_after_worker_is_killed(tmp_path):
    arguments = make_train_arguments(
        tmp_path,
        113,
        adversarial__enabled=True,
        adversarial__weight=0.5,
        model__layers=1,
        model__dropout=0,
        optimizer__name="sgd",
        optimizer__lr=0.5,
        optimizer__warmup=0,
        training__checkpoint_seconds=0,
    )
    arguments["max_steps"] = 24
    taiyaku.train("stepwise", **arguments, out=tmp_path / "one")
    command = make_torchrun_command("stepwise", arguments, tmp_path / "two")
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    wait_for_checkpoint(process, tmp_path / "two")
    worker_pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.kill(int(worker_pids[-1]), signal.SIGKILL)
    assert process.wait() != 0
    subprocess.run(command, check=True)
    assert_close(read_checkpoint(tmp_path / "two"), read_checkpoint(tmp_path / "one"), atol=1e-4, rtol=0)


def test_ranks_share_word_vocabulary_and_fall_back_to_common_precision(corpus_directory, tmp_path):
    arguments = {
        "train": corpus_directory / "test",
        "dev": corpus_directory / "dev",
        "source": "en",
        "target": "ja",
        "device": "cpu",
        "max_steps": 3,
        "settings": {"model.width": 8, "model.dropout": 0, "training.precision": "float32"},
    }
    taiyaku.train("gumbel", **arguments, out=tmp_path / "one")
    arguments["settings"]["training.precision"] = "auto"
    script_path = tmp_path / "mixed_precision.py"
    script_path.write_text(MIXED_PRECISION_SCRIPT)
    subprocess.run(make_torchrun_command("gumbel", arguments, tmp_path / "two", [script_path]), check=True)
    assert_tensors_equal(load_file(tmp_path / "rank-1.safetensors"), load_file(tmp_path / "rank-0.safetensors"))
    assert_close(read_checkpoint(tmp_path / "two"), read_checkpoint(tmp_path / "one"), atol=1e-5, rtol=0)
