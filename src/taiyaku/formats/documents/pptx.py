"""PowerPoint presentations."""

from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.archive import Archive, ArchiveDocument
from taiyaku.formats.documents.drawingml import DRAWING_PART_KINDS, find_drawing_units, make_drawing_edits
from taiyaku.formats.documents.ooxml import find_parts
from taiyaku.formats.documents.splicing import SplicedDocument
from taiyaku.formats.documents.xml_tree import parse_xml

_TEMPLATE_KINDS = ("slideLayout", "slideMaster")


def read_pptx(path: Path, options: ReaderOptions) -> Document:
    archive = Archive(path)
    parts = {}
    kinds = ("slide", "notesSlide", *_TEMPLATE_KINDS, *DRAWING_PART_KINDS)
    for name, kind in find_parts(archive, "presentationml", kinds).items():
        source = archive.read_part(name)
        root = parse_xml(source)
        roots = [root]
        if kind in _TEMPLATE_KINDS:
            # A template's placeholders hold editing prompts, which no slide shows.
            roots = [shape for shape in root.find_descendants("p:sp") if not any(shape.find_descendants("p:ph"))]
        units = find_drawing_units(source, roots, name)
        parts[name] = SplicedDocument(source, units, make_drawing_edits(source, root, options.target))
    return ArchiveDocument(archive, parts)
