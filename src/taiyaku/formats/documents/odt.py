"""OpenDocument text."""

import re
from collections.abc import Hashable, Iterator
from html import escape
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.archive import Archive, ArchiveDocument
from taiyaku.formats.documents.inline import Atom, Node, Role, Span, make_inline_units, serialize_nodes
from taiyaku.formats.documents.language_tags import LanguageTag, make_attribute_edit
from taiyaku.formats.documents.ranges import RangeMarker, pair_range_markers
from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Edit, Markup, SplicedDocument, Unit
from taiyaku.formats.documents.xml_tree import Element, get_source_prefix, parse_xml
from taiyaku.utils.errors import UserError

_MANIFEST = "META-INF/manifest.xml"
_CHARACTERS = {"text:tab": "\t", "text:line-break": "\n"}
_HIDDEN = {"text:soft-page-break", "text:change"}
_MARKER_SUFFIXES = (":bookmark", "-mark")
_RANGE_ID_ATTRIBUTES = ("text:name", "text:id", "text:change-id", "office:name")
# A revision id or a proofing language does not change the appearance of a span.
_PROOFING_PROPERTY = re.compile(r"officeooo:|(fo|style):(language|country)")
# Consumers drop a space at the start of a paragraph and collapse consecutive ones, unless written as text:s.
_SIGNIFICANT_WHITESPACE = re.compile(r"[\t\n]|(?:^|(?<=[ \t\n])) +")
_MAX_SPACE_COUNT = 100
# Each applies to one script class only: fo:font-weight="bold" leaves Japanese text regular.
_FONT_PROPERTIES = ("font-weight", "font-style", "font-size")


def read_odt(path: Path, options: ReaderOptions) -> Document:
    archive = Archive(path)
    if _MANIFEST in archive.names and ":encryption-data" in archive.read_part(_MANIFEST).text:
        raise UserError(f"{path} is password-protected. Save it without a password.")
    parts = {}
    for name in ["content.xml", "styles.xml"] if "styles.xml" in archive.names else ["content.xml"]:
        source = archive.read_part(name)
        reader = _PartReader(source)
        edits = reader.make_style_edits(LanguageTag.parse(options.source), LanguageTag.parse(options.target))
        parts[name] = SplicedDocument(source, reader.find_units(name), edits)
    return ArchiveDocument(archive, parts)


class _PartReader:
    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.root = parse_xml(source)
        self.automatic_styles = {
            style.attributes.get("style:name"): _get_style(style)
            for styles in self.root.find_descendants("office:automatic-styles")
            for style in styles.elements
            if style.attributes.get("style:family") == "text"
        }

    def find_units(self, part_name: str) -> Iterator[Unit]:
        paragraphs = list(self.root.find_descendants("text:p", "text:h", skip="text:tracked-changes"))
        prefix = get_source_prefix(self.source, paragraphs[0]) if paragraphs else ""

        def write_nodes(nodes: list[Node]) -> Markup:
            return serialize_nodes(nodes, lambda text: [_write_text(text, prefix)])

        for number, paragraph in enumerate(paragraphs, 1):
            nodes = self._read_children(paragraph)
            if nodes and isinstance(first := paragraph.children[0], str) and first[0] in " \t\r\n":
                nodes[0] = str(nodes[0]).lstrip(" ")
            nodes = pair_range_markers(nodes, lambda children: Span((), (), children))
            yield from make_inline_units(paragraph.content, nodes, f"{part_name}, paragraph {number}", write_nodes)

    def make_style_edits(self, source: LanguageTag, target: LanguageTag) -> Iterator[Edit]:
        """Set the proofing language, and give the target's script class the font properties of the source's."""
        language_name = _get_property_name("language", target)
        prefix = language_name.partition(":")[0]
        if f"xmlns:{prefix}=" not in self.source.text:  # the new attributes use the conventional prefix
            return
        for element in self.root.find_descendants("style:text-properties"):
            values = {}
            if language_name in element.attributes:
                values[language_name] = target.language
                values[_get_property_name("country", target)] = target.region or "none"
            if source.script_class != target.script_class:
                for name in _FONT_PROPERTIES:
                    if value := element.attributes.get(_get_property_name(name, source)):
                        values[_get_property_name(name, target)] = value
            if values:
                yield make_attribute_edit(self.source, element, values)

    def _read_children(self, parent: Element) -> list[Node]:
        nodes: list[Node] = []
        for child in parent.children:
            nodes += [re.sub(r"[ \t\r\n]+", " ", child)] if isinstance(child, str) else self._read_element(child)
        return nodes

    def _read_element(self, element: Element) -> list[Node]:
        if element.name in _CHARACTERS:
            return [_CHARACTERS[element.name]]
        if element.name == "text:s":
            count = element.attributes.get("text:c", "1")
            if count.isdecimal() and len(count) <= 3 and int(count) <= _MAX_SPACE_COUNT:
                return [" " * int(count)]
        if element.name == "text:ruby" and (base := element.find_child("text:ruby-base")):
            # The phonetic guide belongs to the source text, so a translation replaces it too.
            return self._read_children(base)
        if element.name in ("text:span", "text:a", "text:meta") and element.children:
            style_name = element.attributes.get("text:style-name")
            style = self.automatic_styles.get(style_name, style_name) if element.name == "text:span" else None
            children = self._read_children(element)
            return children if style == () else [Span([element.start_tag], [element.end_tag], children, style)]
        if element.name in _HIDDEN:
            return [Atom([element.extent], Role.HIDDEN)]
        if element.name.endswith(("-start", "-end", ":annotation")):
            identifiers = [element.attributes.get(name) for name in _RANGE_ID_ATTRIBUTES]
            range_id = (element.name.removesuffix("-start").removesuffix("-end"), *identifiers)
            return [RangeMarker([element.extent], Role.MARKER, range_id, not element.name.endswith("-end"))]
        return [Atom([element.extent], Role.MARKER if element.name.endswith(_MARKER_SUFFIXES) else Role.WORD)]


def _get_property_name(name: str, language: LanguageTag) -> str:
    return f"fo:{name}" if language.script_class == "western" else f"style:{name}-{language.script_class}"


def _get_style(style: Element) -> Hashable:
    properties = [
        item for child in style.elements for item in child.attributes.items() if not _PROOFING_PROPERTY.match(item[0])
    ]
    properties += [item for item in style.attributes.items() if item[0] == "style:parent-style-name"]
    return tuple(sorted(properties))


def _write_text(text: str, prefix: str) -> str:
    def write_whitespace(match: re.Match[str]) -> str:
        if match[0] in ("\t", "\n"):
            return f"<{prefix}tab/>" if match[0] == "\t" else f"<{prefix}line-break/>"
        return f'<{prefix}s {prefix}c="{len(match[0])}"/>'

    return _SIGNIFICANT_WHITESPACE.sub(write_whitespace, escape(text, quote=False))
