"""Adds noise to a corpus and prints how much of it cleaning removes, and how many clean pairs it loses.

With --test, it also trains `default` on the noisy corpus and on its clean pairs alone, and scores both. Arguments that
are not listed here, such as --dev, --max-steps and --set, go to `taiyaku train`.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

import taiyaku
from taiyaku.config.loader import build_config, load_recipe
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs
from taiyaku.text.languages import TextPair
from taiyaku.training.cleaning.reasons import CLEANING_REASONS, DropReason
from taiyaku.training.options import DataSources
from taiyaku.training.preprocessing import scan_corpus
from taiyaku.utils.atomic_write import write_text_atomic

NOISE_KINDS = ["copied", "scattered", "runs", "mixed"]
NOISE_SHARE = 0.3
RUN_LENGTH = 100


def add_noise(pairs: list[TextPair], kind: str) -> tuple[list[TextPair], np.ndarray]:
    """Return the noisy corpus and a mask of the selected pairs. A shifted pair has the target of the next one.

    `mixed` has equal parts of copies, scattered shifts and shifts in runs.
    """
    generator = np.random.default_rng(0)
    part_shares = [NOISE_SHARE * (1 / 3 if kind == "mixed" else kind == part) for part in NOISE_KINDS[:3]]
    copied_share, scattered_share, run_share = part_shares
    run_count = -(-len(pairs) // RUN_LENGTH)
    is_in_run = np.repeat(generator.permutation(run_count) < round(run_share * run_count), RUN_LENGTH)[: len(pairs)]
    draws = generator.random(len(pairs)) * (1 - run_share)
    is_copied = ~is_in_run & (draws < copied_share)
    is_noise = is_in_run | (draws < copied_share + scattered_share)
    noisy_pairs = pairs.copy()
    for index in np.flatnonzero(is_noise):
        source = pairs[index][0]
        noisy_pairs[index] = (source, source if is_copied[index] else pairs[(index + 1) % len(pairs)][1])
    return noisy_pairs, is_noise


def write_corpus(prefix: Path, pairs: list[TextPair], options: ReaderOptions) -> Path:
    for index, language in enumerate([options.source, options.target]):
        write_text_atomic(Path(f"{prefix}.{language}"), "".join(f"{pair[index]}\n" for pair in pairs))
    return prefix


def find_drop_reasons(prefix: Path, options: ReaderOptions) -> np.ndarray:
    """Return the reason for which `default` cleans each pair away, or `DropReason.NONE`."""
    data_sources = DataSources([prefix], None, {}, options)
    corpus_stats = scan_corpus(data_sources, build_config(load_recipe("default")))
    reasons = [corpus_stats.get_drop_reason(*item) for item in enumerate(data_sources.read_train_pairs())]
    return np.where(np.isin(reasons, CLEANING_REASONS), reasons, DropReason.NONE)


def format_drops(reasons: np.ndarray) -> str:
    counts = Counter(DropReason(reason).name.lower() for reason in reasons if reason)
    return f"{counts.total() / len(reasons):.2%} of {len(reasons):,} {dict(counts.most_common())}"


def train_and_score(prefix: Path, name: str, arguments: argparse.Namespace, train_flags: list[str]) -> float:
    model_directory = arguments.work / f"model-{name}"
    flags = [f"--train={prefix}", f"--out={model_directory}", f"--source={arguments.source}"]
    flags += [f"--target={arguments.target}", *([f"--device={arguments.device}"] if arguments.device else [])]
    subprocess.run([sys.executable, "-m", "taiyaku", "train", *flags, *train_flags], check=True)
    test_pairs = list(filter(all, read_pairs(arguments.test, ReaderOptions(arguments.source, arguments.target))))
    translations = taiyaku.load(model_directory, arguments.device).translate([source for source, _ in test_pairs])
    scores = taiyaku.score(translations, [reference for _, reference in test_pairs], arguments.target)
    print(f"{name}: BLEU {scores.bleu:.2f}, chrF {scores.chrf:.2f}", flush=True)
    return scores.bleu


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train", help="DATA, as `train` takes it")
    parser.add_argument("--source", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--work", type=Path, required=True, help="the directory for the corpora and the models")
    parser.add_argument("--noise", nargs="*", choices=NOISE_KINDS, default=NOISE_KINDS)
    parser.add_argument("--sample", type=int, help="use this many random pairs, in corpus order")
    parser.add_argument("--test", help="DATA to score the models on")
    parser.add_argument("--uncleaned", action="store_true", help="also train on the noisy corpus without cleaning")
    parser.add_argument("--device")
    arguments, train_flags = parser.parse_known_args()
    if train_flags and not arguments.test:
        parser.error(f"{' '.join(train_flags)} would go to `taiyaku train`, which runs only with --test")
    return arguments, train_flags


def main() -> None:
    arguments, train_flags = parse_arguments()
    options = ReaderOptions(arguments.source, arguments.target)
    pairs = list(dict.fromkeys(filter(all, read_pairs(arguments.train, options))))
    if arguments.sample:
        pairs = [
            pairs[index] for index in np.sort(np.random.default_rng(0).permutation(len(pairs))[: arguments.sample])
        ]
    prefix = write_corpus(arguments.work / "distinct", pairs, options)
    start_time = time.process_time()
    reasons = find_drop_reasons(prefix, options)
    print(f"no noise: dropped {format_drops(reasons)}, in {time.process_time() - start_time:.1f} CPU seconds")

    for kind in arguments.noise:
        noisy_pairs, is_noise = add_noise(pairs, kind)
        noisy_prefix = write_corpus(arguments.work / f"{kind}-noisy", noisy_pairs, options)
        clean_pairs = [pairs[index] for index in np.flatnonzero(~is_noise)]
        clean_prefix = write_corpus(arguments.work / f"{kind}-clean", clean_pairs, options)
        reasons = find_drop_reasons(noisy_prefix, options)
        print(f"{kind}: noise removed {format_drops(reasons[is_noise])}")
        print(f"{kind}: clean pairs lost {format_drops(reasons[~is_noise])}", flush=True)
        if not arguments.test:
            continue
        clean_bleu = train_and_score(clean_prefix, f"{kind}-clean", arguments, train_flags)
        noisy_bleu = train_and_score(noisy_prefix, f"{kind}-noisy", arguments, train_flags)
        print(f"{kind}: noisy minus clean {noisy_bleu - clean_bleu:+.2f} BLEU", flush=True)
        if arguments.uncleaned:
            train_and_score(noisy_prefix, f"{kind}-uncleaned", arguments, [*train_flags, "--set=data.cleaning=none"])


if __name__ == "__main__":
    main()
