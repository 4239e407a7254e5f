"""Punctuation that does not end a sentence."""

import re

from taiyaku.text.languages import get_base_language

_COMMON = r"(?<=[Ａ-Ｚ])．|(?<=Yahoo)[!！](?=\S)"
_PATTERNS = {
    "en": rf"{_COMMON}|\b(?i:approx|appr|ca|cf|vs|incl|excl|esp|resp|e\.g|i\.e)\.|\b(?:min|max|sec|etc)\.(?= [a-z\d])",
    "de": rf"{_COMMON}|\b(?:bzw|ca|ggf|inkl|vgl|evtl|Nr|z\. ?B|d\. ?h)\.|\b(?i:am|im|vom|zum|de[mnrs]|die|das) \d\d?\.",
}


def mask_abbreviations(text: str, language: str) -> str:
    """Replace non-final punctuation with a letter, so that offsets are preserved for the sentence splitter."""
    pattern = _PATTERNS.get(get_base_language(language), _COMMON)
    return re.sub(pattern, lambda match: re.sub("[.．!！]", "x", match[0]), text)
