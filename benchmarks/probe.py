"""Measures one tool from inside its own interpreter. compare.py runs it with a JSON file that describes the job."""

import json
import resource
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import peers


def log_steps(peer: str, log: Path) -> None:
    """Make a peer write taiyaku's kind of log, from its own count of target tokens (with end marks, no padding)."""
    import torch

    def report_step(self, step, steps, lr, totals):
        if step % 10 == 0:
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            tokens = int(totals.n_words if peer == "onmt" else totals.n_tokens)
            with log.open("a") as file:
                print(json.dumps({"step": step, "seconds": time.perf_counter(), "target_tokens": tokens}), file=file)
        return totals

    import_module(f"{peer}.trainer").Trainer._maybe_report_training = report_step


def measure_training(tool: str, directory: Path, command: list[str], weights_from: str | None = None) -> dict:
    if tool != "taiyaku":
        log_steps(tool, directory / "log.jsonl")
    sys.argv = command
    try:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    except SystemExit as exit_request:
        if exit_request.code:
            raise
    import torch

    if weights_from:
        peers.copy_weights(tool, Path(weights_from), peers.get_checkpoint_path(tool, directory))
    if torch.cuda.is_initialized():
        return {"peak MiB": torch.cuda.max_memory_reserved() / 2**20}
    return {"peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10}


def load_translator(tool: str, model: str, device: str) -> Callable[[list[str]], list[str]]:
    """`model` is a model's directory for taiyaku, and a file of settings for a peer."""
    if tool == "taiyaku":
        import_module("taiyaku.utils.malloc").configure_malloc()  # as the command does
        loaded = import_module("taiyaku").load(model, device=device)
        return lambda lines: loaded.translate(
            lines, beam=peers.BEAM_SIZE, batch_size=peers.SEARCH_BATCH_SIZE, plain=True
        )
    if tool == "onmt":
        parser = import_module("onmt.bin.translate")._get_parser()
        settings = parser.parse_args(["-config", model])
        parser._get_all_transform_translate(settings)
    else:
        settings = import_module("eole.config.run").PredictConfig(**json.loads(Path(model).read_text()))
    engine = import_module(f"{tool}.inference_engine").InferenceEnginePY(settings)
    return lambda lines: [best for best, *_ in engine.infer_list(lines)[-1]]


def measure_search(
    tool: str, directory: Path, model: str, source: str, device: str, pass_count: int, single_count: int
) -> dict:
    translate = load_translator(tool, model, device)
    lines = Path(source).read_text(encoding="utf-8").splitlines()

    def time_translation(batch: list[str]) -> tuple[float, list[str]]:
        start = time.perf_counter()
        output = translate(batch)
        return time.perf_counter() - start, output

    translate(lines[: peers.SEARCH_BATCH_SIZE])
    seconds, output = min(time_translation(lines) for _ in range(pass_count))
    latency = min(
        statistics.median(time_translation([line])[0] for line in lines[:single_count]) for _ in range(pass_count)
    )
    return {"sentences/s": len(lines) / seconds, "one sentence, ms": 1000 * latency, "output": output}


if __name__ == "__main__":
    directory = Path(sys.argv[1]).parent
    job = json.loads(Path(sys.argv[1]).read_text())
    result = {"train": measure_training, "search": measure_search}[job.pop("kind")](directory=directory, **job)
    (directory / "result.json").write_text(json.dumps(result))
