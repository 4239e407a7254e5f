"""Decide which text is copied instead of translated."""

import re
import unicodedata
from functools import cache

from taiyaku.text.language_tags import parse_language_tag
from taiyaku.text.languages import has_script_letter
from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    PlaceholderSyntax,
    blank_all_placeholders,
)

# An unknown language has no script letters either, so text is copied only if the language uses one of these scripts.
_SCRIPT_SAMPLE = "aяαあ漢한אבकกაա"
_SHORTCUT = re.compile(r"(?:(?:Ctrl|Alt|Shift|Cmd|Meta)\+){1,4}(?:\w{1,9}|\S)")


def should_copy(text: str, source_language: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> bool:
    """Whether `text` is a key combination, or has no letter of the source script outside its placeholders."""
    text = blank_all_placeholders(text, syntax)
    if _SHORTCUT.fullmatch(text) or not any(map(str.isalpha, text)):
        return True
    if text.isascii() and _is_latin_script(source_language):
        return False
    if has_script_letter(unicodedata.normalize("NFKC", text), source_language):
        return False
    return has_script_letter(_SCRIPT_SAMPLE, source_language)


@cache
def _is_latin_script(language: str) -> bool:
    return parse_language_tag(language).add_likely_subtags().script == "Latn"
