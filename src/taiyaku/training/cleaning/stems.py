"""Converts text in any script to sets of hashed word stems, with no tokenizer to train and no loop over words."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex

from taiyaku.data.sequences import PackedSequences

STEM_ID_BITS = 18
STEM_ID_COUNT = 1 << STEM_ID_BITS
MAX_CHARACTERS = 1000  # of a text; this bounds the quadratic number of co-occurrences in a pair
STEM_LENGTH = 5  # in characters

_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
_TABLE_SIZE = 0x10000
_SEPARATOR, _IGNORED, _LETTER, _DIGIT, _HIRAGANA, _KATAKANA, _SINGLE, _UNSPACED = range(8)
# A later pattern overrides an earlier one.
_CLASS_PATTERNS = {
    _LETTER: r"[\p{L}\p{M}]",
    _DIGIT: r"\p{Nd}",
    _HIRAGANA: r"\p{Hiragana}",
    _KATAKANA: r"[\p{Katakana}ー]",
    _SINGLE: r"[\p{Han}\p{Hangul}?!:(%？！：（％]",
    _UNSPACED: r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]",
    _IGNORED: r"[_~&]",  # accelerator markers, as in "Sa_ve"
}
_UNSPACED_STEM_LENGTH = 3


def hash_stems(texts: Sequence[str]) -> PackedSequences:
    """Return each text's distinct stem ids in ascending order. A stem has the same id in every language.

    A stem is the case-folded start of a word, a number or a run of kana; one Han or Hangul character; or a character
    trigram in another script without spaces.
    """
    texts = [text[:MAX_CHARACTERS] for text in texts]
    joined_text = " ".join(texts) + " " * STEM_LENGTH
    code_points = np.frombuffer(joined_text.encode("utf-32-le", "replace"), np.uint32)
    class_table, folding_table = _build_character_tables()
    classes = class_table.take(code_points, mode="clip")
    positions = np.flatnonzero(classes != _IGNORED)
    classes = classes[positions]
    code_points = code_points[positions]
    code_points = np.where(code_points < _TABLE_SIZE, folding_table.take(code_points, mode="clip"), code_points)

    is_start = (np.diff(classes, prepend=_SEPARATOR) != 0) | (classes >= _SINGLE)
    starts = np.flatnonzero(is_start & (classes != _SEPARATOR))
    start_classes = classes[starts]
    max_lengths = np.select(
        [start_classes == _SINGLE, start_classes == _UNSPACED], [1, _UNSPACED_STEM_LENGTH], STEM_LENGTH
    )
    hashes = np.zeros(len(starts), np.uint32)
    is_within_stem = np.ones(len(starts), bool)
    for offset in range(STEM_LENGTH):
        is_within_stem &= (classes[starts + offset] == start_classes) & (offset < max_lengths)
        hashes = ((hashes ^ (hashes >> 15)) + code_points[starts + offset] * is_within_stem) * _HASH_MULTIPLIER

    text_ends = np.cumsum([len(text) + 1 for text in texts])
    rows = np.searchsorted(text_ends, positions[starts], side="right")
    keys = np.sort((rows << STEM_ID_BITS) | (hashes >> (32 - STEM_ID_BITS)))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    lengths = np.bincount(keys >> STEM_ID_BITS, minlength=len(texts))
    return PackedSequences((keys % STEM_ID_COUNT).astype(np.int32), lengths.astype(np.int32))


def select_rows(sequences: PackedSequences, rows: np.ndarray) -> PackedSequences:
    lengths = sequences.lengths[rows]
    shifts = sequences.offsets[rows] - (np.cumsum(lengths) - lengths)
    return PackedSequences(sequences.ids[np.repeat(shifts, lengths) + np.arange(lengths.sum())], lengths)


def get_row_indices(sequences: PackedSequences) -> np.ndarray:
    """Return the row of each element of `sequences.ids`."""
    return np.repeat(np.arange(len(sequences)), sequences.lengths)


@cache
def _build_character_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return each BMP code point's class, and its code point without case, width or accents."""
    characters = "".join(map(chr, range(_TABLE_SIZE)))
    classes = np.full(_TABLE_SIZE, _SEPARATOR, np.int8)
    for character_class, pattern in _CLASS_PATTERNS.items():
        for match in regex.finditer(f"{pattern}+", characters):
            classes[match.start() : match.end()] = character_class
    classes[-1] = _SINGLE  # stands for the other planes, which hold emoji and rare Han characters
    forms = ["NFKD" if character_class == _LETTER else "NFKC" for character_class in classes.tolist()]
    folded = [ord(text.lower()[0]) for text in map(unicodedata.normalize, forms, characters)]  # type: ignore[arg-type]
    return classes, np.array(folded, np.uint32)
