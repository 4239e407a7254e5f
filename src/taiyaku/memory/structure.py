"""Separates a segment's wording from what a rule can exchange: tags, values, accelerator and final punctuation."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from taiyaku.text.accelerators import Accelerator, find_accelerators, strip_accelerator
from taiyaku.text.entities import blank_entities
from taiyaku.text.field_order import is_positional
from taiyaku.text.placeholder_syntax import PlaceholderSyntax, blank_placeholders, find_placeholders, pair_tags
from taiyaku.text.spans import replace_spans

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_ENDING = re.compile(r"\s?(?:\.\.\.|[.…:!?。：！？।؟])\Z")
_SPACES = re.compile(r"[^\S\n\t]+")
_VALUE_MARKERS = {"number": "\x01", "field": "\x02", "custom": "\x02", "literal": "\x03"}


class Part(NamedTuple):
    """A tag, placeholder or number. `kind` is a `PlaceholderKind`, or "number"."""

    start: int
    end: int
    text: str
    kind: str
    is_positional: bool = False


@dataclass(frozen=True)
class SegmentStructure:
    """The segment without its accelerator is `prefix + body + ending + suffix`. The first and last hold only tags."""

    prefix: str
    body: str
    ending: str
    suffix: str
    accelerator: Accelerator | None
    tags: list[Part]  # in `body`
    values: list[Part]

    def get_wording(self, keeps_tag_positions: bool = False) -> str:
        """Return `body` without its tags, and with a marker for each value."""
        replacements = [((part.start, part.end), _VALUE_MARKERS[part.kind]) for part in self.values]
        replacements += [((tag.start, tag.end), "\0" if keeps_tag_positions else "") for tag in self.tags]
        return _SPACES.sub(" ", replace_spans(self.body, replacements)).strip()


def parse_structure(text: str, syntax: PlaceholderSyntax, accelerator_marker: str = "") -> SegmentStructure:
    """`accelerator_marker` is the source's, which also identifies an accelerator that looks like an identifier."""
    marked = find_accelerators(text, syntax, accelerator_marker) if accelerator_marker else []
    accelerator: Accelerator | None
    if len(marked) == 1:
        [accelerator] = marked
        text = text[: accelerator.start] + text[accelerator.end :]
    else:
        text, accelerator = strip_accelerator(text, syntax)
    placeholders = find_placeholders(text, syntax)
    parts = [Part(*placeholder, is_positional(placeholder, syntax)) for placeholder in placeholders]
    start, end = _find_content_span(text, [part for part in parts if part.kind == "tag"])
    blanked = blank_entities(blank_placeholders(text, placeholders))
    parts += [Part(*number.span(), number[0], "number") for number in _NUMBER.finditer(blanked)]
    ending = _ENDING.search(blanked, max(start, end - 4), end)
    body_end = ending.start() if ending else end
    inner_parts = [
        part._replace(start=part.start - start, end=part.end - start)
        for part in sorted(parts)
        if start <= part.start < body_end
    ]
    return SegmentStructure(
        prefix=text[:start],
        body=text[start:body_end],
        ending=text[body_end:end],
        suffix=text[end:],
        accelerator=accelerator,
        tags=[part for part in inner_parts if part.kind == "tag"],
        values=[part for part in inner_parts if part.kind != "tag"],
    )


def _find_content_span(text: str, tags: list[Part]) -> tuple[int, int]:
    """Return the span that remains without the pairs around the whole text, and the empty tags at its ends."""
    partners = dict(pair_tags(tag.text for tag in tags))
    partners |= {closing: opening for opening, closing in partners.items()}
    start = 0
    end = len(text)
    first = 0
    last = len(tags) - 1
    while first <= last:
        is_at_start = not text[start : tags[first].start].strip()
        is_at_end = not text[tags[last].end : end].strip()
        if is_at_start and is_at_end and partners.get(first) == last:
            leading_count = trailing_count = 1
        else:
            leading_count = _count_outer_tags(tags, first, partners.get(first)) if is_at_start else 0
            is_trailing = is_at_end and not leading_count
            trailing_count = _count_outer_tags(tags, last, partners.get(last)) if is_trailing else 0
        if not (leading_count or trailing_count):
            break
        first += leading_count
        last -= trailing_count
        start = tags[first - 1].end if leading_count else start
        end = tags[last + 1].start if trailing_count else end
    content = text[start:end]
    start += len(content) - len(content.lstrip())
    return start, start + len(content.strip())


def _count_outer_tags(tags: list[Part], index: int, partner_index: int | None) -> int:
    """Return 2 for a pair without content, 1 for a tag whose partner is in another sentence, and otherwise 0.

    A tag such as `<x1/>` may stand for a word, which moves in the translation, so it stays in the body.
    """
    if partner_index is None:
        return 0 if tags[index].text.endswith("/>") else 1
    opening_index, closing_index = sorted((index, partner_index))
    return 2 if tags[opening_index].end == tags[closing_index].start else 0
