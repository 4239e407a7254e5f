"""The interface of every translatable file format: a document yields segments and renders their translations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class ReaderOptions:
    """`columns` names a table's source and target columns, as "SOURCE,TARGET".

    `encoding_option` is the option that sets `encoding`, which decoding errors name. `refill_fuzzy` also selects the
    fuzzy entries of a PO file for translation.
    """

    source: str
    target: str
    encoding: str = "utf-8"
    columns: str | None = None
    encoding_option: str = "--encoding"
    refill_fuzzy: bool = False


@dataclass(frozen=True)
class DocumentSegment:
    """One unit of translatable text, with the file's escapes decoded.

    Inline formatting appears in `text` as `<g1>…</g1>` and `<x2/>`. `location` is the line, id or context that
    messages show. `placeholder_syntax` is a gettext format name such as "c" or "python-brace", if one is declared.
    """

    text: str
    location: str = ""
    placeholder_syntax: str | None = None
    is_wrapped: bool = False  # whether a line break inside a sentence is only line wrapping


class Document(Protocol):
    @property
    def segments(self) -> Sequence[DocumentSegment]: ...

    def render(self, translations: Sequence[str | None]) -> bytes:
        """Return the file with one translation per segment. None leaves that segment as it is in the input."""


class StoredMatch(Protocol):
    """The translation memory's entry that a translation is based on. `similarity` is from 0 to 100."""

    @property
    def source(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def similarity(self) -> int: ...
    @property
    def origin(self) -> str: ...


@runtime_checkable
class MemoryDocument(Document, Protocol):
    """A file whose finished entries are a translation memory, and which can record each translation's match."""

    def iterate_finished_pairs(self) -> Iterator[tuple[str, str]]: ...

    def render(self, translations: Sequence[str | None], matches: Sequence[StoredMatch | None] = ()) -> bytes: ...


type DocumentReader = Callable[[Path, ReaderOptions], Document]
