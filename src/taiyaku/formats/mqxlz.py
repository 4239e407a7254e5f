"""memoQ's bilingual package: a ZIP archive of an XLIFF file and the skeleton of the original document."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from taiyaku.formats.base import ReaderOptions, StoredMatch
from taiyaku.formats.bilingual_xml import split_blocks
from taiyaku.formats.documents.archive import Archive
from taiyaku.formats.xliff import XliffDocument, read_xliff_pairs
from taiyaku.text.languages import TextPair
from taiyaku.utils.errors import UserError


def read_mqxlz_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    archive = Archive(path)
    yield from read_xliff_pairs(path, options, split_blocks(archive.read_part(_find_xliff_name(archive)).content))


class MqxlzDocument:
    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._archive = Archive(path)
        self._name = _find_xliff_name(self._archive)
        self._content = self._archive.read_part(self._name).content
        self._document = XliffDocument(path, options, self._content)
        self.segments = self._document.segments

    def iterate_finished_pairs(self) -> Iterator[TextPair]:
        return self._document.iterate_finished_pairs()

    def render(self, translations: Sequence[str | None], matches: Sequence[StoredMatch | None] = ()) -> bytes:
        content = self._document.render(translations, matches)
        return self._archive.content if content == self._content else self._archive.replace_parts({self._name: content})


def _find_xliff_name(archive: Archive) -> str:
    names = [name for name in archive.names if name.lower().endswith(".mqxliff") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise UserError(f"{archive.path} has {len(names)} .mqxliff members, expected 1. Export it from memoQ again.")
    return names[0]
