"""Java .properties files, by the grammar of `java.util.Properties.load`."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.escapes import decode_escapes, encode_escapes
from taiyaku.formats.documents.source import SourceText, decode_source
from taiyaku.formats.documents.splicing import SplicedDocument, Unit, make_string_units
from taiyaku.formats.streams import read_bytes

_CONTINUATION = r"\\(?:\r\n|\r|\n|\Z)[ \t\f]*+"
_GAP = rf"(?:[ \t\f]|{_CONTINUATION})*+"
_LOGICAL_LINE = re.compile(
    rf"{_GAP}(?:[#!][^\r\n]*+|(?P<key>(?:{_CONTINUATION}|\\.|[^\\=: \t\f\r\n])*+)"
    rf"{_GAP}[=:]?{_GAP}(?P<value>(?:{_CONTINUATION}|\\.|[^\\\r\n])*+))[\r\n]*+"
)
_CONTINUATION_OR_BACKSLASH = re.compile(rf"(\\\\)|{_CONTINUATION}")
_ESCAPE = re.compile(r"\\(?:u(?P<hex>[0-9A-Fa-f]{4})|(?P<letter>.))")
_CHARACTERS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "\\": "\\", " ": " ", "=": "=", ":": ":"}
_SPECIAL_CHARACTER = re.compile(r"^[ =:]|[\\\x00-\x1f]")
_SPECIAL_OR_NON_ASCII_CHARACTER = re.compile(r"^[ =:]|\\|[^ -~]")
_MESSAGE_ARGUMENT = re.compile(r"\{\d+[,}]")


def read_properties(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding)
    return SplicedDocument(source, _find_units(source))


def _find_units(source: SourceText) -> Iterator[Unit]:
    # Escapes are read correctly by every Java version, so they are omitted only if the file already has Unicode text.
    is_unicode = not source.text.isascii() and codecs.lookup(source.encoding).name.startswith("utf")
    pattern = _SPECIAL_CHARACTER if is_unicode else _SPECIAL_OR_NON_ASCII_CHARACTER
    for line in _LOGICAL_LINE.finditer(source.text):
        if not line["value"]:
            continue
        value = _decode(line["value"])
        # MessageFormat reads a single apostrophe as a quote, which would disable the arguments after it.
        doubles_apostrophes = bool(_MESSAGE_ARGUMENT.search(value)) and "'" not in value.replace("''", "")
        text = value.replace("''", "'") if doubles_apostrophes else value
        encode = partial(_encode, pattern=pattern, doubles_apostrophes=doubles_apostrophes)
        yield from make_string_units(range(*line.span("value")), text, _decode(line["key"]), encode)


def _decode(text: str) -> str:
    return decode_escapes(_CONTINUATION_OR_BACKSLASH.sub(r"\1", text), _ESCAPE, _CHARACTERS)


def _encode(text: str, pattern: re.Pattern[str], doubles_apostrophes: bool) -> str:
    return encode_escapes(text.replace("'", "''") if doubles_apostrophes else text, pattern, _CHARACTERS)
