"""Measures how many real pairs `check` flags, how many injected errors it finds, and its speed."""

import argparse
import random
import re
from collections.abc import Callable
from functools import partial

from common import time_call
from tabulate import tabulate

import taiyaku
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs
from taiyaku.metrics.synthetic_errors import generate_synthetic_errors

# These are simpler than the product's patterns, and independent of them.
NUMBER = re.compile(r"(?<![A-Za-z0-9%${])[0-9]+")
PLACEHOLDER = re.compile(r"</?[ab]>|%[A-Z0-9]+%?|%[sd]|\$\(\w+\)|\$[A-Z]\w+\$?|\{\d+\}")
MIN_SENTENCE_WORDS = 4
RUN_LENGTH = 5
RUN_PERIOD = 20

type Corruption = Callable[[str, str, random.Random], str | None]


def change_number(source: str, translation: str, generator: random.Random) -> str | None:
    matches = [match for match in NUMBER.finditer(translation) if match[0] in NUMBER.findall(source)]
    if not matches:
        return None
    index = generator.randrange(*generator.choice(matches).span())
    return (
        translation[:index] + generator.choice("123456789".replace(translation[index], "")) + translation[index + 1 :]
    )


def drop_placeholder(source: str, translation: str, generator: random.Random) -> str | None:
    matches = [match for match in PLACEHOLDER.finditer(translation) if match[0] in source]
    if not matches:
        return None
    start, end = generator.choice(matches).span()
    return translation[:start] + translation[end:]


def copy_source(source: str, translation: str, generator: random.Random, is_sentence: bool) -> str | None:
    word_count = len(PLACEHOLDER.sub(" ", source).split())
    return source if (word_count >= MIN_SENTENCE_WORDS) == is_sentence else None


CORRUPTIONS: dict[str, tuple[Corruption, str]] = {
    "wrong number": (change_number, "number"),
    "lost placeholder or tag": (drop_placeholder, "placeholder tag"),
    "untranslated sentence": (partial(copy_source, is_sentence=True), "untranslated"),
    "untranslated label of 1 to 3 words": (partial(copy_source, is_sentence=False), "untranslated"),
}


def shift_runs(translations: list[str]) -> list[str | None]:
    """Rotate `RUN_LENGTH` lines in every `RUN_PERIOD`. None marks a line that stays."""
    shifted: list[str | None] = [None] * len(translations)
    for start in range(RUN_PERIOD - RUN_LENGTH, len(translations) - RUN_LENGTH, RUN_PERIOD):
        shifted[start : start + RUN_LENGTH] = [*translations[start + 1 : start + RUN_LENGTH], translations[start]]
    return shifted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", help="DATA, as `train` takes it")
    parser.add_argument("--source", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--model", help="check with this model, not with the encoder")
    parser.add_argument("--device")
    parser.add_argument("--real-only", action="store_true", help="inject no errors")
    arguments = parser.parse_args()
    languages = {"source": arguments.source, "target": arguments.target}
    model = taiyaku.load(arguments.model, arguments.device) if arguments.model else None
    check = partial(taiyaku.check, **languages, model=model, device=arguments.device)
    pairs = [pair for pair in read_pairs(arguments.test, ReaderOptions(**languages)) if all(pair)]
    sources, translations = map(list, zip(*pairs, strict=True))

    check(sources[:1], translations[:1])
    verdicts, seconds = time_call(check, sources, translations)
    flagged_count = sum(verdict.flagged for verdict in verdicts)
    unjudged_count = sum(not verdict.judged for verdict in verdicts)
    print(
        f"{len(pairs) / seconds:.0f} pairs/s. Of {len(pairs)} real pairs, {flagged_count / len(pairs):.1%} are flagged"
    )
    print(f"and {unjudged_count / len(pairs):.1%} are not judged.")
    if arguments.real_only:
        return

    generator = random.Random(0)
    cases = {
        name: ([corrupt(*pair, generator) for pair in pairs], kinds) for name, (corrupt, kinds) in CORRUPTIONS.items()
    }
    for name, texts in generate_synthetic_errors(translations, arguments.target).items():
        cases[f"phrase {name}"] = (texts, "repeated" if name == "repeated" else "omitted")
    cases["file off by one line"] = ([*translations[1:], translations[0]], "shifted")
    cases[f"runs of {RUN_LENGTH} shifted lines"] = (shift_runs(translations), "shifted unrelated")
    cases["unrelated line"] = (generator.sample(translations, len(translations)), "unrelated shifted")
    rows = []
    for name, (texts, kinds) in cases.items():
        # Only a shift depends on the lines around it.
        indices = [index for index, text in enumerate(texts) if text or "shifted" in kinds]
        verdicts = check([sources[i] for i in indices], [texts[i] or translations[i] for i in indices])
        verdicts = [verdict for index, verdict in zip(indices, verdicts, strict=True) if texts[index]]
        flagged_verdicts = [verdict for verdict in verdicts if verdict.flagged]
        named_count = sum(any(issue.kind in kinds.split() for issue in v.issues) for v in flagged_verdicts)
        if verdicts:
            rows.append([name, len(verdicts), len(flagged_verdicts) / len(verdicts), named_count / len(verdicts)])
    print(tabulate(rows, ["error", "pairs", "flagged", "with its kind"], "github", floatfmt=".1%"))


if __name__ == "__main__":
    main()
