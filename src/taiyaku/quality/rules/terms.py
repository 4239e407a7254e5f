"""Glossary terms that a translation lacks."""

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from taiyaku.quality.results import ErrorSpan, make_span
from taiyaku.text.accelerators import strip_accelerator
from taiyaku.text.languages import lacks_word_spaces
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholder_syntax import PlaceholderSyntax

if TYPE_CHECKING:
    from taiyaku.translation.glossary import Glossary

MIN_STEM_LENGTH = 4
MAX_ENDING_LENGTH = 2


def check_terms(
    source: str, translation: str, target_language: str, glossary: "Glossary", syntax: PlaceholderSyntax
) -> Iterator[ErrorSpan]:
    """A translator inflects a term, joins it into a compound, and uses a pronoun when it recurs."""
    unmarked_source, accelerator = strip_accelerator(source, syntax)
    folded_translation = _fold_text(strip_accelerator(translation, syntax)[0])
    for start, end, term, _ in glossary.find_terms(unmarked_source, syntax):
        if not re.search(_make_term_pattern(term, target_language), folded_translation):
            if accelerator:
                removed_length = accelerator.end - accelerator.start
                start += removed_length if start >= accelerator.start else 0
                end += removed_length if end > accelerator.start else 0
            yield make_span("glossary", "source", source, (start, end), f"The glossary has {term!r}.")


def _fold_text(text: str) -> str:
    return unicodedata.normalize("NFKC", normalize_line(text)).casefold()


def _make_term_pattern(term: str, language: str) -> str:
    words = _fold_text(term).split()
    if lacks_word_spaces(language):
        return r"\s*".join(map(re.escape, words))
    stems = (word[: max(MIN_STEM_LENGTH, len(word) - MAX_ENDING_LENGTH)] for word in words)
    return r"\w{0,6}\W{0,3}".join(map(re.escape, stems))
