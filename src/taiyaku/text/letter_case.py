"""Normalize letter case and character width for the model, and restore capitals on its output."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal

from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    PlaceholderSyntax,
    blank_all_placeholders,
)

LetterCase = Literal["upper", "title", "plain"]
MAX_ACRONYM_LENGTH = 4
_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)?")
_WIDTH_VARIANT = re.compile("[Ａ-Ｚａ-ｚ\uff61-\uff9f]+")


def normalize_width(text: str) -> str:
    """Fold full-width Latin letters, half-width kana and the typographic apostrophe."""
    return _WIDTH_VARIANT.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text).replace("’", "'")


def detect_case(text: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> LetterCase:
    """A single short word is `plain`, since it may be an acronym. Title case needs two capitalized words."""
    if text[1:].islower():
        return "plain"
    words = _WORD.findall(blank_all_placeholders(text, syntax))
    if len("".join(words)) > MAX_ACRONYM_LENGTH and all(word.isupper() for word in words):
        return "upper"
    lowercase = [word for word in words if not word[0].isupper()]
    is_title = len(words) - len(lowercase) >= max(2, 2 * len(lowercase)) and all(len(word) < 4 for word in lowercase)
    return "title" if is_title else "plain"


def normalize_case(text: str, get_usual_form: Callable[[str], str], syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> str:
    """Return sentence case. `get_usual_form` maps a lowercase word to its usual spelling, such as tom to Tom."""
    if (case := detect_case(text, syntax)) == "plain":
        return text
    first_word = _WORD.search(blank_all_placeholders(text, syntax))

    def convert_word(match: re.Match[str]) -> str:
        if case == "title" and not match[0][1:].islower():
            return match[0]
        word = get_usual_form(match[0].lower())
        is_initial = first_word is not None and match.start() == first_word.start()
        is_initial |= text.endswith((". ", "? ", "! "), 0, match.start())
        return word[0].upper() + word[1:] if is_initial else word

    return _replace_words(text, convert_word, syntax)


def restore_case(
    text: str, case: LetterCase, syntax: PlaceholderSyntax = DEFAULT_SYNTAX, fixed_texts: Iterable[str] = ()
) -> str:
    """Only `upper` is restored: title case is an English convention, and a spelling error in most languages.

    Placeholders and the words of `fixed_texts` keep their case.
    """
    if case != "upper":
        return text
    fixed_words = {
        word for fixed_text in fixed_texts for word in _WORD.findall(fixed_text) if not fixed_text.startswith("<")
    }
    return _replace_words(text, lambda match: match[0] if match[0] in fixed_words else match[0].upper(), syntax)


def _replace_words(text: str, convert_word: Callable[[re.Match[str]], str], syntax: PlaceholderSyntax) -> str:
    blanked = blank_all_placeholders(text, syntax)
    parts = []
    offset = 0
    for match in _WORD.finditer(blanked):
        parts += [text[offset : match.start()], convert_word(match)]
        offset = match.end()
    return "".join(parts) + text[offset:]
