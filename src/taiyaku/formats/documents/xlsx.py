"""Excel workbooks. Only string tables are edited, so a translation that starts with "=" cannot become a formula."""

import re
from collections.abc import Iterator
from html import escape, unescape
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.archive import Archive, ArchiveDocument
from taiyaku.formats.documents.drawingml import DRAWING_PART_KINDS, find_drawing_units
from taiyaku.formats.documents.inline import Node, get_plain_text
from taiyaku.formats.documents.ooxml import find_parts, make_run, make_run_units
from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Markup, SplicedDocument, Unit
from taiyaku.formats.documents.xlsx_headers import find_header_units
from taiyaku.formats.documents.xml_tree import Element, get_source_prefix, parse_xml

_PART_KINDS = ("sharedStrings", "worksheet", "comments", "table", "pivotCacheDefinition", *DRAWING_PART_KINDS)
_FORMULA = re.compile(r"<(?:\w+:)?(f|formula[12]?)(?:\s[^<>]*+)?>([^<]*+)")
_STRING_LITERAL = re.compile(r'"((?:[^"]|"")*+)"')
# ST_Xstring writes a control character as _xHHHH_, and the underscore of a literal _xHHHH_ as _x005F_.
_ESCAPED_CHARACTER = re.compile(r"_x((?![Dd][89A-Fa-f])[0-9A-Fa-f]{4})_")
_AMBIGUOUS_UNDERSCORE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")


def read_xlsx(path: Path, options: ReaderOptions) -> Document:
    archive = Archive(path)
    kinds = find_parts(archive, "spreadsheetml", _PART_KINDS)
    sources = {name: archive.read_part(name) for name in kinds}
    referenced = {text.casefold() for name in kinds for text in _find_referenced_strings(sources[name], kinds[name])}
    parts = {}
    for name, source in sources.items():
        units = list(find_header_units(source, name)) if kinds[name] == "worksheet" else []
        # Most worksheets hold only numbers and indices into the shared strings, so they are not parsed.
        if kinds[name] != "worksheet" or "inlineStr" in source.text:
            root = parse_xml(source)
            units += [*find_drawing_units(source, [root], name), *_find_string_units(source, root, name, referenced)]
        parts[name] = SplicedDocument(source, units)
    return ArchiveDocument(archive, parts)


def _find_string_units(source: SourceText, root: Element, part_name: str, referenced: set[str]) -> Iterator[Unit]:
    for number, string in enumerate(root.find_descendants("s:si", "s:is", "s:text"), 1):
        # Phonetic guides (rPh) index the source text, so they are replaced with it.
        elements = [element for element in string.elements if element.name != "s:phoneticPr"]
        is_rich_text = string.find_child("s:r") is not None
        nodes = [_read_run(source, element, is_rich_text) for element in elements if element.name != "s:rPh"]
        if get_plain_text(nodes).casefold() not in referenced:
            yield from make_run_units(elements, nodes, f"{part_name}, string {number}")


def _find_referenced_strings(source: SourceText, kind: str) -> Iterator[str]:
    """Yield the strings that cells must keep: table and pivot column names, and literals that formulas may match."""
    if kind in ("table", "pivotCacheDefinition"):
        for column in parse_xml(source).find_descendants("s:tableColumn", "s:cacheField"):
            yield _decode_characters(column.attributes.get("name", ""))
    elif kind == "worksheet":
        for element_name, formula in _FORMULA.findall(source.text):
            for literal in _STRING_LITERAL.findall(unescape(formula)):
                text = literal.replace('""', '"')
                # A validation list is one comma-separated literal, and a COUNTIF criterion may start with an operator.
                yield from map(str.strip, text.split(",")) if element_name == "formula1" else [text, text.lstrip("<>=")]


def _decode_characters(text: str) -> str:
    return _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)


def _read_run(source: SourceText, element: Element, is_rich_text: bool) -> Node:
    properties = element.find_child("s:rPr")

    def write_text(text: str) -> Markup:
        prefix = get_source_prefix(source, element)
        escaped = escape(_AMBIGUOUS_UNDERSCORE.sub("_x005F_", text), quote=False)
        escaped = re.sub("[\x00-\x08\x0b-\x1f]", lambda match: f"_x{ord(match[0]):04X}_", escaped)
        content = f'<{prefix}t xml:space="preserve">{escaped}</{prefix}t>'
        if not is_rich_text:
            return [content]
        return [f"<{prefix}r>", properties.extent if properties else "", content, f"</{prefix}r>"]

    text = "".join(child.text for child in element.find_descendants("s:t"))
    return make_run(_decode_characters(text), properties, write_text)
