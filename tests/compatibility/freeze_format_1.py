"""Generates `format-1/`. It runs only against the source of commit 80e2b80, and its output is never regenerated.

PYTHONPATH=CHECKOUT_OF_80e2b80/src python tests/compatibility/freeze_format_1.py
"""

import json
import os
import random
import shutil
import signal
from contextlib import chdir, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from safetensors.torch import load_file, save_file
from taiyaku.demo_corpus import generate

import taiyaku
from taiyaku.experiment import run_experiment
from taiyaku.training.trainer import Trainer

RESUMED_STEP_COUNT = 10
SHARED_SETTINGS = {"training.precision": "float32", "training.epochs": 100, "training.patience": 100}
TRANSFORMER_SETTINGS = SHARED_SETTINGS | {
    "model.width": 32,
    "model.layers": 2,
    "model.decoder_layers": 1,
    "model.dropout": 0.05,
    "data.vocabulary": 640,
    "optimizer.lr": 0.015,
    "training.batch_size": 600,
}
LSTM_SETTINGS = SHARED_SETTINGS | {
    "data.pretokenized": True,
    "model.width": 16,
    "optimizer.name": "adam",
    "optimizer.lr": 0.02,
    "optimizer.warmup": 10,
    "training.batch_size": 16,
}
ABSTRACTS = {"train": "corpora/abstracts-train", "dev": "corpora/abstracts-dev", "source": "en", "target": "ja"}
CIPHER = {"train": "corpora/cipher-train", "dev": "corpora/cipher-dev", "source": "xx", "target": "yy"}
RUNS = {
    "default": ABSTRACTS | {"recipe": "default", "settings": TRANSFORMER_SETTINGS, "max_steps": 600},
    "default-interrupted": ABSTRACTS | {"recipe": "default", "settings": TRANSFORMER_SETTINGS, "max_steps": 250},
    "fine-tuned": ABSTRACTS
    | {
        "recipe": "default",
        "train": "corpora/abstracts-extra",
        "start_from": "default",
        "settings": SHARED_SETTINGS | {"optimizer.lr": 0.002},
        "max_steps": 60,
    },
    "stepwise-mono": CIPHER
    | {
        "recipe": "stepwise",
        "mono": {"xx": "corpora/cipher-mono.xx", "yy": "corpora/cipher-mono.yy"},
        "settings": LSTM_SETTINGS,
        "max_steps": 400,
    },
    **{
        f"gumbel-{discriminator}": CIPHER
        | {
            "recipe": "gumbel",
            "settings": LSTM_SETTINGS
            | {"adversarial.discriminator": discriminator, "adversarial.corrupted_negatives": discriminator != "lstm"},
            "max_steps": 200,
        }
        for discriminator in ("lstm", "convolutional", "lexical")
    },
}
EXPERIMENT = CIPHER | {"test": "corpora/cipher-test", "settings": LSTM_SETTINGS, "max_steps": 100, "seeds": 1}


def generate_cipher_pairs(count, seed):
    generator = random.Random(seed)
    lines = [" ".join(generator.sample("abcdefgh", generator.randint(1, 5))) for _ in range(count)]
    return [(line, line.upper()) for line in lines]


def write_corpus(name, pairs, languages):
    Path("corpora").mkdir(exist_ok=True)
    for language, lines in zip(languages, zip(*pairs, strict=True), strict=True):
        Path(f"corpora/{name}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


def train_until_interrupted(arguments, output_directory):
    run_step = Trainer._step

    def run_step_and_interrupt(trainer, *batch):
        run_step(trainer, *batch)
        if trainer.progress.step == arguments["max_steps"] - RESUMED_STEP_COUNT:
            os.kill(os.getpid(), signal.SIGINT)

    with patch.object(Trainer, "_step", run_step_and_interrupt), suppress(KeyboardInterrupt):
        taiyaku.train(**arguments, out=output_directory, device="cpu")


def record_outputs(model, pairs):
    records = []
    texts = dict(zip(model.directions[0], map(list, zip(*pairs, strict=True)), strict=True))
    for source, target in model.directions:
        record = {"source": source, "target": target, "sources": texts[source]}
        for mode in ("default", "plain"):
            results = model.translations(texts[source], source, target, plain=mode == "plain")
            record[mode] = [{"text": result.text, "score": result.score} for result in results]
        if model.can_check(source, target) and source != target:
            truncated = [text[: len(text) * 2 // 3 + 1] for text in texts[target]]
            record["checked"] = texts[target] + truncated
            verdicts = model.check(texts[source] * 2, record["checked"], source, target)
            record["verdicts"] = [asdict(verdict) for verdict in verdicts]
        if model.discriminator:
            record["judged"] = texts[target]
            record["human_probabilities"] = model.discriminator.judge(texts[source], texts[target])
        records.append(record)
    return records


def freeze_run(name, arguments, test_pairs):
    if name == "default-interrupted":
        train_until_interrupted(arguments, name)
        resume_arguments = arguments
    else:
        taiyaku.train(**arguments, out=name, device="cpu")
        resume_arguments = arguments | {"max_steps": arguments["max_steps"] + RESUMED_STEP_COUNT}
    shutil.rmtree(Path(name, "tensorboard"))
    outputs = record_outputs(taiyaku.load(name, "cpu"), test_pairs)
    write_json(Path("expected", f"{name}.json"), {"resume_arguments": resume_arguments, "outputs": outputs})
    with TemporaryDirectory() as temporary_directory:
        resumed_directory = shutil.copytree(name, Path(temporary_directory, name))
        taiyaku.train(**resume_arguments, out=resumed_directory, device="cpu")
        state = load_file(resumed_directory / "checkpoint" / "state.safetensors")
    weights = {key: state[key] for key in load_file(Path(name, "model.safetensors"))}
    save_file(weights, Path("expected", f"{name}.resumed.safetensors"))


def freeze_experiment():
    run_experiment("gumbel", **EXPERIMENT, out="experiment", device="cpu")
    results = json.loads(Path("experiment/results.json").read_bytes())
    systems = results["comparisons"][0]["systems"]
    bleu_scores = {name: system["scores"]["bleu"]["mean"] for name, system in systems.items()}
    write_json(Path("expected/experiment.json"), {"arguments": EXPERIMENT, "bleu": bleu_scores})
    for path in sorted(Path("experiment").rglob("*"), reverse=True):
        if path.is_file() and path.name != "result.json":
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def main():
    torch.set_num_threads(1)
    abstracts = [pair for pair in generate(6000, seed=7) if len(pair[0]) < 62]
    for name, pairs in {"dev": abstracts[12:52], "extra": abstracts[52:200], "train": abstracts[200:800]}.items():
        write_corpus(f"abstracts-{name}", pairs, ("en", "ja"))
    for seed, (name, count) in enumerate({"train": 400, "dev": 20, "test": 12, "mono": 200}.items()):
        write_corpus(f"cipher-{name}", generate_cipher_pairs(count, seed), ("xx", "yy"))
    Path("expected").mkdir()
    for name, arguments in RUNS.items():
        freeze_run(name, arguments, abstracts[:12] if arguments["source"] == "en" else generate_cipher_pairs(12, 2))
    freeze_experiment()


if __name__ == "__main__":
    with chdir(Path(__file__).with_name("format-1")):
        main()
