"""The decoded text of a file, with the encoding that writes it back."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import regex

from taiyaku.formats.streams import wrap_decode_errors
from taiyaku.utils.errors import UserError

MAX_NESTING_DEPTH = 200
LINE_BREAK = re.compile(r"\r\n|\r|\n")

# The UTF-32 LE mark starts with the UTF-16 LE mark, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_UNSPACED_CHARACTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fb\u30fc\uff01-\uff60]"
_UNSPACED_LINE_BREAK = regex.compile(rf"({_UNSPACED_CHARACTER})[ \t]*+[\r\n][ \t\r\n]*+(?={_UNSPACED_CHARACTER})")
_WHITESPACE = re.compile(r"[ \t\r\n\f]+")


@dataclass(frozen=True)
class SourceText:
    """`text` excludes the byte order mark. `content` is the input, which is written back if nothing changes."""

    name: str
    text: str
    content: bytes
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    is_encoding_declared: bool = False

    def encode(self, text: str) -> bytes:
        """Encode `text` like the input. If that encoding lacks a character, use character references or UTF-8."""
        if self.is_encoding_declared:
            return text.encode(self.encoding, "xmlcharrefreplace")
        try:
            return self.byte_order_mark + text.encode(self.encoding)
        except UnicodeEncodeError:
            return text.encode()

    @cached_property
    def line_offsets(self) -> list[int]:
        """The offset of each line, followed by the length of the text."""
        return [0, *(match.end() for match in LINE_BREAK.finditer(self.text)), len(self.text)]

    @cached_property
    def newline(self) -> str:
        match = LINE_BREAK.search(self.text)
        return match[0] if match else "\n"

    def format_location(self, offset: int) -> str:
        line_number = bisect_right(self.line_offsets, offset, hi=len(self.line_offsets) - 1)
        return f"line {line_number}"

    def make_error(self, offset: int, message: str) -> UserError:
        return UserError(f"{self.name}, {self.format_location(offset)}: {message}")

    def check_nesting_depth(self, depth: int, offset: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            raise self.make_error(offset, f"nesting exceeds the limit of {MAX_NESTING_DEPTH} levels.")


def decode_source(
    content: bytes, name: str, encoding: str, find_declared_encoding: Callable[[bytes], str | None] | None = None
) -> SourceText:
    """Decode by the byte order mark, else by the file's own declaration, else as `encoding`."""
    mark = next((mark for mark in _BYTE_ORDER_MARKS if content.startswith(mark)), b"")
    if find_declared_encoding and not mark and (declared := find_declared_encoding(content)):
        return SourceText(name, _decode_declared(content, name, declared), content, declared, is_encoding_declared=True)
    encoding = _BYTE_ORDER_MARKS.get(mark, encoding)
    with wrap_decode_errors(name, encoding):
        text = content[len(mark) :].decode(encoding)
    source = SourceText(name, text, content, encoding, mark)
    if "\0" in text:  # UTF-16 without a byte order mark can be valid UTF-8.
        message = f"found a NUL character. Remove it or, if the file is not {encoding} text, give its --encoding."
        raise source.make_error(text.index("\0"), message)
    return source


def _decode_declared(content: bytes, name: str, encoding: str) -> str:
    try:
        text = content.decode(encoding)
    except (LookupError, UnicodeError):
        raise UserError(f"{name} declares the encoding {encoding}, but cannot be decoded with it.") from None
    utf8_text = content.decode(errors="replace")
    if not content.isascii() and text != utf8_text and "\ufffd" not in utf8_text:
        raise UserError(f"{name} declares the encoding {encoding}, but is saved as UTF-8. Correct the declaration.")
    return text


def collapse_whitespace(text: str) -> str:
    """Replace each whitespace run with one space, and remove a line break within Chinese or Japanese text."""
    return _WHITESPACE.sub(" ", _UNSPACED_LINE_BREAK.sub(r"\1", text))
