"""HTML pages and fragments."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.html_tree import BLOCK_ELEMENTS, COMMENT, UNMATCHED_END_TAG, parse_html, parse_names
from taiyaku.formats.documents.inline import Atom, Node, Role, Span, make_inline_units, serialize_nodes
from taiyaku.formats.documents.language_tags import LanguageTag
from taiyaku.formats.documents.source import SourceText, collapse_whitespace, decode_source
from taiyaku.formats.documents.splicing import Edit, Markup, SplicedDocument, Unit, has_letters, make_string_units
from taiyaku.formats.documents.xml_tree import Element, find_xml_encoding
from taiyaku.formats.streams import read_bytes

VERBATIM_ELEMENTS = parse_names("""
    code kbd samp var tt pre listing plaintext xmp script style textarea svg math iframe noembed noframes
""")
_SEGMENT_BOUNDARIES = BLOCK_ELEMENTS | parse_names("""
    title meta link base script style noscript template button select option optgroup datalist textarea audio video
    canvas object noembed noframes
""")
_TEXT_ATTRIBUTES = parse_names("title alt placeholder aria-label")
_TEXT_METADATA = parse_names("description og:title og:description twitter:title twitter:description")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/=>]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""", re.ASCII)
_CHARSET = re.compile(rb"""<!--.*?(?:-->|\Z)|<meta\s[^<>]*?charset\s*=\s*["']?\s*([\w.:-]+)""", re.I | re.DOTALL)
_CHARSET_SCAN_BYTES = 1 << 16
# Browsers read these labels as their Windows supersets. A declaration that is readable as ASCII cannot be UTF-16.
_BROWSER_ENCODINGS = {
    "ascii": "cp1252",
    "us-ascii": "cp1252",
    "latin1": "cp1252",
    "iso-8859-1": "cp1252",
    "shift_jis": "cp932",
    "shift-jis": "cp932",
    "x-sjis": "cp932",
    "windows-31j": "cp932",
    "gb2312": "gb18030",
    "euc-kr": "cp949",
    "windows-874": "cp874",
    "utf-16": "utf-8",
}


def read_html(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding, _find_charset)
    root = parse_html(source, range(len(source.text)))
    edits = list(_make_language_edits(source, root, options.target))
    head = next(root.find_descendants("head"), None)
    if head and head.start_tag and not source.is_encoding_declared and not source.byte_order_mark:
        # A browser may read an undeclared page as Windows-1252, so the translated page declares UTF-8.
        source = SourceText(source.name, source.text, source.content)
        edits.append(Edit(head.start_tag, [head.start_tag, '<meta charset="utf-8"/>']))
    return SplicedDocument(source, find_html_units(source, root), edits)


def parse_html_string(html: str, target: str) -> SplicedDocument:
    """Read a page or fragment that is already decoded. `render_text` returns its translation as a string."""
    source = SourceText("The HTML", html, html.encode(errors="replace"))
    root = parse_html(source, range(len(html)))
    return SplicedDocument(source, find_html_units(source, root), _make_language_edits(source, root, target))


def find_html_units(source: SourceText, root: Element) -> list[Unit]:
    reader = _PageReader(source, root)
    reader.read_block(root)
    return reader.units


def _find_charset(content: bytes) -> str | None:
    labels = filter(None, _CHARSET.findall(content[:_CHARSET_SCAN_BYTES]))
    label = next(labels, b"").decode().lower()
    return _BROWSER_ENCODINGS.get(label, label) or find_xml_encoding(content)


def _find_attribute_values(source: SourceText, element: Element) -> dict[str, range]:
    """Return the extent of each attribute value, with its quotes."""
    extents: dict[str, range] = {}
    for match in _ATTRIBUTE.finditer(source.text, element.start + 1 + len(element.name), element.content_start):
        if match[2]:
            extents.setdefault(match[1].lower(), range(*match.span(2)))
    return extents


def _quote_attribute(value: str) -> str:
    return f'"{escape(value)}"'


def _make_language_edits(source: SourceText, root: Element, target: str) -> Iterator[Edit]:
    page = root.find_child("html")
    if not page or not page.start_tag:
        return
    language = target.replace("_", "-")
    direction = "rtl" if LanguageTag.parse(target).is_right_to_left else "ltr"
    values = {"lang": language, "xml:lang": language, "dir": direction}
    extents = _find_attribute_values(source, page)
    for name in values.keys() & extents.keys():
        yield Edit(extents[name], [_quote_attribute(values[name])])
    required_names = ["lang", "dir"] if direction == "rtl" else ["lang"]
    additions = [f" {name}={_quote_attribute(values[name])}" for name in required_names if name not in extents]
    tag_name = range(page.start, page.start + len("<html"))
    yield Edit(tag_name, [tag_name, *additions])


