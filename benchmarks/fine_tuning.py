"""Times fine-tuning a checkpoint against a plain transformers loop on the same batches, each in its own process."""

import argparse
import multiprocessing
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import monotonic

import numpy as np
import torch

import taiyaku
from taiyaku.artifacts.loading import load_assets
from taiyaku.data.batching import make_training_batches
from taiyaku.training.checkpoint import load_checkpoint, load_training_data
from taiyaku.training.run_directory import RunDirectory

SEED = 1
IGNORED_LABEL = -100

type Runner = Callable[[argparse.Namespace, RunDirectory], tuple[int, float]]


def run_taiyaku(arguments: argparse.Namespace, run_directory: RunDirectory) -> tuple[int, float]:
    """Return the target token count and the seconds of the training steps. Peak memory includes validation."""
    taiyaku.train(
        start_from=arguments.checkpoint,
        train=arguments.train,
        dev=arguments.dev,
        source=arguments.source,
        target=arguments.target,
        out=run_directory.path,
        max_steps=arguments.steps,
        seed=SEED,
        device="cpu",
    )
    state = load_checkpoint(run_directory.checkpoint_path).state
    return state.target_tokens, state.seconds


def run_transformers(arguments: argparse.Namespace, run_directory: RunDirectory) -> tuple[int, float]:
    from transformers import AutoModelForSeq2SeqLM

    artifacts = load_assets(run_directory.checkpoint_directory)
    special_tokens = artifacts.special_tokens
    corpus = load_training_data(run_directory.training_data_path, artifacts.language_pair).parallel
    sources, targets = corpus.values()
    prompt = artifacts.prompts.get(artifacts.language_pair)
    generator = np.random.default_rng([SEED, 0])
    batches = make_training_batches(corpus, artifacts.config.training.batch_size, "tokens", generator, False)

    model = AutoModelForSeq2SeqLM.from_pretrained(arguments.checkpoint.removeprefix("hf:"))
    model.resize_token_embeddings(max(artifacts.vocab_sizes.values()), mean_resizing=False)
    model.eval()  # no dropout, as on our side
    optimizer = torch.optim.AdamW(model.parameters())
    token_count = 0
    start_time = monotonic()
    for index in generator.permutation(len(batches))[: arguments.steps]:
        rows = batches[index]
        prefix = np.array([prompt.source_ids if prompt else []] * len(rows), dtype=np.int64)
        source_ids = torch.from_numpy(np.hstack([prefix, sources.to_padded(rows, special_tokens)]))
        labels = torch.from_numpy(targets.to_padded(rows, special_tokens)).long()
        labels[labels == special_tokens.pad_id] = IGNORED_LABEL
        model(source_ids, attention_mask=source_ids != special_tokens.pad_id, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        token_count += int((labels != IGNORED_LABEL).sum())
    return token_count, monotonic() - start_time


def measure_run(runner: Runner, arguments: argparse.Namespace, run_directory: RunDirectory) -> str:
    token_count, seconds = runner(arguments, run_directory)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return f"{token_count:,} target tokens, {token_count / seconds:,.0f} tokens/s, {peak_mib:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    for name in ("--train", "--dev", "--source", "--target"):
        parser.add_argument(name, required=True)
    parser.add_argument("--steps", type=int, default=20, help="at most one epoch")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name, runner in (("taiyaku", run_taiyaku), ("transformers", run_transformers)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                summary = executor.submit(measure_run, runner, arguments, RunDirectory(Path(directory))).result()
            print(f"{name}: {summary}")


if __name__ == "__main__":
    main()
