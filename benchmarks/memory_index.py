"""Measures the fuzzy index's build time, size, lookup time and recall, against an exhaustive search.

If the corpora have fewer than `--entries` distinct sources, the rest are generated: the start of one source joined
to the end of another. Half of the queries are unseen real sentences, and half are generated edits of stored ones.
"""

import argparse
import random
import resource
import time
from pathlib import Path

import numpy as np

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs
from taiyaku.memory.store import TranslationMemory
from taiyaku.text.languages import LanguagePair, TextPair, lacks_word_spaces

MIN_SIMILARITY = 0.7
MAX_EDITED_FRACTION = 0.3


def read_corpora(specifications: list[str], source: str) -> list[TextPair]:
    pairs = []
    for specification in specifications:
        data, _, target = specification.rpartition(":")
        pairs += [pair for pair in read_pairs(data, ReaderOptions(source, target)) if all(pair)]
    return pairs


def split_units(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator else list(text)


def build_entries(pairs: list[TextPair], entry_count: int, separator: str, generator: random.Random) -> dict[str, str]:
    entries = dict(generator.sample(pairs, len(pairs)))
    real_count = min(entry_count, len(entries))
    while len(entries) < entry_count:
        (first, first_target), (second, second_target) = generator.sample(pairs, 2)
        start, end = split_units(first, separator), split_units(second, separator)
        source = separator.join(start[: (len(start) + 1) // 2] + end[len(end) // 2 :])
        entries[source] = first_target[: len(first_target) // 2] + second_target[len(second_target) // 2 :]
    print(f"{entry_count:,} entries, of which {entry_count - real_count:,} are generated")
    return dict(list(entries.items())[:entry_count])


def edit_text(text: str, other_text: str, separator: str, generator: random.Random) -> str:
    """Replace, insert or delete words of `text`, with words of `other_text`."""
    units = split_units(text, separator)
    for _ in range(generator.randint(1, max(1, int(MAX_EDITED_FRACTION * len(units))))):
        position = generator.randrange(len(units))
        new_unit = generator.choice(split_units(other_text, separator))
        units[position : position + 1] = generator.choice([[new_unit], [new_unit, units[position]], []])
        units = units or [new_unit]
    return separator.join(units)


def get_resident_mebibytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", nargs="+", required=True, metavar="DATA:TARGET")
    parser.add_argument("--queries", nargs="+", required=True, metavar="DATA:TARGET")
    parser.add_argument("--source", default="en")
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--query-count", type=int, default=600)
    arguments = parser.parse_args()
    generator = random.Random(0)
    separator = "" if lacks_word_spaces(arguments.source) else " "
    entries = build_entries(read_corpora(arguments.memory, arguments.source), arguments.entries, separator, generator)
    sources = list(entries)
    real_queries = [source for source, _ in read_corpora(arguments.queries, arguments.source)]
    queries = generator.sample(real_queries, arguments.query_count // 2)
    queries += [edit_text(*generator.sample(sources, 2), separator, generator) for _ in range(len(queries))]

    text_mebibytes = sum(text.__sizeof__() for pair in entries.items() for text in pair) / 2**20
    start_mebibytes = get_resident_mebibytes()
    start_time = time.process_time()
    memory = TranslationMemory(LanguagePair(arguments.source, "und"))
    memory.add_pairs(entries.items(), "benchmark")
    table_time = time.process_time()
    memory.update_index()
    print(f"CPU seconds: {table_time - start_time:.1f} for the table, {time.process_time() - table_time:.1f} to index")
    print(f"MiB: {get_resident_mebibytes() - start_mebibytes:.0f} for table and index, {text_mebibytes:.0f} for texts")
    print(f"Peak MiB of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}")

    milliseconds = []
    for query in queries:
        start_time = time.process_time()
        memory.find_fuzzy_matches(query)
        milliseconds.append(1000 * (time.process_time() - start_time))
    median, tail = np.percentile(milliseconds, [50, 99])
    print(f"CPU ms per lookup: mean {np.mean(milliseconds):.2f}, median {median:.2f}, 99th percentile {tail:.2f}")

    hits = []
    for query in queries:
        if expected := memory.index.find_similar_texts(query, MIN_SIMILARITY, 1, is_exhaustive=True):
            hits.append(
                any(similarity == expected[0][1] for _, similarity in memory.index.find_similar_texts(query, 0.5, 1))
            )
    print(f"Best match found for {sum(hits)} of the {len(hits)} queries that have one of 70% or more")


if __name__ == "__main__":
    main()