def _has_text_value(element: Element, name: str) -> bool:
    attributes = element.attributes
    if (element.name, name) == ("input", "value"):
        # The value of a named button is submitted with the form.
        return attributes.get("type", "").lower() in ("button", "submit", "reset") and "name" not in attributes
    if (element.name, name) == ("meta", "content"):
        return attributes.get("name", attributes.get("property", "")).lower() in _TEXT_METADATA
    return name in _TEXT_ATTRIBUTES and element.name not in ("link", "style")


class _PageReader:
    def __init__(self, source: SourceText, root: Element) -> None:
        self.source = source
        self.units: list[Unit] = []
        self.boundaries: set[Element] = set()
        self.verbatim: set[Element] = set()
        line_break = next((element for element in root.find_descendants("br") if not element.attributes), None)
        self.line_break = source.text[line_break.start : line_break.end] if line_break else "<br/>"
        self._classify_element(root, is_enabled=True, is_verbatim=False)

    def _classify_element(self, element: Element, is_enabled: bool, is_verbatim: bool) -> None:
        """Read the attributes of a subtree, and record which elements end a segment and which are not translated."""
        mode = element.attributes.get("translate", "inherit").lower()
        if mode == "no" or "notranslate" in element.attributes.get("class", "").split():
            is_enabled = False
        elif mode in ("yes", ""):
            is_enabled = True
        if is_enabled and not is_verbatim:
            self._read_attributes(element)
        is_verbatim = is_verbatim or element.name in VERBATIM_ELEMENTS
        if is_verbatim or not is_enabled:
            self.verbatim.add(element)
        children = element.elements
        for child in children:
            self._classify_element(child, is_enabled, is_verbatim)
        has_boundary = element.name not in VERBATIM_ELEMENTS and not self.boundaries.isdisjoint(children)
        if element.name in _SEGMENT_BOUNDARIES or has_boundary:
            self.boundaries.add(element)

    def _read_attributes(self, element: Element) -> None:
        names = [name for name in element.attributes if _has_text_value(element, name)]
        extents = _find_attribute_values(self.source, element) if names else {}
        for name in extents.keys() & names:
            location = self.source.format_location(element.start)
            text = collapse_whitespace(element.attributes[name])
            self.units += make_string_units(extents[name], text, location, _quote_attribute)

    def read_block(self, parent: Element) -> None:
        for is_boundary, group in groupby(parent.elements, self.boundaries.__contains__):
            elements = list(group)
            if is_boundary or parent in self.verbatim or _is_link_list(elements):
                for element in elements:
                    self.read_block(element)
            else:
                extent = range(elements[0].start, elements[-1].end)
                location = self.source.format_location(extent.start)
                self.units += make_inline_units(extent, self._read_inline(elements), location, self._write_nodes)

    def _read_inline(self, elements: Sequence[Element]) -> list[Node]:
        nodes: list[Node] = []
        for is_text, group in groupby(elements, lambda element: element.name in ("", "br") and not element.attributes):
            if is_text:
                # NUL stands for <br> while the whitespace around it is collapsed.
                text = "".join("\0" if element.name else element.text.replace("\0", "") for element in group)
                nodes.append(re.sub(" ?\0 ?", "\n", collapse_whitespace(text)))
            else:
                for element in group:
                    nodes += self._read_element(element)
        return nodes

    def _read_element(self, element: Element) -> list[Node]:
        if element.name in (COMMENT, "wbr"):
            return [Atom([element.extent], Role.HIDDEN)]
        if element in self.verbatim:
            self.read_block(element)
            return [Atom([element.extent])]
        if element.name == "ruby":
            # The phonetic guide belongs to the source text, so a translation replaces it too.
            return self._read_inline([child for child in element.elements if child.name not in ("rt", "rp")])
        if element.name == UNMATCHED_END_TAG or not element.children:
            return [Atom([element.extent], Role.WORD if element.name in ("img", "input") else Role.MARKER)]
        return [Span([element.start_tag], [element.end_tag], self._read_inline(element.elements))]

    def _write_nodes(self, nodes: list[Node]) -> Markup:
        return serialize_nodes(nodes, lambda text: [escape(text, quote=False).replace("\n", self.line_break)])


def _is_link_list(elements: Sequence[Element]) -> bool:
    """Whether `elements` are links or labels with no words between them, as in a menu: each is its own segment."""
    return all(
        element.name in ("a", "label", "br", "img", "input", COMMENT) or not (element.name or has_letters(element.text))
        for element in elements
    )
