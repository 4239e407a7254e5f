"""Kills one run repeatedly at random times, and compares its final state with that of an uninterrupted run.

All further arguments go to `taiyaku train`.
"""

import argparse
import random
import subprocess
import sys
import time
from pathlib import Path

from safetensors.numpy import load_file

CHECKPOINT = Path("checkpoint", "state.safetensors")


def start_training(train_arguments: list[str], output_directory: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "taiyaku", "train", *train_arguments, "--out", output_directory]
    return subprocess.Popen([*command, "--set", "training.checkpoint_seconds=0.1"], stderr=subprocess.DEVNULL)


def get_checkpoint_time(run_directory: Path) -> int:
    path = run_directory / CHECKPOINT
    return path.stat().st_mtime_ns if path.exists() else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    arguments, train_arguments = parser.parse_known_args()
    uninterrupted_directory = arguments.output_directory / "uninterrupted"
    killed_directory = arguments.output_directory / "killed"
    generator = random.Random(0)

    if start_training(train_arguments, uninterrupted_directory).wait():
        sys.exit("The uninterrupted run failed.")
    for kill_number in range(1, arguments.kills + 1):
        checkpoint_time = get_checkpoint_time(killed_directory)
        process = start_training(train_arguments, killed_directory)
        if kill_number % 4:  # three kills in four land in training or saving, and the fourth in start-up
            while get_checkpoint_time(killed_directory) == checkpoint_time and process.poll() is None:
                time.sleep(0.01)
        time.sleep(generator.uniform(0, 0.5 if kill_number % 4 else 4))
        if process.poll() is not None:
            sys.exit(f"The run ended before kill {kill_number}. Increase --max-steps.")
        process.kill()
        process.wait()
    if start_training(train_arguments, killed_directory).wait():
        sys.exit("The resumed run failed.")
    for name in ("model.safetensors", CHECKPOINT):
        expected = load_file(uninterrupted_directory / name)
        actual = load_file(killed_directory / name)
        if any(actual[key].tobytes() != tensor.tobytes() for key, tensor in expected.items()):
            sys.exit(f"{name} differs.")
    print(f"After {arguments.kills} kills, the weights and optimizer state equal the uninterrupted run's, bit for bit.")


if __name__ == "__main__":
    main()
