"""Makes every GPU figure from KFTT, and collects them in WORK/results.md.

    python benchmarks/gpu.py --data data/kftt [PART ...]

Each part stops within ten minutes. Repeat the command until it exits with status 0: finished commands are skipped,
and interrupted training resumes from its checkpoint. Status 75 means that a part timed out, and 1 that one failed.

    kftt          `default` for 8 minutes, then `translate` and `score` on the test set
    search        gpu_search.py: that model's search against transformers and CTranslate2
    training      compare.py: training speed against the peers
    peer-search   compare.py: the `attention` network's search against the peers
    gumbel, autoencoder, multitask
                  the papers' tables at their published widths, on 100,000 sampled pairs
"""

import argparse
import json
import logging
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sample import read_lines

from taiyaku.utils.atomic_write import write_text_atomic

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
EXPERIMENT_NAMES = ["gumbel", "autoencoder", "multitask"]
PART_NAMES = ["kftt", "search", "training", "peer-search", *EXPERIMENT_NAMES]
LANGUAGES = ("en", "ja")
SHUTDOWN_SECONDS = 20  # for writing checkpoints after SIGTERM
TOY_LINE_COUNTS = {"train": 400, "dev": 10, "test": 10}
logger = logging.getLogger(__name__)


class Scale(NamedTuple):
    """The arguments in which the real measurement and `--toy` differ."""

    device: str
    sample_size: int
    train_flags: str
    search_flags: str
    compare_flags: str
    experiment_flags: str


FULL_SCALE = Scale(
    device="cuda",
    sample_size=100_000,
    train_flags="--max-minutes=8",
    search_flags="",
    compare_flags="--threads=4 --warmup=30 --steps=100",
    experiment_flags="--jobs=4",
)
TOY_SCALE = Scale(
    device="cpu",
    sample_size=50,
    train_flags="--max-steps=10 --set=model.width=16",
    search_flags="--batch-sizes=4 --passes=1 --lines=2",
    compare_flags="--threads=1 --peers --steps=10 --model-steps=2 --singles=2 --set=training.batch_size=4",
    experiment_flags="--max-steps=2 --seeds=1 --set=model.width=8",
)


class Command(NamedTuple):
    """`arguments` follow the Python interpreter. `required_path` is an input that another part writes."""

    name: str
    arguments: list[str]
    required_path: Path | None = None


class Part(NamedTuple):
    directory: Path
    commands: list[Command]

    def get_record_path(self, command: Command) -> Path:
        return self.directory / f"{command.name}.json"

    def load_record(self, command: Command) -> dict:
        """Return what earlier attempts with the same arguments recorded. "output" is None until one succeeds."""
        path = self.get_record_path(command)
        if path.exists() and (record := json.loads(path.read_bytes()))["arguments"] == command.arguments:
            return record
        return {"arguments": command.arguments, "attempt_seconds": [], "output": None}


def build_parts(corpus: Path, work_directory: Path, scale: Scale, settings: Sequence[str]) -> dict[str, Part]:
    """`settings` are KEY=VALUE overrides for the experiments."""
    device_flag = f"--device={scale.device}"
    data_flags = [f"--dev={corpus}/dev", "--source=en", "--target=ja"]
    model = work_directory / "kftt" / "model"
    hypotheses = work_directory / "kftt" / "test.ja"

    def make_cli_command(name: str, *arguments: str) -> Command:
        return Command(name, ["-m", "taiyaku", name, *arguments])

    def make_compare_command(name: str) -> Command:
        flags = [f"--data={corpus}", f"--pairs={scale.sample_size}", device_flag, *scale.compare_flags.split()]
        flags += [f"--work={work_directory}/compare", f"--json={work_directory}/compare/{name}.json"]
        return Command(name, [str(BENCHMARK_DIRECTORY / "compare.py"), *flags, f"--parts={name}"])

    train_flags = [f"--train={corpus}/train", *data_flags, f"--out={model}", device_flag, *scale.train_flags.split()]
    search_arguments = [str(BENCHMARK_DIRECTORY / "gpu_search.py"), str(model), f"{corpus}/test", device_flag]
    search_arguments += scale.search_flags.split()
    commands = {
        "kftt": [
            make_cli_command("train", *train_flags),
            make_cli_command(
                "translate", str(model), f"--input={corpus}/test.en", f"--output={hypotheses}", device_flag
            ),
            make_cli_command("score", str(hypotheses), f"--ref={corpus}/test.ja", "--lang=ja"),
        ],
        "search": [Command("search", search_arguments, required_path=hypotheses)],
        "training": [make_compare_command("training")],
        "peer-search": [make_compare_command("search")],
    }
    for name in EXPERIMENT_NAMES:
        flags = [f"--train={work_directory}/sample/train", *data_flags, f"--test={corpus}/test", device_flag]
        flags += [f"--out={work_directory}/{name}/runs", f"--set=data.max_pairs={scale.sample_size}"]
        flags += [*scale.experiment_flags.split(), *(f"--set={setting}" for setting in settings)]
        commands[name] = [make_cli_command("experiment", name, *flags)]
    return {name: Part(work_directory / name, commands[name]) for name in PART_NAMES}


