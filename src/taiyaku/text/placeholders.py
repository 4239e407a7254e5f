"""Masking of placeholders and other fixed text as sentinel characters, which a model copies as one token."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX, PlaceholderSyntax, find_placeholders, pair_tags
from taiyaku.text.spans import Span, replace_spans

SENTINEL_CHARACTERS = "".join(map(chr, range(0xE000, 0xE010)))  # from the Private Use Area
VALUE_SENTINELS = SENTINEL_CHARACTERS[:8]
TAG_SENTINELS = SENTINEL_CHARACTERS[8:]
_SENTINEL_PATTERN = re.compile(f"([{SENTINEL_CHARACTERS}])")


@dataclass(frozen=True)
class Placeholder:
    """`sentinel` stands for `text`, which for a glossary term is the target term."""

    sentinel: str
    text: str
    is_term: bool = False


@dataclass(frozen=True)
class MaskedText:
    text: str
    placeholders: list[Placeholder]  # in the order of their sentinels in `text`


class FixedSpan(NamedTuple):
    """Source characters `start` to `end`, which must appear in the translation as `text`."""

    start: int
    end: int
    text: str
    is_term: bool = False
    is_tag: bool = False


def mask_placeholders(
    text: str, fixed_spans: Sequence[FixedSpan] = (), syntax: PlaceholderSyntax = DEFAULT_SYNTAX
) -> MaskedText:
    """Replace each placeholder and each of `fixed_spans` with a sentinel. Of two that overlap, the first is kept."""
    matches = find_placeholders(text, syntax)
    if not (matches or fixed_spans):
        return MaskedText(text, [])
    spans = []
    is_masked = bytearray(len(text))
    for span in (*(FixedSpan(*match[:3], is_tag=match.kind == "tag") for match in matches), *fixed_spans):
        if not any(is_masked[span.start : span.end]):
            is_masked[span.start : span.end] = b"\1" * (span.end - span.start)
            spans.append(span)
    spans.sort()
    masked_spans = list(zip(spans, _assign_sentinels(span.is_tag for span in spans), strict=True))
    return MaskedText(
        replace_spans(text, (((span.start, span.end), sentinel) for span, sentinel in masked_spans)),
        [Placeholder(sentinel, span.text, span.is_term) for span, sentinel in masked_spans],
    )


def mask_pair(source: str, target: str) -> tuple[str, str]:
    """Mask the placeholders that occur on both sides of a training pair, with the same sentinel on both."""
    source_matches = find_placeholders(source)
    if not source_matches:
        return source, target
    unmatched_target_spans: dict[str, deque[Span]] = defaultdict(deque)
    for match in find_placeholders(target):
        unmatched_target_spans[match.text].append((match.start, match.end))
    shared_matches = []
    target_spans = []
    for match in source_matches:
        if unmatched_target_spans[match.text]:
            shared_matches.append(match)
            target_spans.append(unmatched_target_spans[match.text].popleft())
    source_spans = [(match.start, match.end) for match in shared_matches]
    sentinels = _assign_sentinels(match.kind == "tag" for match in shared_matches)
    masked_source = replace_spans(source, zip(source_spans, sentinels, strict=True))
    masked_target = replace_spans(target, zip(target_spans, sentinels, strict=True))
    return masked_source, masked_target


def restore_placeholders(text: str, placeholders: Sequence[Placeholder]) -> str:
    """Replace each sentinel with its placeholder's text, keeping each opening tag before its closing tag.

    Surplus sentinels are deleted. A placeholder whose sentinel is not in `text` is omitted.
    """
    unused_indices: dict[str, deque[int]] = defaultdict(deque)
    for index, placeholder in enumerate(placeholders):
        unused_indices[placeholder.sentinel].append(index)
    parts = _SENTINEL_PATTERN.split(text)  # the sentinels are at the odd positions
    positions = {}  # by placeholder index
    for position in range(1, len(parts), 2):
        candidate_indices = unused_indices[parts[position]]
        if candidate_indices:
            positions[candidate_indices.popleft()] = position
        parts[position] = ""
    for opening, closing in find_tag_pairs(placeholders):
        if opening in positions and closing in positions:
            positions[opening], positions[closing] = sorted((positions[opening], positions[closing]))
    for index, position in positions.items():
        parts[position] = placeholders[index].text
    return "".join(parts)


def find_tag_pairs(placeholders: Sequence[Placeholder]) -> list[tuple[int, int]]:
    """Return the indices of each opening tag and its closing tag."""
    return pair_tags(placeholder.text if placeholder.sentinel in TAG_SENTINELS else "" for placeholder in placeholders)


def _assign_sentinels(is_tag_flags: Iterable[bool]) -> list[str]:
    value_sentinels = cycle(VALUE_SENTINELS)
    tag_sentinels = cycle(TAG_SENTINELS)
    return [next(tag_sentinels if is_tag else value_sentinels) for is_tag in is_tag_flags]
