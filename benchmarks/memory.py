"""Compares the model, the bare match and both together by match band, and checks that stored pairs come back."""

import random
from collections import defaultdict
from pathlib import Path

from common import load_model_and_test_set, make_parser
from sacrebleu import CHRF

import taiyaku
from taiyaku.formats.base import ReaderOptions
from taiyaku.memory.loading import read_memory_pairs
from taiyaku.memory.matches import BANDS, get_band
from taiyaku.memory.store import TranslationMemory
from taiyaku.text.normalization import normalize_segment
from taiyaku.text.words import get_bleu_metric

CORRECTION_COUNT = 50


def find_bare_match(memory: TranslationMemory, source: str, result: taiyaku.TranslationResult) -> str:
    """Return the target of the segment's best match, or else those of its sentences' matches, unedited."""
    match = memory.find_exact_match(source) or next(iter(memory.find_fuzzy_matches(source)), result.match)
    return match.target if match else ""


def format_scores(outputs: list[str], references: list[str], language: str) -> str:
    bleu = get_bleu_metric(language).corpus_score(outputs, [references]).score
    chrf = CHRF().corpus_score(outputs, [references]).score
    exact_percentage = 100 * sum(map(str.__eq__, outputs, references)) / len(references)
    return f"{bleu:.1f} / {chrf:.1f} / {exact_percentage:.1f}"


def count_reproduced(model: taiyaku.Model, pairs: dict[str, str], memory: list) -> str:
    outputs = model.translate(pairs, memory=memory)
    return f"{sum(map(str.__eq__, outputs, pairs.values())):,} of {len(pairs):,}"


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--memory", required=True, metavar="DATA")
    parser.add_argument("--output", type=Path, help="Write each segment's band, source, outputs and reference.")
    arguments = parser.parse_args()
    model, sources, references = load_model_and_test_set(arguments)
    language_pair = model.artifacts.language_pair
    memory = model.load_memory(arguments.memory)
    results = model.translations(sources, memory=memory)
    systems = {
        "model": model.translate(sources),
        "bare match": [find_bare_match(memory, *pair) for pair in zip(sources, results, strict=True)],
        "with memory": [result.text for result in results],
    }
    bands = [get_band(result.match) for result in results]
    indices_by_band = defaultdict(list, {"all": list(range(len(sources)))})
    for index, band in enumerate(bands):
        indices_by_band[band].append(index)
    print(
        f"BLEU / chrF / % equal to the reference\n\n| band | segments | {' | '.join(systems)} |\n|---|---|---|---|---|"
    )
    for band in (*BANDS, "all"):
        if indices := indices_by_band[band]:
            band_references = [references[index] for index in indices]
            cells = [
                format_scores([outputs[index] for index in indices], band_references, language_pair.target)
                for outputs in systems.values()
            ]
            print(f"| {band} | {len(indices):,} | {' | '.join(cells)} |")
    if arguments.output:
        rows = zip(bands, sources, *systems.values(), references, strict=True)
        arguments.output.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")

    raw_pairs = read_memory_pairs(arguments.memory, ReaderOptions(*language_pair))
    stored_pairs = dict(filter(all, (tuple(map(normalize_segment, pair)) for pair in raw_pairs)))
    print(f"\nStored segments that come back as stored: {count_reproduced(model, stored_pairs, [memory])}")
    mistakes = {
        source: reference
        for source, reference, result in zip(sources, references, results, strict=True)
        if result.text != reference
    }
    corrections = dict(random.Random(0).sample(list(mistakes.items()), min(CORRECTION_COUNT, len(mistakes))))
    print(f"Corrections that come back: {count_reproduced(model, corrections, [memory, corrections])}")


if __name__ == "__main__":
    main()
