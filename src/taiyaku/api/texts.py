"""Validates the texts of one call, and translates them in chunks."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from taiyaku.formats.streams import MAX_LINE_CHARACTERS
from taiyaku.text.languages import TextPair
from taiyaku.translation.results import TranslationResult, copy_repeated_results
from taiyaku.utils.errors import UserError
from taiyaku.utils.threads import get_thread_count, map_in_threads

# A chunk fills batches of similar length, and bounds the memory that hypotheses and features take.
MAX_CHUNK_TEXTS = 4096
MAX_CHUNK_CHARACTERS = 200_000
# A thread-safe backend merges concurrent calls into one batch. Small chunks then overlap text processing with search.
CONCURRENT_CHUNK_COUNT = 3
MAX_CONCURRENT_CHUNK_TEXTS = 256
MAX_CONCURRENT_CHUNK_CHARACTERS = 16_000


def validate_texts(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise UserError("Expected a list of strings, such as ['Hello.'], got one string.")
    texts = list(lines)
    for text in texts:
        if not isinstance(text, str):
            raise UserError(f"Expected a list of strings, got an item of type {type(text).__name__}.")
        if len(text) <= MAX_LINE_CHARACTERS:
            continue
        line_length = max(map(len, text.split("\n")))
        if line_length > MAX_LINE_CHARACTERS:
            raise UserError(f"A line has {line_length:,} characters, over the limit of {MAX_LINE_CHARACTERS:,}.")
    return texts


def validate_pairs(sources: Iterable[str], translations: Iterable[str]) -> list[TextPair]:
    sources = validate_texts(sources)
    translations = validate_texts(translations)
    if len(sources) != len(translations):
        raise UserError(f"There are {len(sources)} sources but {len(translations)} translations.")
    return list(zip(sources, translations, strict=True))


def translate_in_chunks(
    translate: Callable[[list[str]], list[TranslationResult]], texts: list[str], is_concurrent: bool
) -> list[TranslationResult]:
    """Return one result per text. Each distinct text is passed to `translate` once."""
    if len(texts) == 1:
        return translate(texts)
    distinct_texts = list(dict.fromkeys(texts))
    # On one core nothing overlaps, and threads with small chunks only add overhead.
    is_concurrent = is_concurrent and get_thread_count() > 1
    limits = (MAX_CONCURRENT_CHUNK_TEXTS, MAX_CONCURRENT_CHUNK_CHARACTERS) if is_concurrent else ()
    chunks = [distinct_texts[chunk] for chunk in split_chunks(list(map(len, distinct_texts)), *limits)]
    chunk_results = map_in_threads(translate, chunks, CONCURRENT_CHUNK_COUNT if is_concurrent else 1)
    results = dict(zip(distinct_texts, chain.from_iterable(chunk_results), strict=True))
    return copy_repeated_results(results[text] for text in texts)


def split_chunks(
    character_counts: list[int], max_texts: int = MAX_CHUNK_TEXTS, max_characters: int = MAX_CHUNK_CHARACTERS
) -> Iterator[slice]:
    """Yield consecutive slices that end once they reach either chunk limit."""
    start = 0
    chunk_characters = 0
    for stop, character_count in enumerate(character_counts, 1):
        chunk_characters += character_count
        is_full = chunk_characters >= max_characters or stop - start == max_texts
        if is_full or stop == len(character_counts):
            yield slice(start, stop)
            start = stop
            chunk_characters = 0
