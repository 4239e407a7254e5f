"""Spacing tokens, which make word segmentation reversible.

A spacing token holds the exact whitespace between two words, possibly none. It is inserted only where
`Segmenter.join` would guess wrong, so most sentences have none.
"""

from itertools import pairwise

from taiyaku.text.spans import locate_pieces
from taiyaku.text.words import Segmenter, split_characters

# No word contains a space, so no word starts with this prefix.
_PREFIX = "<spacing "
_SUFFIX = ">"


def is_spacing_token(token: str) -> bool:
    return token.startswith(_PREFIX)


def split_with_spacing(text: str, segmenter: Segmenter) -> list[str]:
    """Return the words of `text` with the spacing tokens that `join_with_spacing` needs to restore it."""
    words = segmenter.split(text)
    default_text = segmenter.join(words)
    if default_text == text:
        return words
    if _remove_whitespace(default_text) != _remove_whitespace(text):  # Moses and MeCab delete control characters
        words = [word for chunk in text.split() for word in _split_losslessly(chunk, segmenter)]
        default_text = segmenter.join(words)
    tokens = words[:1]
    separators = _find_separators(text, words)
    default_separators = _find_separators(default_text, words)
    for word, separator, default_separator in zip(words[1:], separators, default_separators, strict=True):
        if separator != default_separator:
            tokens.append(f"{_PREFIX}{separator}{_SUFFIX}")
        tokens.append(word)
    return tokens


def join_with_spacing(tokens: list[str], segmenter: Segmenter) -> str:
    """Join words and spacing tokens. A spacing token that is not directly before a non-initial word is ignored."""
    words: list[str] = []
    explicit_separators = {}  # by the index of the following word
    for token in tokens:
        if is_spacing_token(token):
            explicit_separators[len(words)] = token.removeprefix(_PREFIX).removesuffix(_SUFFIX)
        else:
            words.append(token)
    default_text = segmenter.join(words)
    if not explicit_separators:
        return default_text
    parts = words[:1]
    for index, default_separator in enumerate(_find_separators(default_text, words), start=1):
        parts.append(explicit_separators.get(index, default_separator))
        parts.append(words[index])
    return "".join(parts)


def _split_losslessly(chunk: str, segmenter: Segmenter) -> list[str]:
    words = segmenter.split(chunk)
    return words if "".join(words) == chunk else split_characters(chunk)


def _find_separators(text: str, words: list[str]) -> list[str]:
    """Return the text between each two consecutive words."""
    return [text[previous_end:start] for (_, previous_end), (start, _) in pairwise(locate_pieces(text, words))]


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())
