"""Prints BLEU on lower-cased Moses tokens, which is how papers report Multi30k.

python benchmarks/moses_bleu.py OUTPUT ... --ref data/multi30k/test.de --lang de
"""

import argparse
from pathlib import Path

from sacrebleu import corpus_bleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer
from sample import read_lines


def read_tokenized_lines(path: Path, language: str) -> list[str]:
    normalizer = MosesPunctNormalizer(language)
    tokenizer = MosesTokenizer(language)
    return [tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in read_lines(path)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="+", type=Path)
    parser.add_argument("--ref", type=Path, required=True)
    parser.add_argument("--lang", required=True)
    arguments = parser.parse_args()
    references = read_tokenized_lines(arguments.ref, arguments.lang)
    for path in arguments.outputs:
        score = corpus_bleu(read_tokenized_lines(path, arguments.lang), [references], tokenize="none", force=True)
        print(f"{path}: {score}")


if __name__ == "__main__":
    main()
