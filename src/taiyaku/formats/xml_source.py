"""Positions of elements in the source text of an XML file, for edits that leave all other text unchanged."""

import html
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from taiyaku.formats.bilingual_xml import Element, detect_xml_encoding, iterate_elements, split_blocks
from taiyaku.formats.charsets import DecodedFile, Replacement
from taiyaku.formats.documents.source import SourceText
from taiyaku.text.spans import Span, replace_spans

# In well-formed XML: comments, CDATA, processing instructions, declarations, and then tags.
_MARKUP = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|<![^<>]*|(?P<tag><(?:[^>"']++|"[^"]*"|'[^']*')++>)""", re.DOTALL
)
_ATTRIBUTE = re.compile(r"""(?<=\s)(?P<name>[^\s=]++)\s*=\s*(?P<value>"[^"]*"|'[^']*')""")
_TAG_NAME = re.compile(r"<([^\s/>]+)")
_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_INDENTATION_CHARACTERS = 200


class _ElementOffsets(NamedTuple):
    """For `<x/>`, `content_start`, `content_end` and `end` are equal."""

    start: int
    content_start: int
    content_end: int
    end: int


class XmlSource:
    """A whole XML file. `elements` are those with one of the local `names`."""

    def __init__(self, path: Path, content: bytes, *names: str) -> None:
        self.elements = list(iterate_elements(path, split_blocks(content), *names))
        encoding = detect_xml_encoding(content, path)
        self._text = content.decode(encoding)
        self._file = DecodedFile(content, self._text, encoding)
        self._declared_encoding = detect_xml_encoding(content, path, superset=False)
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._source_text = SourceText(str(path), self._text, content)
        self._offsets: dict[Element, _ElementOffsets] = {}
        if self.elements:
            self._locate_elements(self.elements[0].getroottree())

    def apply_replacements(self, replacements: Iterable[Replacement]) -> bytes:
        replacements = list(replacements)
        return self._file.apply_replacements(replacements) if replacements else self._file.content

    def escape_text(self, text: str) -> str:
        """A character outside the declared encoding becomes a character reference, which any parser reads."""
        markup = html.escape(_INVALID_XML_CHARACTER.sub("", text), quote=False)
        markup = markup.replace("\r", "&#13;").replace("\n", self._newline)
        if self._declared_encoding.startswith("utf"):
            return markup
        return "".join(character if self._can_encode(character) else f"&#{ord(character)};" for character in markup)

    def format_location(self, element: Element) -> str:
        """Return `line N`. lxml's own line numbers are inexact above 65,535."""
        return self._source_text.format_location(self._offsets[element].start)

    def get_span(self, element: Element) -> Span:
        offsets = self._offsets[element]
        return offsets.start, offsets.end

    def get_markup(self, element: Element) -> str:
        start, end = self.get_span(element)
        return self._text[start:end]

    def get_start_tag(self, element: Element) -> str:
        offsets = self._offsets[element]
        return self._text[offsets.start : offsets.content_start]

    def get_end_tag(self, element: Element) -> str:
        offsets = self._offsets[element]
        return self._text[offsets.content_end : offsets.end]

    def get_content(self, element: Element, replacements: Iterable[Replacement]) -> str:
        """Return the markup between the tags of `element`, with `replacements` inside it applied."""
        _, offset, content_end, _ = self._offsets[element]
        shifted = [((start - offset, end - offset), new_text) for (start, end), new_text in replacements]
        return replace_spans(self._text[offset:content_end], shifted)

    def get_namespace_declarations(self, element: Element) -> dict[str, str]:
        """Return the `xmlns` attributes of `element`, which markup that is copied out of it may need."""
        attributes = _ATTRIBUTE.findall(self.get_start_tag(element))
        return {name: html.unescape(value[1:-1]) for name, value in attributes if name.startswith("xmlns")}

    def get_indentation(self, element: Element) -> str:
        """Return the whitespace before `element`, including any line break."""
        start = self._offsets[element].start
        preceding_text = self._text[max(start - _MAX_INDENTATION_CHARACTERS, 0) : start]
        return preceding_text[len(preceding_text.rstrip(" \t\r\n")) :]

    def replace_attributes(self, element: Element, attributes: Mapping[str, str]) -> Replacement:
        offsets = self._offsets[element]
        return (offsets.start, offsets.content_start), set_attributes(self.get_start_tag(element), attributes)

    def replace_content(self, element: Element, content: str, attributes: Mapping[str, str] = {}) -> Replacement:
        start_tag = set_attributes(self.get_start_tag(element), attributes)
        if start_tag.endswith("/>"):
            start_tag = start_tag.removesuffix("/>").rstrip() + ">"
        name = _TAG_NAME.findall(start_tag)[0]
        return self.get_span(element), f"{start_tag}{content}</{name}>"

    def insert_after(self, element: Element, markup: str) -> Replacement:
        """Insert `markup` as the next sibling of `element`, with the same indentation."""
        end = self._offsets[element].end
        return (end, end), self.get_indentation(element) + markup

    def _can_encode(self, character: str) -> bool:
        return character.encode(self._declared_encoding, "replace").decode(self._file.encoding, "replace") == character

    def _locate_elements(self, tree: Element) -> None:
        """lxml gives no offsets, but the nth start tag is the nth element of the tree."""
        elements = tree.iter("{*}*")
        open_elements: list[tuple[Element, re.Match[str]]] = []
        for match in _MARKUP.finditer(self._text):
            tag = match["tag"]
            if tag is None:
                continue
            if tag.startswith("</"):
                element, start_tag = open_elements.pop()
                self._offsets[element] = _ElementOffsets(start_tag.start(), start_tag.end(), match.start(), match.end())
            elif tag.endswith("/>"):
                self._offsets[next(elements)] = _ElementOffsets(match.start(), match.end(), match.end(), match.end())
            else:
                open_elements.append((next(elements), match))


def format_element(sibling: Element, name: str, content: str, attributes: Mapping[str, str] = {}) -> str:
    """Return the markup of a new element with the namespace prefix of `sibling`."""
    name = f"{sibling.prefix}:{name}" if sibling.prefix else name
    return f"{set_attributes(f'<{name}>', attributes)}{content}</{name}>"


def set_attributes(start_tag: str, attributes: Mapping[str, str]) -> str:
    """Return `start_tag` with each attribute replaced or appended. The names have the file's own prefixes."""
    for name, value in attributes.items():
        quoted_value = f'"{html.escape(value)}"'
        match = next((match for match in _ATTRIBUTE.finditer(start_tag) if match["name"] == name), None)
        if match:
            start_tag = replace_spans(start_tag, [(match.span("value"), quoted_value)])
        else:
            end = len(start_tag.removesuffix(">").removesuffix("/").rstrip())
            start_tag = f"{start_tag[:end]} {name}={quoted_value}{start_tag[end:]}"
    return start_tag
