"""Character ranges in a text."""

from collections.abc import Iterable

type Span = tuple[int, int]  # start and exclusive end


def replace_spans(text: str, replacements: Iterable[tuple[Span, str]]) -> str:
    """Apply (span, new text) replacements, which may come in any order but must not overlap."""
    parts = []
    position = 0
    for (start, end), replacement in sorted(replacements):
        parts.append(text[position:start])
        parts.append(replacement)
        position = end
    parts.append(text[position:])
    return "".join(parts)


def locate_pieces(text: str, pieces: Iterable[str]) -> list[Span]:
    """Return the span of each piece, searching from left to right. A piece that does not occur gets an empty span."""
    spans = []
    position = 0
    for piece in pieces:
        start = text.find(piece, position)
        if start < 0:
            spans.append((position, position))
        else:
            position = start + len(piece)
            spans.append((start, position))
    return spans


def keep_outer_whitespace(source: str, translation: str) -> str:
    """Return `translation` with the leading and trailing whitespace of `source`. A blank source is returned whole."""
    stripped_source = source.strip()
    return source.replace(stripped_source, translation.strip(), 1) if stripped_source else source
