"""Ranges that office formats mark with two empty elements: bookmarks, comments and tracked insertions."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from taiyaku.formats.documents.inline import Atom, Node, Span, get_plain_text

# Markers of ranges that nest deeper stay separate atoms.
_MAX_OPEN_RANGES = 8


@dataclass(frozen=True, eq=False, slots=True)
class RangeMarker(Atom):
    range_id: Hashable = None
    is_start: bool = False


def pair_range_markers(nodes: Iterable[Node], make_span: Callable[[list[Node]], Span]) -> list[Node]:
    """Replace each range that starts and ends in `nodes` with a span, so that it follows its words."""
    paired: list[Node] = []
    starts: dict[Hashable, tuple[int, RangeMarker]] = {}
    for node in nodes:
        paired.append(node)
        if not isinstance(node, RangeMarker):
            continue
        if node.is_start and len(starts) < _MAX_OPEN_RANGES:
            starts.setdefault(node.range_id, (len(paired) - 1, node))
        elif not node.is_start and node.range_id in starts:
            index, start = starts[node.range_id]
            # A range that starts inside this one and ends after it cannot become a span.
            while node.range_id in starts:
                starts.popitem()
            if get_plain_text(children := paired[index + 1 : -1]):
                paired[index:] = [replace(make_span(children), opening=start.markup, closing=node.markup)]
    return paired
