"""Keyboard accelerators: `Cl&ose`, `_Open`, `~File`, and the CJK form `開く(&O)`."""

import re
from typing import NamedTuple

from taiyaku.text.entities import blank_entities
from taiyaku.text.languages import get_base_language
from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    PlaceholderSyntax,
    blank_all_placeholders,
)

MAX_LABEL_LENGTH = 120
_HINT = re.compile("[&_~]")
_SUFFIX = re.compile(r" ?[(（]([&_~])([A-Za-z0-9])[)）]")
_MARKED_WORD = re.compile(r"(?<![\w&~])([^\W_]*)([&_~])([^\W_]+)(?![\w&~])")
_LETTER = re.compile(r"[^\W_]")
_ENDING = re.compile(r"(?:\.\.\.|[…:：]| ?>>)?\s*$")


class Accelerator(NamedTuple):
    """`start` and `end` delimit the characters that stripping removes."""

    marker: str
    key: str
    start: int
    end: int


def find_accelerators(text: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX, marker: str = "") -> list[Accelerator]:
    """With a known `marker`, return its every use before a letter; otherwise exclude `R&D` and `snake_case`."""
    if not _HINT.search(text) or (not marker and len(text) > MAX_LABEL_LENGTH):
        return []
    text = blank_all_placeholders(text, syntax)
    text = blank_entities(text)
    found = [Accelerator(match[1], match[2], *match.span()) for match in _SUFFIX.finditer(text)]
    text = blank_accelerator_suffixes(text)
    for match in _MARKED_WORD.finditer(text):
        if marker or _is_marked_word(match):
            found.append(Accelerator(match[2], match[3][0], *match.span(2)))
    return [accelerator for accelerator in found if marker in ("", accelerator.marker)]


def blank_accelerator_suffixes(text: str) -> str:
    """Overwrite each suffix such as `(&2)` with spaces, so that offsets are preserved."""
    return _SUFFIX.sub(lambda match: " " * len(match[0]), text)


def strip_accelerator(text: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> tuple[str, Accelerator | None]:
    """A text with several candidates is not a label, and is returned unchanged."""
    found = find_accelerators(text, syntax)
    if len(found) != 1:
        return text, None
    return text[: found[0].start] + text[found[0].end :], found[0]


def insert_accelerator(
    text: str, accelerator: Accelerator, language: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX
) -> str:
    """Mark the source's key if `text` has it, else the first letter. CJK and letterless texts get a suffix."""
    blanked = blank_all_placeholders(text, syntax)
    blanked = blank_entities(blanked)
    indices = [match.start() for match in _LETTER.finditer(blanked)]
    if get_base_language(language) not in ("ja", "zh", "yue", "ko"):
        indices.sort(key=lambda index: (text[index].lower() != accelerator.key.lower(), not text[index].isascii()))
        for index in indices[:8]:
            # In a word such as "Name;" the marker would form an entity.
            marked = text[:index] + accelerator.marker + text[index:]
            if any(found.start == index for found in find_accelerators(marked, syntax, accelerator.marker)):
                return marked
    ending = _ENDING.search(text, max(len(text.rstrip()) - 3, 0))
    index = ending.start() if ending else len(text)
    return f"{text[:index]}({accelerator.marker}{accelerator.key.upper()}){text[index:]}"


def strip_pair_accelerators(source: str, target: str) -> tuple[str, str]:
    """Return a training pair in the form that the model sees at inference."""
    source, accelerator = strip_accelerator(source)
    if accelerator and len(found := find_accelerators(target, marker=accelerator.marker)) == 1:
        return source, target[: found[0].start] + target[found[0].end :]
    return source, strip_accelerator(target)[0]


def _is_marked_word(match: re.Match[str]) -> bool:
    prefix, marker, suffix = match.groups()
    if suffix[0].isdigit():
        return marker != "~" and not prefix  # ~5 means "about 5"
    if not (prefix + suffix).lower().islower():
        return False
    if not prefix:
        return True
    if marker != "_":
        return marker == "~" or not (prefix[-1].isupper() and suffix[0].isupper())
    if not suffix.islower() or not (prefix + suffix).isalpha():
        return False
    # An identifier joins two words; a label starts with a capital, and its marker splits one word.
    is_label = match.string[0].isupper() and match.string.count(" ") < 8 and not match.string.endswith(")")
    is_sentence = match.string.endswith(".") and not match.string.endswith("...")
    is_compound = min(len(prefix), len(suffix)) > 3 and prefix.islower()
    return is_label and not is_sentence and not is_compound


def remove_invented_accelerators(translation: str, source: str) -> str:
    """A model that was trained on marked labels also marks the translation of an unmarked one."""
    if not _HINT.search(translation):
        return translation
    if not _SUFFIX.search(source):
        translation = _SUFFIX.sub("", translation)
    for marker in "&_~":
        if marker not in source:
            translation = re.sub(rf"{marker}(?=[^\W_])(?!\w+;)", "", translation)
    return translation
