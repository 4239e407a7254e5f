"""A seeded sample of an English-Japanese corpus, split into words once for every tool."""

import lzma
import random
from collections.abc import Callable
from functools import cache
from itertools import islice
from multiprocessing import Pool
from pathlib import Path

from taiyaku.utils.atomic_write import write_text_atomic

MAX_WORDS = 50
DEV_PAIRS = 100  # only taiyaku validates, and that time is not counted


@cache
def get_splitters() -> tuple[Callable[[str], list[str]], Callable[[str], list[str]]]:
    from sacrebleu.tokenizers.tokenizer_ja_mecab import TokenizerJaMecab
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer("en")
    mecab = TokenizerJaMecab()
    return lambda line: moses.tokenize(line, escape=False), lambda line: mecab(line).split()


def split_pair(pair: tuple[str, str]) -> list[list[str]]:
    return [split(line) for split, line in zip(get_splitters(), pair, strict=True)]


def read_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8") if path.exists() else lzma.open(f"{path}.xz", "rt", encoding="utf-8") as file:
        return list(file)


def prepare_sample(corpus: Path, directory: Path, pair_count: int) -> None:
    for name, size in (("dev", DEV_PAIRS), ("train", pair_count), ("test", None)):
        if (directory / f"{name}.ja").exists():
            continue
        raw_pairs = list(zip(read_lines(corpus / f"{name}.en"), read_lines(corpus / f"{name}.ja"), strict=True))
        random.Random(1).shuffle(raw_pairs)
        with Pool() as pool:
            split = pool.imap(split_pair, raw_pairs, chunksize=200)
            kept_pairs = list(
                islice((pair for pair in split if all(0 < len(side) <= MAX_WORDS for side in pair)), size)
            )
        for language, side in zip(("en", "ja"), zip(*kept_pairs, strict=True), strict=True):
            write_text_atomic(directory / f"{name}.{language}", "".join(f"{' '.join(words)}\n" for words in side))
