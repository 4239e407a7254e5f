"""Parses an interface string into the plain text that a model translates, and renders its translation."""

import re
from collections.abc import Sequence
from itertools import count

from taiyaku.config.schema import DataConfig
from taiyaku.text.accelerators import insert_accelerator, strip_accelerator, strip_pair_accelerators
from taiyaku.text.entities import decode_entities, escape_entities
from taiyaku.text.field_order import is_positional, number_fields, supports_numbering
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.layout import restore_ending, split_layout
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholder_syntax import (
    FIELD_MARKER_PATTERN,
    FIRST_FIELD_MARKER,
    PlaceholderSyntax,
    find_placeholders,
    pair_tags,
)
from taiyaku.text.placeholders import mask_pair
from taiyaku.text.spans import replace_spans
from taiyaku.text.verification import verify_translation

MAX_POSITIONAL_FIELDS = 1000
# Most sentences have no syntax of any kind, and this one test spares them and their translations all the rules.
_MAY_HAVE_SYNTAX = re.compile(r"[^\w ,'!?。、？！「」.]|[\d_]|\.[^ ]|^ | $")


class StringTemplate:
    """`cells` are the stretches of text between list marks, tabs and line breaks.

    They have no accelerator and no character entities. Each positional field is one marker character, whose code point
    gives its argument number, so that a reordering stays visible even between two `%s`.
    """

    def __init__(self, source: str, language_pair: LanguagePair, syntax: PlaceholderSyntax, is_raw_text: bool) -> None:
        """`is_raw_text` is false for pretokenized text, whose entities and marks are tokens like any other."""
        self.source = source
        self.language_pair = language_pair
        self.syntax = syntax
        self.has_syntax = bool(syntax.custom_patterns or _MAY_HAVE_SYNTAX.search(source))
        self.accelerator = None
        self.entity_spellings: dict[str, str] = {}
        self.field_texts: dict[int, str] = {}
        self.numbered_field_texts: dict[int, str] = {}
        self.can_number_fields = False
        self.parts = ["", source, ""]
        if self.has_syntax:
            text = source.replace("\ufeff", "")
            if is_raw_text:
                text, self.accelerator = strip_accelerator(text, syntax)
                text, self.entity_spellings = decode_entities(text, syntax)
            self.parts = split_layout(self._mark_fields(text), unwrap=syntax.is_wrapped)
        self.cells = [normalize_line(cell) for cell in self.parts[1::2]]

    def _mark_fields(self, text: str) -> str:
        fields = [match for match in find_placeholders(text, self.syntax) if is_positional(match, self.syntax)]
        if not 1 < len(fields) <= MAX_POSITIONAL_FIELDS:
            return text
        free_markers = (marker for marker in count(FIRST_FIELD_MARKER) if chr(marker) not in text)
        replacements = []
        for field, numbered_text, marker in zip(fields, number_fields(fields, self.syntax), free_markers, strict=False):
            self.field_texts[marker] = field.text
            self.numbered_field_texts[marker] = numbered_text
            replacements.append(((field.start, field.end), chr(marker)))
        self.can_number_fields = any(supports_numbering(field, self.syntax) for field in fields)
        return replace_spans(text, replacements)

    def render(self, cell_translations: Sequence[str]) -> tuple[str, list[str]]:
        """Return the translated string, and a warning for each guarantee that it fails."""
        parts = self.parts.copy()
        parts[1::2] = map(restore_ending, self.cells, cell_translations)
        text = "".join(parts)
        if not (self.has_syntax or _MAY_HAVE_SYNTAX.search(text)):
            return text, []
        warnings = []
        if not has_fields_in_order(text):
            text = text.translate(self.numbered_field_texts)
            if self.field_texts and not self.can_number_fields:
                warnings.append(
                    "The translation reorders format fields, so they are numbered, which Python's % does not accept."
                )
        text = escape_entities(text.translate(self.field_texts), self.entity_spellings, self.syntax)
        if self.accelerator:
            # What follows a menu label's tab is its shortcut.
            has_shortcut = "\t" in self.source[self.accelerator.end :]
            content = (text.rpartition("\t")[0] if has_shortcut else text).rstrip()
            marked = insert_accelerator(content, self.accelerator, self.language_pair.target, self.syntax)
            text = marked + text[len(content) :]
        problems = warnings or [
            problem.message for problem in verify_translation(self.source, text, *self.language_pair, self.syntax)
        ]
        return text, problems


def has_fields_in_order(text: str) -> bool:
    markers = FIELD_MARKER_PATTERN.findall(text)
    return markers == sorted(markers)


def prepare_training_pair(source: str, target: str, config: DataConfig) -> TextPair:
    """Return a pair in the form that the model sees when it translates."""
    if not config.pretokenized:
        source, target = strip_pair_accelerators(source, target)
        source, _ = decode_entities(source)
        target, _ = decode_entities(target)
    if config.tokenizer == "pretrained":  # such a model never sees tag pairs, and has no time to learn them
        source = _remove_tag_pairs(source)
        target = _remove_tag_pairs(target)
    return mask_pair(source, target)


def _remove_tag_pairs(text: str) -> str:
    tags = [match for match in find_placeholders(text) if match.kind == "tag"]
    paired_tags = (tags[index] for pair in pair_tags(tag.text for tag in tags) for index in pair)
    return replace_spans(text, (((tag.start, tag.end), "") for tag in paired_tags)).strip() or text
