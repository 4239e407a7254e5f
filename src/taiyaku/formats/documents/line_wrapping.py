"""Line breaks for a subtitle: as few lines as fit the width, with lengths as even as possible."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

import budoux

from taiyaku.text.languages import get_base_language, lacks_word_spaces

# Widths are in columns, and a full-width character takes two.
MAX_LINE_WIDTH = 42
MAX_FULL_WIDTH_LINE_WIDTH = 32

_PHRASE_PARSERS = {
    "ja": budoux.load_default_japanese_parser,
    "zh": budoux.load_default_simplified_chinese_parser,
    "yue": budoux.load_default_traditional_chinese_parser,
    "th": budoux.load_default_thai_parser,
}
# French puts a space before some punctuation and inside guillemets. A line does not break there.
_WORD = re.compile(r" *(?:« )?[^ ]+(?: [!?:;»]+(?![^ ]))* *| +")
# A character with its opening and closing punctuation, or a Latin word.
_CHARACTER_CLUSTER = re.compile(r"[「『（【]*(?:[!-~]+|.)[、。，．！？」』）】ーっゃゅょッャュョ… ]*")


def find_line_starts(text: str, language: str) -> set[int]:
    """Return the offsets in `text` at which the second and later lines start."""
    max_width = MAX_FULL_WIDTH_LINE_WIDTH if get_base_language(language) in ("ja", "zh", "yue") else MAX_LINE_WIDTH
    words = _split_words(text, language, max_width)
    widths = [(_measure_width(word), _measure_width(word.rstrip(" "))) for word in words]
    breaks = _break_greedily(widths, max_width)
    if not breaks:
        return set()
    for width in range(_measure_width(text) // (len(breaks) + 1), max_width):
        if len(even_breaks := _break_greedily(widths, width)) == len(breaks):
            breaks = even_breaks
            break
    offsets = [0, *accumulate(map(len, words))]
    return {offsets[index] for index in breaks}


@cache
def _get_phrase_splitter(language: str) -> Callable[[str], list[str]]:
    return _PHRASE_PARSERS[language]().parse if language in _PHRASE_PARSERS else lambda text: [text]


def _split_words(text: str, language: str, max_width: int) -> list[str]:
    words = _WORD.findall(text)
    if not lacks_word_spaces(language):
        return words
    phrases = [phrase for word in words for phrase in _get_phrase_splitter(get_base_language(language))(word)]
    return [
        part
        for phrase in phrases
        for part in (_CHARACTER_CLUSTER.findall(phrase) if _measure_width(phrase) > max_width else [phrase])
    ]


def _measure_width(text: str) -> int:
    letters = [character for character in text if unicodedata.category(character) != "Mn"]
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in letters)


def _break_greedily(widths: Sequence[tuple[int, int]], max_width: int) -> list[int]:
    """`widths` has each word's width with and without its trailing spaces. Return the indices that start a line."""
    breaks = []
    line_width = 0
    for index, (width, visible_width) in enumerate(widths):
        if line_width and visible_width and line_width + visible_width > max_width:
            breaks.append(index)
            line_width = 0
        line_width += width
    return breaks
