"""Trains eole's Transformer for a given time, and writes its translations of the dev and test sets.

    python benchmarks/eole_quality.py data/multi30k --source en --target de --minutes 30 --work runs/eole

The network is the small one of Wu et al. (2021): 4 + 4 layers of 128, with one vocabulary and tied embeddings. eole has
no time limit, so a short run measures its speed, which gives the step count of the cosine schedule. Only that probe
is timed. It uses every core, and the training uses `--threads`.
"""

import argparse
import json
import os
import re
import subprocess
from pathlib import Path

import sentencepiece
from peers import COMMANDS, SPECIAL_TOKENS, get_interpreter
from sample import read_lines

VOCAB_SIZE = 8000
PROBE_STEPS = 80
REPORT_INTERVAL = 20


def write_subwords(corpus: Path, work_directory: Path, languages: list[str]) -> sentencepiece.SentencePieceProcessor:
    lines = [line for language in languages for line in read_lines(corpus / f"train.{language}")]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=work_directory / "subwords",
        model_type="bpe",
        vocab_size=VOCAB_SIZE,
        character_coverage=1,
        minloglevel=2,
    )
    tokenizer = sentencepiece.SentencePieceProcessor(str(work_directory / "subwords.model"))
    pieces = [*SPECIAL_TOKENS, *map(tokenizer.id_to_piece, range(3, VOCAB_SIZE))]
    (work_directory / "vocab").write_text("".join(f"{piece}\n" for piece in pieces), encoding="utf-8")
    for filename in [f"{split}.{language}" for split in ("train", "dev", "test") for language in languages]:
        rows = tokenizer.encode([line.strip() for line in read_lines(corpus / filename)], out_type=str)
        (work_directory / filename).write_text("".join(f"{' '.join(row)}\n" for row in rows), encoding="utf-8")
    return tokenizer


def build_training_config(arguments: argparse.Namespace, step_count: int) -> dict:
    work = arguments.work
    return {
        "data": {
            "corpus_1": {"path_src": f"{work}/train.{arguments.source}", "path_tgt": f"{work}/train.{arguments.target}"}
        },
        "src_vocab": f"{work}/vocab",
        "share_vocab": True,
        "seed": 1,
        "report_every": REPORT_INTERVAL,
        "model": {
            "architecture": "transformer",
            "layers": 4,
            "hidden_size": 128,
            "heads": 4,
            "transformer_ff": 256,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {"word_vec_size": 128, "position_encoding_type": "SinusoidalInterleaved"},
        },
        "training": {
            "model_path": f"{work}/model",
            "dropout": [arguments.dropout],
            "attention_dropout": [0],
            "label_smoothing": 0.1,
            "param_init_method": "xavier_uniform",
            "batch_type": "tokens",
            "batch_size": 2048,
            "normalization": "tokens",
            "optim": "adam",
            "adam_beta2": 0.98,
            "learning_rate": arguments.lr,
            "decay_method": "cosine",
            "warmup_steps": step_count // 10,
            "max_grad_norm": 1.0,
            "train_steps": step_count,
            "save_checkpoint_steps": step_count,
            "bucket_size": 30_000,
            "num_workers": 0,
            "self_attn_backend": "pytorch",
        },
    }


def run_eole(command: str, config: dict, work_directory: Path, thread_count: int) -> str:
    """Return the log."""
    config_path = work_directory / f"{command}.yaml"
    log_path = work_directory / f"{command}.log"
    config_path.write_text(json.dumps(config))
    with log_path.open("w") as log_file:
        subprocess.run(
            [get_interpreter("eole"), "-m", *COMMANDS["eole"][command], "-config", config_path],
            env=os.environ | {"OMP_NUM_THREADS": str(thread_count)},
            stdout=log_file,
            stderr=subprocess.STDOUT,
            check=True,
        )
    return log_path.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, help="a directory of raw train, dev and test files")
    add("--source", required=True)
    add("--target", required=True)
    add("--work", type=Path, required=True)
    add("--minutes", type=float, default=30)
    add("--threads", type=int, default=os.process_cpu_count())
    add("--lr", type=float, default=0.004)
    add("--dropout", type=float, default=0.1)
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    tokenizer = write_subwords(arguments.data, work, [arguments.source, arguments.target])

    probe_log = run_eole("train", build_training_config(arguments, PROBE_STEPS), work, os.process_cpu_count())
    first_seconds, *_, last_seconds = map(int, re.findall(r"(\d+) sec;", probe_log))  # the first includes loading
    step_count = int(60 * arguments.minutes * (PROBE_STEPS - REPORT_INTERVAL) / (last_seconds - first_seconds))
    print(f"{arguments.minutes:g} minutes allow {step_count:,} steps.", flush=True)
    run_eole("train", build_training_config(arguments, step_count), work, arguments.threads)

    for split in ("dev", "test"):
        pieces_path = work / f"{split}.pieces"
        search = {"model_path": f"{work}/model", "src": f"{work}/{split}.{arguments.source}", "beam_size": 5}
        run_eole(
            "translate", search | {"output": str(pieces_path), "self_attn_backend": "pytorch"}, work, arguments.threads
        )
        translations = [tokenizer.decode(line.split()) for line in read_lines(pieces_path)]
        (work / f"{split}.output").write_text("".join(f"{line}\n" for line in translations), encoding="utf-8")


if __name__ == "__main__":
    main()
