"""Separates a string's words from its syntax, without changing any offset."""

import re

from taiyaku.text.accelerators import blank_accelerator_suffixes, find_accelerators
from taiyaku.text.entities import blank_entities
from taiyaku.text.icu import is_icu_message
from taiyaku.text.placeholder_syntax import PlaceholderSyntax, blank_all_placeholders
from taiyaku.text.spans import replace_spans

SYNTAX_CHARACTER = "\ufffc"
ZERO_WIDTH_CHARACTER = "\u200b"  # replaces an accelerator's marker, which may be inside a word
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # for `regex`
_ICU_SYNTAX = re.compile(r"\{\s*[\w.]+\s*,\s*\w+\s*,|(?<=[,}])\s*[\w=]+\s*\{|\{[\w.]+\}(?!\s*[\w=]+\s*\{|\})|[{}#]")


def extract_prose(text: str, syntax: PlaceholderSyntax) -> str:
    """Overwrite placeholders and entities with `SYNTAX_CHARACTER`, and hide accelerators."""
    if is_icu_message(text):
        text = _ICU_SYNTAX.sub(lambda match: SYNTAX_CHARACTER * len(match[0]), text)
    text = blank_accelerator_suffixes(text.replace("＠", "@"))
    markers = [((start, end), ZERO_WIDTH_CHARACTER) for _, _, start, end in find_accelerators(text, syntax)]
    return replace_spans(blank_entities(blank_all_placeholders(text, syntax)), markers)
