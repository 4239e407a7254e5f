"""Backslash escapes, as Java, Android and Apple string files use them."""

import re
from collections.abc import Mapping


def join_surrogates(text: str) -> str:
    """Combine the UTF-16 surrogate pairs that two `\\uXXXX` escapes decode to."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def decode_escapes(text: str, pattern: re.Pattern[str], characters: Mapping[str, str]) -> str:
    """Decode each match of `pattern` by its group: `hex`, `octal`, or `letter`, which `characters` may map."""

    def decode_match(match: re.Match[str]) -> str:
        if match.lastgroup == "letter":
            return characters.get(match["letter"], match["letter"])
        return chr(int(match["hex"], 16) if match.lastgroup == "hex" else int(match["octal"], 8))

    return join_surrogates(pattern.sub(decode_match, text))


def encode_escapes(
    text: str, pattern: re.Pattern[str], characters: Mapping[str, str], unicode_letter: str = "u"
) -> str:
    """Escape each character that `pattern` matches: by its letter in `characters`, or else by its UTF-16 code units."""
    letters = {character: letter for letter, character in characters.items()}

    def encode_match(match: re.Match[str]) -> str:
        if match[0] in letters:
            return f"\\{letters[match[0]]}"
        code_units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return "".join(f"\\{unicode_letter}{code_unit}" for code_unit in code_units)

    return pattern.sub(encode_match, text)
