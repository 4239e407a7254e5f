"""JSON message files, also with comments."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.escapes import join_surrogates
from taiyaku.formats.documents.source import SourceText, decode_source
from taiyaku.formats.documents.splicing import SplicedDocument, Unit, make_string_units
from taiyaku.formats.streams import read_bytes

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(?P<comment>//[^\r\n]*+|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TOKEN = re.compile(rf"(?P<string>{_STRING})(?P<colon>\s*+:)?|[\[\]{{}}]", re.DOTALL)
_MAX_LOCATION_LENGTH = 200


def read_json(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding)
    # Comments become spaces, which keeps every offset.
    text = _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]) if match["comment"] else match[0], source.text)
    _validate_json(source, text)
    return SplicedDocument(source, _find_units(source, text))


def _validate_json(source: SourceText, text: str) -> None:
    depth = 0
    for match in _TOKEN.finditer(text):
        if not match["string"]:
            depth += 1 if match[0] in "[{" else -1
            source.check_nesting_depth(depth, match.start())
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise source.make_error(error.pos, f"invalid JSON: {error.msg.removesuffix(' at')}.") from None


def _find_units(source: SourceText, text: str) -> Iterator[Unit]:
    is_ascii_only = text.isascii() and "\\u" in text

    def encode_string(value: str) -> str:
        return json.dumps(value, ensure_ascii=is_ascii_only)

    keys = [""]
    for match in _TOKEN.finditer(text):
        if match[0] in ("[", "{"):
            keys.append("")
        elif match[0] in ("]", "}"):
            keys.pop()
        elif match["colon"]:
            keys[-1] = join_surrogates(json.loads(match["string"]))[:_MAX_LOCATION_LENGTH]
        elif not any(key.startswith("@") or key == "$schema" for key in keys):  # ARB and schema metadata
            location = ".".join(filter(None, keys))[-_MAX_LOCATION_LENGTH:] or source.format_location(match.start())
            value = join_surrogates(json.loads(match[0]))
            yield from make_string_units(range(*match.span()), value, location, encode_string)
