"""An XML tree whose elements know their offsets in the source text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from xml.parsers import expat

from taiyaku.formats.documents.source import SourceText, decode_source

_TAG = re.compile(r"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_DECLARATION = re.compile(rb"""<\?xml[^>]{1,200}?encoding\s*=\s*["']([\w.-]+)""")
_TAG_NAME = re.compile(r"<([^\s/>]+)")
# Names use these prefixes whichever ones the file declares. Office Open XML has a transitional and a strict namespace.
_PREFIXES = {
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main": "w",
    "http://purl.oclc.org/ooxml/wordprocessingml/main": "w",
    "http://schemas.openxmlformats.org/drawingml/2006/main": "a",
    "http://purl.oclc.org/ooxml/drawingml/main": "a",
    "http://schemas.openxmlformats.org/presentationml/2006/main": "p",
    "http://purl.oclc.org/ooxml/presentationml/main": "p",
    "http://schemas.openxmlformats.org/spreadsheetml/2006/main": "s",
    "http://purl.oclc.org/ooxml/spreadsheetml/main": "s",
    "http://schemas.openxmlformats.org/package/2006/content-types": "types",
    "urn:oasis:names:tc:opendocument:xmlns:office:1.0": "office",
    "urn:oasis:names:tc:opendocument:xmlns:style:1.0": "style",
    "urn:oasis:names:tc:opendocument:xmlns:text:1.0": "text",
    "urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0": "fo",
    "urn:oasis:names:tc:xliff:document:1.2": "xliff",
    "http://openoffice.org/2009/office": "officeooo",
}


@dataclass(eq=False, slots=True)
class Element:
    name: str
    attributes: dict[str, str]
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list["Element | str"] = field(default_factory=list)

    @property
    def extent(self) -> range:
        return range(self.start, self.end)

    @property
    def start_tag(self) -> range:
        return range(self.start, self.content_start)

    @property
    def content(self) -> range:
        return range(self.content_start, self.content_end)

    @property
    def end_tag(self) -> range:
        return range(self.content_end, self.end)

    @property
    def elements(self) -> list["Element"]:
        return [child for child in self.children if isinstance(child, Element)]

    @property
    def text(self) -> str:
        return "".join(child for child in self.children if isinstance(child, str))

    def find_child(self, name: str) -> "Element | None":
        return next((child for child in self.elements if child.name == name), None)

    def find_descendants(self, *names: str, skip: str = "") -> Iterator["Element"]:
        """Yield the elements with one of `names` in document order, except those inside an element named `skip`."""
        stack = [self]
        while stack:
            element = stack.pop()
            if element.name in names:
                yield element
            if element.name != skip:
                stack += reversed(element.elements)


def find_xml_encoding(content: bytes) -> str | None:
    match = _DECLARATION.match(content)
    return match[1].decode() if match else None


def decode_xml(content: bytes, name: str, encoding: str = "utf-8") -> SourceText:
    return decode_source(content, name, encoding, find_xml_encoding)


def get_source_prefix(source: SourceText, element: Element) -> str:
    """Return the namespace prefix that the file uses for `element`, with its colon."""
    match = _TAG_NAME.match(source.text, element.start)
    assert match
    return match[1][: match[1].find(":") + 1]


def parse_xml(source: SourceText) -> Element:
    """Return the root element. An entity other than the five predefined ones raises `UserError`."""
    return _TreeBuilder(source).parse()


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    namespace, _, local_name = name.rpartition(" ")
    return f"{_PREFIXES.get(namespace, namespace)}:{local_name}" if namespace else local_name


class _TreeBuilder:
    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.content = source.text.encode()
        self.byte_offset = 0
        self.offset = 0
        self.stack = [Element("", {}, 0, 0)]
        self.parser = expat.ParserCreate("utf-8", " ")

    def parse(self) -> Element:
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._open_element
        self.parser.EndElementHandler = self._close_element
        self.parser.CharacterDataHandler = lambda text: self.stack[-1].children.append(text)
        self.parser.EntityDeclHandler = self._reject_entity
        self.parser.SkippedEntityHandler = self._reject_entity
        try:
            self.parser.Parse(self.content, True)
        except expat.ExpatError as error:
            message = f"invalid XML: {expat.ErrorString(error.code)}."
            raise self.source.make_error(self._get_offset(), message) from None
        return self.stack[0].elements[0]

    def _get_offset(self) -> int:
        """Convert the parser's byte index, which never decreases, to a character offset."""
        byte_offset = max(self.parser.CurrentByteIndex, 0)
        self.offset += len(self.content[self.byte_offset : byte_offset].decode(errors="ignore"))
        self.byte_offset = byte_offset
        return self.offset

    def _find_tag_end(self, start: int) -> int:
        match = _TAG.match(self.source.text, start)
        assert match
        return match.end()

    def _open_element(self, name: str, attributes: dict[str, str]) -> None:
        start = self._get_offset()
        self.source.check_nesting_depth(len(self.stack), start)
        attributes = {_normalize_name(key): value for key, value in attributes.items()}
        element = Element(_normalize_name(name), attributes, start, self._find_tag_end(start))
        self.stack[-1].children.append(element)
        self.stack.append(element)

    def _close_element(self, _name: str) -> None:
        element = self.stack.pop()
        if self.source.text[element.content_start - 2] == "/":
            element.content_end = element.end = element.content_start
        else:
            element.content_end = self._get_offset()
            element.end = self._find_tag_end(element.content_end)

    def _reject_entity(self, name: str, *_: object) -> None:
        message = f"the XML entity {name!r} is not supported. Replace it with its text."
        raise self.source.make_error(self._get_offset(), message)
