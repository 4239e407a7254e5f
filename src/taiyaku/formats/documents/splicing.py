"""A document as its source text plus the ranges that translations replace. All other text is copied unchanged."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from taiyaku.formats.base import DocumentSegment
from taiyaku.formats.documents.source import SourceText

# Output fragments. A `range` copies that part of the source text, with the edits inside it applied, so a footnote or an
# `alt` attribute is translated even when it moves within a translated paragraph.
type Markup = Sequence[str | range]


@dataclass(frozen=True, slots=True)
class Edit:
    extent: range
    markup: Markup


@dataclass(frozen=True, slots=True)
class Unit:
    """A segment at `extent` of the source text. `write` converts its translation to the replacement markup."""

    extent: range
    segment: DocumentSegment
    write: Callable[[str], Markup]


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def make_string_units(extent: range, text: str, location: str, encode: Callable[[str], str]) -> list[Unit]:
    """Return the unit for a string without inline formatting, or no unit if `text` has no letters."""
    if not has_letters(text):
        return []
    return [Unit(extent, DocumentSegment(text, location), lambda translation: [encode(translation)])]


class SplicedDocument:
    """`target_edits`, such as a new `lang` attribute, apply only if a translation differs from its source."""

    def __init__(self, source: SourceText, units: Iterable[Unit], target_edits: Iterable[Edit] = ()) -> None:
        self.source = source
        self.units = sorted(units, key=lambda unit: unit.extent.start)
        self.target_edits = list(target_edits)
        self.segments = [unit.segment for unit in self.units]

    def render(self, translations: Sequence[str | None]) -> bytes:
        edits = self.make_edits(translations)
        return self.source.encode(self.apply_edits(edits)) if edits else self.source.content

    def render_text(self, translations: Sequence[str | None]) -> str:
        edits = self.make_edits(translations)
        return self.apply_edits(edits) if edits else self.source.text

    def make_edits(self, translations: Sequence[str | None]) -> list[Edit]:
        """A blank translation counts as None, because it would delete text."""
        return [
            Edit(unit.extent, unit.write(translation))
            for unit, translation in zip(self.units, translations, strict=True)
            if translation and not translation.isspace() and translation != unit.segment.text
        ]

    def apply_edits(self, edits: Sequence[Edit]) -> str:
        text = self.source.text
        edits = sorted([*edits, *self.target_edits], key=lambda edit: (edit.extent.start, -edit.extent.stop))
        starts = [edit.extent.start for edit in edits]
        output: list[str] = []

        def copy_range(extent: range, first_index: int) -> None:
            position = extent.start
            index = bisect_left(starts, position, first_index)
            while index < len(edits) and starts[index] < extent.stop:
                edit = edits[index]
                output.append(text[position : edit.extent.start])
                for fragment in edit.markup:
                    if isinstance(fragment, str):
                        output.append(fragment)
                    else:
                        copy_range(fragment, index + 1)
                position = edit.extent.stop
                index = bisect_left(starts, position, index + 1)
            output.append(text[position : extent.stop])

        copy_range(range(len(text)), 0)
        return "".join(output)
