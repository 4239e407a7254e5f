"""Decode character references for the model, and escape its output again."""

import html
import re
from html.entities import html5

from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    PlaceholderSyntax,
    blank_all_placeholders,
    blank_placeholders,
    find_placeholders,
)

_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
# Decoding these would turn text into markup or a field. They stay escaped, and `find_opaque_entities` lists them.
_SYNTAX_CHARACTERS = frozenset("<>{}%$\n\r\t")


def decode_entities(text: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> tuple[str, dict[str, str]]:
    """Return the decoded text, and the source's spelling of each character that `escape_entities` must escape."""
    spellings: dict[str, str] = {}
    if "&" not in text:
        return text, spellings
    blanked = blank_all_placeholders(text, syntax)
    decoded_entities = []

    def decode_match(match: re.Match[str]) -> str:
        if blanked[match.start()] != "&" or _is_opaque(match[0]):
            return match[0]
        decoded_entities.append(match[0])
        character = html.unescape(match[0])
        spellings.setdefault(character, match[0])
        return character

    decoded = _ENTITY.sub(decode_match, text)
    if len(_ENTITY.findall(decoded)) != len(_ENTITY.findall(text)) - len(decoded_entities):
        return text, {}  # Doubly escaped text, such as `&amp;lt;`, would not survive the round trip.
    return decoded, {"&": "&amp;", **spellings} if spellings else {}


def escape_entities(text: str, spellings: dict[str, str], syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> str:
    """Escape the characters of `spellings`, except inside placeholders and remaining entities."""
    if not spellings:
        return text
    placeholders = [placeholder for placeholder in find_placeholders(text, syntax) if placeholder.text != "&&"]
    blanked = blank_entities(blank_placeholders(text, placeholders))
    return "".join(spellings.get(key, character) for key, character in zip(blanked, text, strict=True))


def find_opaque_entities(text: str) -> list[tuple[int, int]]:
    """Return the spans of the entities that are not decoded, such as `&lt;` and `&brandName;`, for masking."""
    return [match.span() for match in _ENTITY.finditer(text) if _is_opaque(match[0])]


def _is_opaque(entity: str) -> bool:
    character = html.unescape(entity)
    is_known = entity[1] == "#" or entity[1:] in html5
    return not is_known or len(character) != 1 or character in _SYNTAX_CHARACTERS


def blank_entities(text: str) -> str:
    """Overwrite each entity with U+FFFC, so that offsets are preserved."""
    return _ENTITY.sub(lambda match: "\ufffc" * len(match[0]), text) if "&" in text else text
