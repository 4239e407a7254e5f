"""Where a pair is in its file."""

from typing import NamedTuple


class Location(NamedTuple):
    """`line` counts from 1, and is a row in a workbook. `id` is a unit's id, and `context` a msgctxt or a sheet."""

    line: int | None = None
    id: str = ""
    context: str = ""

    def __str__(self) -> str:
        parts = {"line": self.line, "id": self.id, "context": self.context}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value)


class LocatedPair(tuple[str, str]):
    """A source and its translation, with attributes that only some callers need. See `DocumentSegment`."""

    location: Location
    placeholder_syntax: str | None

    def __new__(
        cls, source: str, translation: str, location: Location, placeholder_syntax: str | None = None
    ) -> "LocatedPair":
        pair = super().__new__(cls, (source, translation))
        pair.location = location
        pair.placeholder_syntax = placeholder_syntax
        return pair