def write_toy_corpus(corpus: Path, output_directory: Path) -> None:
    for split, line_count in TOY_LINE_COUNTS.items():
        for language in LANGUAGES:
            filename = f"{split}.{language}"
            write_text_atomic(output_directory / filename, "".join(read_lines(corpus / filename)[:line_count]))


def write_sample(corpus: Path, output_directory: Path, sample_size: int) -> None:
    """Write twice `sample_size` shuffled pairs, so that `data.max_pairs` is reached after a recipe's filters."""
    for language in LANGUAGES:
        path = output_directory / f"train.{language}"
        if not path.exists():
            lines = [line.removesuffix("\n") for line in read_lines(corpus / path.name)]
            random.Random(1).shuffle(lines)  # the permutation depends only on the seed and the line count
            write_text_atomic(path, "".join(f"{line}\n" for line in lines[: 2 * sample_size]))


def run_python(arguments: list[str], timeout: float) -> str:
    """Return the process's stdout. Its whole process group is terminated after `timeout` seconds, or on Ctrl-C."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except BaseException:
            terminate_process_group(process)
            raise
    if process.returncode:
        print(output, end="")
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return output


def terminate_process_group(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=SHUTDOWN_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)


def run_part(part: Part, timeout: float) -> None:
    """Run the first unfinished command of `part` and all later ones, which read its output."""
    deadline = time.monotonic() + timeout
    is_stale = False
    for command in part.commands:
        record = part.load_record(command)
        if record["output"] is not None and not is_stale:
            continue
        if command.required_path and not command.required_path.exists():
            raise FileNotFoundError(f"{command.required_path} does not exist. Finish the part that writes it first.")
        is_stale = True
        if record["output"] is not None:
            record |= {"attempt_seconds": [], "output": None}
        logger.info(f"python {shlex.join(command.arguments)}")
        start_time = time.monotonic()
        try:
            record["output"] = run_python(command.arguments, deadline - start_time)
        finally:
            record["attempt_seconds"].append(round(time.monotonic() - start_time, 1))
            write_text_atomic(part.get_record_path(command), json.dumps(record, ensure_ascii=False, indent=1))


def run_parts(parts: Mapping[str, Part], timeout: float) -> int:
    """Give each part `timeout` seconds, whatever became of the earlier ones, and return the exit status."""
    exit_status = 0
    for name, part in parts.items():
        try:
            run_part(part, timeout)
            logger.info(f"{name}: finished.")
        except subprocess.TimeoutExpired:
            logger.info(f"{name}: stopped after {timeout:g} s. Run the same command to resume.")
            exit_status = exit_status or os.EX_TEMPFAIL
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            logger.error(f"{name}: {error}")
            exit_status = 1
    return exit_status


def format_report(parts: Mapping[str, Part]) -> str:
    """Return Markdown with each command, the seconds of each attempt, and its output."""
    paragraphs = []
    for name, part in parts.items():
        paragraphs.append(f"# {name}")
        for command in part.commands:
            record = part.load_record(command)
            paragraphs.append(f"    python {shlex.join(command.arguments)}")
            if record["output"] is None:
                paragraphs.append("Not finished.")
                break
            durations = " + ".join(f"{seconds:g}" for seconds in record["attempt_seconds"])
            paragraphs.append(f"Took {durations} s.\n\n{record['output']}".strip())
    return "\n\n".join(paragraphs) + "\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", choices=PART_NAMES, metavar="PART", help="default: all")
    add("--data", type=Path, required=True, help="a directory of raw train, dev and test .en and .ja files")
    add("--work", type=Path, help="for the models and the results (default: runs/gpu, or runs/gpu-toy)")
    add("--timeout", type=float, default=560, help="seconds after which a part is stopped (default: 560)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every row of the tables")
    add("--toy", action="store_true", help="check the script on the CPU, with tiny models and no peers")
    arguments = parser.parse_args()
    arguments.work = arguments.work or Path("runs", "gpu-toy" if arguments.toy else "gpu")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `run_python` terminates its process group
    scale = TOY_SCALE if arguments.toy else FULL_SCALE
    corpus = arguments.data
    if arguments.toy:
        corpus = arguments.work / "corpus"
        write_toy_corpus(arguments.data, corpus)
    parts = build_parts(corpus, arguments.work, scale, arguments.set)
    selected_parts = {name: part for name, part in parts.items() if name in (arguments.parts or PART_NAMES)}
    if selected_parts.keys() & EXPERIMENT_NAMES:
        write_sample(corpus, arguments.work / "sample", scale.sample_size)

    exit_status = run_parts(selected_parts, arguments.timeout)
    write_text_atomic(arguments.work / "results.md", format_report(parts))
    print(format_report(selected_parts), end="")
    sys.exit(exit_status)


if __name__ == "__main__":
    main()
