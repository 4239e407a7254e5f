"""The page headers and footers of a worksheet: text with formatting codes such as `&C`, `&P` and `&"Arial,Bold"`."""

import re
from collections.abc import Iterator
from functools import partial
from html import escape, unescape

from taiyaku.formats.documents.inline import Atom, Node, Role, make_inline_units, serialize_nodes
from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Markup, Unit

# Excel's limit for the three sections of a header together.
MAX_HEADER_LENGTH = 255

_HEADER = re.compile(r"<(?:\w+:)?((?:odd|even|first)(?:Header|Footer))(?:\s[^<>]*+)?>([^<]{1,4096})(?=</)")
_SECTION = re.compile(r"(?:&amp;[LCR])?((?:&amp;&amp;|(?!&amp;[LCR]).)*+)", re.DOTALL)
_CODE = re.compile(r'(&"[^"]*"|&K[0-9A-Fa-f+-]{6}|&\d+|&P[+-]\d+|&.)')
_VALUE_CODES = "PNDTAFZG"


def find_header_units(source: SourceText, part_name: str) -> Iterator[Unit]:
    for header in _HEADER.finditer(source.text):
        sections = [section for section in _SECTION.finditer(source.text, *header.span(2)) if section[1]]
        spare_length = MAX_HEADER_LENGTH - len(unescape(header[2]))
        for section in sections:
            text = unescape(section[1])
            write = partial(_write_section, source_text=text, max_length=len(text) + spare_length // len(sections))
            nodes = [_read_token(token) for token in _CODE.split(text)]
            yield from make_inline_units(range(*section.span(1)), nodes, f"{part_name}, {header[1]}", write)


def _read_token(token: str) -> Node:
    if token == "&&" or not _CODE.fullmatch(token):
        return token.replace("&&", "&")
    return Atom([token], Role.WORD if token[1] in _VALUE_CODES else Role.MARKER)


def _write_section(nodes: list[Node], source_text: str, max_length: int) -> Markup:
    text = ""
    for fragment in map(str, serialize_nodes(nodes, lambda text: [text.replace("&", "&&")])):
        # A digit directly after a font size code would become part of the size.
        text += f" {fragment}" if fragment[0].isdigit() and re.search(r"&\d+$", text) else fragment
    return [escape(text if len(text) <= max_length else source_text, quote=False)]
