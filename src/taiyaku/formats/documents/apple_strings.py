"""Apple .strings files: `"key" = "value";` entries with C comments."""

import re
from collections.abc import Iterator
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.escapes import decode_escapes, encode_escapes
from taiyaku.formats.documents.source import SourceText, decode_source
from taiyaku.formats.documents.splicing import SplicedDocument, Unit, make_string_units
from taiyaku.formats.streams import read_bytes

_GAP = r"(?:\s++|//[^\r\n]*+|/\*.*?\*/)*+"
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[\w$/:.-]++"""
_ENTRY = re.compile(rf"(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;{_GAP}", re.DOTALL)
_LEADING_GAP = re.compile(_GAP, re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[Uu](?P<hex>[0-9A-Fa-f]{1,4})|(?P<octal>[0-7]{1,3})|(?P<letter>.))", re.DOTALL)
_SPECIAL_CHARACTER = re.compile(r'["\\\x00-\x1f]')
_CHARACTERS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", '"': '"', "\\": "\\"}


def read_apple_strings(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding)
    return SplicedDocument(source, _find_units(source))


def _find_units(source: SourceText) -> Iterator[Unit]:
    gap = _LEADING_GAP.match(source.text)
    position = gap.end() if gap else 0
    while position < len(source.text):
        entry = _ENTRY.match(source.text, position)
        if not entry:
            raise source.make_error(position, 'expected an entry of the form "key" = "value";')
        position = entry.end()
        if entry["value"]:
            extent = range(*entry.span("value"))
            yield from make_string_units(extent, _decode(entry["value"]), _decode(entry["key"]), _encode)


def _decode(token: str) -> str:
    return decode_escapes(token[1:-1], _ESCAPE, _CHARACTERS) if token[0] in "\"'" else token


def _encode(text: str) -> str:
    return '"' + encode_escapes(text, _SPECIAL_CHARACTER, _CHARACTERS, unicode_letter="U") + '"'
