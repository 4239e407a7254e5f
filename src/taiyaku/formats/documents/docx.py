"""Word documents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.archive import Archive, ArchiveDocument
from taiyaku.formats.documents.drawingml import DRAWING_PART_KINDS, find_drawing_units
from taiyaku.formats.documents.inline import Atom, Node, Role, serialize_nodes
from taiyaku.formats.documents.language_tags import LanguageTag, make_attribute_edit
from taiyaku.formats.documents.ooxml import find_parts, group_runs, make_run, make_run_units
from taiyaku.formats.documents.ranges import RangeMarker, pair_range_markers
from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Edit, Markup, SplicedDocument, Unit
from taiyaku.formats.documents.xml_tree import Element, get_source_prefix, parse_xml

_PART_KINDS = ("main", "header", "footer", "footnotes", "endnotes", "comments", "styles", *DRAWING_PART_KINDS)
_CONTAINERS = {"w:hyperlink", "w:ins", "w:moveTo", "w:smartTag", "w:customXml", "w:dir", "w:bdo", "w:sdt"}
_PROPERTIES = {"w:pPr", "w:rPr", "w:smartTagPr", "w:customXmlPr"}
_DISCARDED = {"w:proofErr", "w:lastRenderedPageBreak", "w:softHyphen"}
_DELETIONS = {"w:del", "w:moveFrom"}
_MARKERS = {"w:br", "w:ptab", "w:footnoteRef", "w:endnoteRef", "w:annotationRef", "w:commentReference"}
_CHARACTERS = {"w:tab": "\t", "w:br": "\n", "w:cr": "\n", "w:noBreakHyphen": "\u2011"}
_LANGUAGE_ATTRIBUTES = {"western": "val", "asian": "eastAsia", "complex": "bidi"}
_CHARACTER_ELEMENTS = {"\t": "tab", "\n": "br", "\u2011": "noBreakHyphen"}


def read_docx(path: Path, options: ReaderOptions) -> Document:
    archive = Archive(path)
    target = LanguageTag.parse(options.target)
    parts = {}
    for name in find_parts(archive, "wordprocessingml", _PART_KINDS):
        source = archive.read_part(name)
        root = parse_xml(source)
        units = [*_PartReader(source, root).find_units(name), *find_drawing_units(source, [root], name)]
        parts[name] = SplicedDocument(source, units, _make_language_edits(source, root, target))
    return ArchiveDocument(archive, parts)


def _make_language_edits(source: SourceText, root: Element, target: LanguageTag) -> Iterator[Edit]:
    for element in root.find_descendants("w:lang"):
        name = get_source_prefix(source, element) + _LANGUAGE_ATTRIBUTES[target.script_class]
        yield make_attribute_edit(source, element, {name: target.locale})


@dataclass(frozen=True, eq=False, slots=True)
class _FieldCode(Atom):
    """A piece of a complex field. `kind` is "begin", "separate" or "end", or "" for a piece of the instruction."""

    kind: str = ""
    instruction: str = ""


class _PartReader:
    def __init__(self, source: SourceText, root: Element) -> None:
        self.source = source
        self.root = root
        # Word records the last cursor position as this bookmark, often inside a word.
        self.cursor_bookmark_ids = {
            bookmark.attributes.get("w:id")
            for bookmark in root.find_descendants("w:bookmarkStart")
            if bookmark.attributes.get("w:name") == "_GoBack"
        }

    def find_units(self, part_name: str) -> Iterator[Unit]:
        for number, paragraph in enumerate(self.root.find_descendants("w:p", skip="w:del"), 1):
            elements = _get_content_elements(paragraph)
            nodes = pair_range_markers(self._read_elements(elements, depth=0), group_runs)
            yield from make_run_units(elements, nodes, f"{part_name}, paragraph {number}")

    def _read_elements(self, elements: Sequence[Element], depth: int) -> list[Node]:
        nodes: list[Node] = []
        field_starts: list[int] = []
        for element in elements:
            inner_depth = depth + len(field_starts) + 1
            self.source.check_nesting_depth(inner_depth, element.start)
            for node in self._read_run(element) if element.name == "w:r" else self._read_element(element, inner_depth):
                nodes.append(node)
                if isinstance(node, _FieldCode) and node.kind == "begin":
                    field_starts.append(len(nodes) - 1)
                    self.source.check_nesting_depth(depth + len(field_starts), element.start)
                elif isinstance(node, _FieldCode) and node.kind == "end" and field_starts:
                    start = field_starts.pop()
                    nodes[start:] = [_group_field(nodes[start:])]
        return nodes

    def _read_element(self, element: Element, depth: int) -> list[Node]:
        if element.name in _DISCARDED:
            return []
        container = element.find_child("w:sdtContent") or element
        if element.name in _CONTAINERS and (elements := _get_content_elements(container)):
            opening = range(element.start, elements[0].start)
            closing = range(elements[-1].end, element.end)
            return [replace(group_runs(self._read_elements(elements, depth)), opening=[opening], closing=[closing])]
        is_cursor = element.name.startswith("w:bookmark") and element.attributes.get("w:id") in self.cursor_bookmark_ids
        if element.name in _DELETIONS or is_cursor:
            return [Atom([element.extent], Role.HIDDEN)]
        if element.name.endswith(("Start", "End")):
            range_id = (element.name.removesuffix("Start").removesuffix("End"), element.attributes.get("w:id"))
            return [RangeMarker([element.extent], Role.MARKER, range_id, element.name.endswith("Start"))]
        return [Atom([element.extent])]

    def _read_run(self, run: Element) -> Iterator[Node]:
        properties = run.find_child("w:rPr")
        opening = range(run.start, properties.end if properties else run.content_start)

        def write_text(text: str) -> Markup:
            return [opening, _write_run_content(text, get_source_prefix(self.source, run)), run.end_tag]

        for element in _get_content_elements(run):
            markup = [opening, element.extent, run.end_tag]
            if element.name == "w:t":
                yield make_run(element.text.replace("\n", " "), properties, write_text)
            elif element.name in _CHARACTERS and element.attributes.get("w:type", "textWrapping") == "textWrapping":
                yield make_run(_CHARACTERS[element.name], properties, write_text)
            elif element.name == "w:ruby":
                # The phonetic guide belongs to the source text, so a translation replaces it too.
                texts = element.find_descendants("w:t", skip="w:rt")
                yield make_run("".join(text.text for text in texts), properties, write_text)
            elif element.name in ("w:fldChar", "w:instrText"):
                yield _FieldCode(markup, Role.MARKER, element.attributes.get("w:fldCharType", ""), element.text)
            elif element.name not in _DISCARDED:
                yield Atom(markup, Role.MARKER if element.name in _MARKERS else Role.WORD)


def _get_content_elements(parent: Element) -> list[Element]:
    return [element for element in parent.elements if element.name not in _PROPERTIES]


def _group_field(nodes: list[Node]) -> Node:
    """Return a hyperlink field as a span around its text, and any other field, whose text Word computes, as an atom."""
    codes = {index: node for index, node in enumerate(nodes) if isinstance(node, _FieldCode)}
    instruction = "".join(code.instruction for code in codes.values())
    text_start = next((index + 1 for index, code in codes.items() if code.kind == "separate"), None)
    if text_start is None or not instruction.lstrip().upper().startswith("HYPERLINK"):
        return Atom(_serialize_runs(nodes))
    opening = _serialize_runs(nodes[:text_start])
    return replace(group_runs(nodes[text_start:-1]), opening=opening, closing=_serialize_runs(nodes[-1:]))


def _serialize_runs(nodes: list[Node]) -> Markup:
    # Each string is inside a span with its own text writer, so the default writer receives none.
    return serialize_nodes(nodes, lambda _: [])


def _write_run_content(text: str, prefix: str) -> str:
    return "".join(
        f"<{prefix}{_CHARACTER_ELEMENTS[part]}/>"
        if part in _CHARACTER_ELEMENTS
        else f'<{prefix}t xml:space="preserve">{escape(part, quote=False)}</{prefix}t>'
        for part in re.split("([\t\n\u2011])", text)
        if part
    )
