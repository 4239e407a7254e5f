"""Times taiyaku and each installed peer in turn, on the same data, network, batch size, optimiser and threads.

install_peers.sh installs the peers. To run them from elsewhere, set ONMT_PYTHON and EOLE_PYTHON, and
if need be ONMT_PYTHONPATH and EOLE_PYTHONPATH. Peak memory is the process's on a CPU, and the device's on a GPU.
"""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import peers
import sacrebleu
import sample
from tabulate import tabulate

from taiyaku.config.loader import build_config, load_recipe, parse_assignments
from taiyaku.utils.atomic_write import write_text_atomic

ADAM = ["optimizer.name=adam", "optimizer.lr=0.001"]
METHODS = {"gumbel": "attention", "stepwise": "backward"}
RATIOS = {"target tokens/s": max, "peak MiB": min, "sentences/s": max, "one sentence, ms": min, "command, s": min}
logger = logging.getLogger(__name__)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.gpu = arguments.device == "cuda"
        self.work_directory = (arguments.work / f"{arguments.data.resolve().name}-{arguments.pairs}").resolve()
        sample.prepare_sample(arguments.data, self.work_directory, arguments.pairs)
        self.pair_count = len(sample.read_lines(self.work_directory / "train.ja"))
        self.peers = [peer for peer in arguments.peers if peers.get_interpreter(peer).exists()]
        for peer in set(arguments.peers) - set(self.peers):
            logger.info(
                f"{peers.NAMES[peer]} is not installed, so it is left out. benchmarks/install_peers.sh installs it."
            )
        self.trained: dict[tuple, dict] = {}
        self.failed: list[str] = []

    def reset_directory(self, name: str) -> Path:
        directory = self.work_directory / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        return directory

    def run_python(self, tool: str, directory: Path, *python_arguments: object) -> float:
        """Run the tool's Python and return the seconds that it took."""
        env = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self.arguments.threads))
        python, extra = (
            (sys.executable, {}) if tool == "taiyaku" else (peers.get_interpreter(tool), peers.get_environment(tool))
        )
        if not self.gpu or directory.name.endswith("converted"):
            env["CUDA_VISIBLE_DEVICES"] = ""
        start = time.perf_counter()
        process = subprocess.run([python, *map(str, python_arguments)], env=env | extra, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        logger.info(f"{directory.name}: {seconds:.1f} s")
        if process.returncode:
            logger.info(process.stderr[-1500:])
            self.failed.append(directory.name)
        process.check_returncode()
        return seconds

    def run_probe(self, tool: str, directory: Path, **job: object) -> dict:
        (directory / "job.json").write_text(json.dumps({"tool": tool, **job}, default=str))
        self.run_python(tool, directory, Path(__file__).with_name("probe.py"), directory / "job.json")
        return json.loads((directory / "result.json").read_text())

    @cached_property
    def has_bfloat16(self) -> bool:
        code = "import torch, taiyaku.kernels.device as device; print(device.has_bfloat16(torch.device('cpu')))"
        # Asked in another process, since on Linux a child's peak memory starts from its parent's.
        return self.gpu or "True" in subprocess.check_output([sys.executable, "-c", code], text=True)

    def get_precisions(self, tool: str) -> list[str]:
        offered = ["bfloat16", "float32"] if tool == "taiyaku" else peers.PRECISIONS[tool]
        in_hardware = {"float16": self.gpu, "bfloat16": self.has_bfloat16, "float32": True}
        possible = [name for name in offered if in_hardware[name]]
        return [name for name in possible if name in (self.arguments.precisions or possible)] or possible[:1]

    def train_taiyaku(self, recipe: str, precision: str, steps: int | None = None) -> dict:
        """Train once per run of the benchmark, however many parts ask. With `steps`, the model is all that matters."""
        if (key := (recipe, precision, steps)) in self.trained:
            return self.trained[key]
        directory = self.reset_directory("-".join(["taiyaku", recipe, precision, str(steps or "timed")]))
        settings = ["data.pretokenized=true", "training.patience=1000", f"training.precision={precision}"]
        settings += [*(ADAM if recipe in ("attention", "gumbel") else []), *self.arguments.set]
        batch_size = build_config(load_recipe(recipe) | parse_assignments(settings)).training.batch_size
        # On a GPU the first two epochs capture a CUDA graph for each shape of batch.
        warmup = self.arguments.taiyaku_warmup or (
            2 * self.pair_count // batch_size + 20 if self.gpu else self.arguments.warmup
        )
        warmup += -warmup % 10
        command = ["taiyaku", "train", recipe, "--source", "en", "--target", "ja", "--device", self.arguments.device]
        command += [
            "--train",
            self.work_directory / "train",
            "--dev",
            self.work_directory / "dev",
            "--out",
            directory / "model",
        ]
        command += [
            "--max-steps",
            str(steps or warmup + self.arguments.taiyaku_steps),
            *(f"--set={s}" for s in settings),
        ]
        result = self.run_probe("taiyaku", directory, kind="train", command=command)
        self.trained[key] = (
            ({} if steps else read_throughput(directory / "model", warmup)) | result | {"model": directory / "model"}
        )
        return self.trained[key]

    def train_peer(self, peer: str, precision: str, model: Path, copy_weights: bool = False) -> dict:
        """Time a peer with `model`'s vocabulary. With `copy_weights`, return its checkpoint of `model` instead."""
        directory = self.reset_directory(f"{peer}-{'converted' if copy_weights else precision}")
        peers.write_vocabularies(model, directory)
        steps, pairs = (
            (1, peers.BATCH_SIZE) if copy_weights else (self.arguments.warmup + self.arguments.steps, self.pair_count)
        )
        gpu = self.gpu and not copy_weights
        settings = peers.build_training_config(
            peer, self.work_directory / "train", directory, steps, pairs, precision, gpu
        )
        (directory / "train.yaml").write_text(json.dumps(settings))
        command = [*peers.COMMANDS[peer]["train"], "-config", directory / "train.yaml"]
        result = self.run_probe(
            peer, directory, kind="train", command=command, weights_from=model if copy_weights else None
        )
        return (
            {"model": peers.get_checkpoint_path(peer, directory)}
            if copy_weights
            else read_throughput(directory, self.arguments.warmup) | result
        )

    def measure_training(self) -> Iterator[dict]:
        for precision in self.get_precisions("taiyaku"):
            with suppress(subprocess.CalledProcessError):
                yield {"tool": "taiyaku", "precision": precision} | self.train_taiyaku("attention", precision)
        model = self.train_taiyaku("attention", self.get_precisions("taiyaku")[0])["model"]
        for peer in self.peers:
            for precision in self.get_precisions(peer):
                with suppress(subprocess.CalledProcessError):
                    peer_result = self.train_peer(peer, precision, model)
                    yield {"tool": peers.NAMES[peer], "precision": precision} | peer_result

    def measure_method_cost(self, name: str) -> Iterator[dict]:
        precision = self.get_precisions("taiyaku")[0]
        baseline = self.train_taiyaku(METHODS[name], precision)
        for recipe in (METHODS[name], name):
            result = self.train_taiyaku(recipe, precision)
            cost = result["ms a step"] / baseline["ms a step"]
            yield {"recipe": recipe, "precision": precision} | result | {f"steps of {METHODS[name]}": cost}

    def measure_search(self) -> Iterator[dict]:
        arguments = self.arguments
        model = (
            arguments.model
            or self.train_taiyaku("attention", self.get_precisions("taiyaku")[0], arguments.model_steps)["model"]
        )
        with ThreadPoolExecutor() as pool:
            converted = {
                peer: pool.submit(self.train_peer, peer, "float32", model, copy_weights=True) for peer in self.peers
            }
        yield self.measure_translation("taiyaku", model, "default")
        for peer in self.peers:
            for precision in self.get_precisions(peer):
                with suppress(subprocess.CalledProcessError):
                    yield self.measure_translation(peer, converted[peer].result()["model"], precision)

    def measure_translation(self, tool: str, model: Path, precision: str) -> dict:
        arguments = self.arguments
        directory = self.reset_directory(f"{tool}-search-{precision}")
        lines, references = (
            [
                line.strip()
                for line in sample.read_lines(self.work_directory / f"test.{language}")[: arguments.test_lines]
            ]
            for language in ("en", "ja")
        )
        source = directory / "source"
        output = directory / "output"
        # taiyaku's encoder reads an end mark, which it adds itself.
        write_text_atomic(source, "".join(line + ("\n" if tool == "taiyaku" else " </s>\n") for line in lines))
        if tool == "taiyaku":
            command = [
                "taiyaku",
                "translate",
                model,
                "-i",
                source,
                "-o",
                output,
                "--plain",
                "--device",
                arguments.device,
            ]
            command += ["--beam", peers.BEAM_SIZE, "--batch-size", peers.SEARCH_BATCH_SIZE]
        else:
            settings = peers.build_search_config(tool, model, source, output, precision, self.gpu)
            model = directory / "search.yaml"
            model.write_text(json.dumps(settings))
            command = [*peers.COMMANDS[tool]["translate"], "-config", model]
        job = {"device": arguments.device, "pass_count": 2 if self.gpu else 1, "single_count": arguments.singles}
        row = self.run_probe(tool, directory, kind="search", model=model, source=source, **job)
        texts = row.pop("output")
        if not arguments.no_command:
            row["command, s"] = self.run_python(tool, directory, "-m", *command)
        row["words out"] = sum(len(text.split()) for text in texts) / len(texts)
        row["BLEU"] = sacrebleu.corpus_bleu(texts, [references], tokenize="none", force=True).score
        return {"tool": peers.NAMES.get(tool, tool), "precision": precision} | row


def read_throughput(directory: Path, warmup: int) -> dict:
    log = [line for line in map(json.loads, sample.read_lines(directory / "log.jsonl")) if line["step"] >= warmup]
    steps, seconds, tokens = (log[-1][name] - log[0][name] for name in ("step", "seconds", "target_tokens"))
    return {"target tokens/s": tokens / seconds, "ms a step": 1000 * seconds / steps, "tokens a step": tokens / steps}


def format_table(rows: list[dict]) -> str:
    """Markdown. Beside each of taiyaku's figures is how many times better it is than the best of the peers'."""
    peer_rows = [row for row in rows if row.get("tool", "taiyaku") != "taiyaku"]

    def format_cell(row: dict, name: str) -> str:
        if isinstance(value := row[name], str):
            return value
        text = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        if name not in RATIOS or not peer_rows or row in peer_rows:
            return text
        ratio = value / RATIOS[name](other[name] for other in peer_rows)
        return f"{text} ({ratio if RATIOS[name] is max else 1 / ratio:.2f}x)"

    cells = [{name: format_cell(row, name) for name in row if name != "model"} for row in rows]
    return tabulate(cells, headers="keys", tablefmt="github", disable_numparse=True)


def parse_step_count(text: str) -> int:
    if int(text) < 10 or int(text) % 10:
        raise argparse.ArgumentTypeError("the logs have a line every 10 steps, so give a multiple of 10")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    parts = ["training", *METHODS, "search"]
    add(
        "--data", type=Path, required=True, help="a directory of raw train, dev and test .en and .ja files, perhaps .xz"
    )
    add("--pairs", type=int, default=50000, help="training pairs to sample")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--threads", type=int, default=2)
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--peers", nargs="*", choices=list(peers.NAMES), default=list(peers.NAMES))
    add(
        "--precisions",
        nargs="+",
        choices=list(peers.DTYPE_NAMES),
        help="only these; a tool with none of them has its first",
    )
    add("--warmup", type=parse_step_count, default=10, help="steps before the clock starts")
    add("--steps", type=parse_step_count, default=30, help="steps timed")
    add("--taiyaku-warmup", type=parse_step_count, help="taiyaku's, if not the same (on a GPU: two epochs)")
    add("--taiyaku-steps", type=parse_step_count, help="taiyaku's, if not the same (on a GPU: 400)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every taiyaku run")
    add("--model", type=Path, help="an `attention` model of these split words, for every tool to search with")
    add("--model-steps", type=int, help="or train one for this long (CPU: 800; GPU: the timed run's model)")
    add("--test-lines", type=int, help="translate only this many")
    add("--singles", type=int, default=50, help="sentences timed one at a time")
    add("--no-command", action="store_true", help="do not time the whole translate command")
    add("--work", type=Path, default=peers.ROOT / "runs" / "compare", help="for the sample and the models")
    add("--json", type=Path, help="where the figures go (default: results.json beside the sample)")
    arguments = parser.parse_args()
    arguments.taiyaku_steps = arguments.taiyaku_steps or (400 if arguments.device == "cuda" else arguments.steps)
    arguments.model_steps = arguments.model_steps or (None if arguments.device == "cuda" else 800)
    return arguments


def main() -> None:
    arguments = parse_arguments()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    benchmark = Benchmark(arguments)
    results = {"arguments": vars(arguments), "failed": benchmark.failed}
    print(f"{arguments.data.name}, {benchmark.pair_count:,} pairs, {arguments.device}, {arguments.threads} threads.")
    print("In brackets: how many times better than the best peer.")
    measurements = {"training": benchmark.measure_training(), "search": benchmark.measure_search()}
    measurements |= {name: benchmark.measure_method_cost(name) for name in METHODS}
    for part in arguments.parts:
        rows = results[part] = []
        with suppress(subprocess.CalledProcessError):  # already shown; the other parts may still run
            for row in measurements[part]:
                rows.append(row)
                logger.info(json.dumps(row, default=str))
                write_text_atomic(
                    arguments.json or benchmark.work_directory / "results.json",
                    json.dumps(results, indent=1, default=str),
                )
        print(f"\n## {part}\n\n{format_table(rows)}", flush=True)
    if benchmark.failed:
        sys.exit(f"These runs failed and are missing from the tables: {', '.join(benchmark.failed)}")


if __name__ == "__main__":
    main()
