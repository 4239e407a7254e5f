"""The grammar of PO files, as msgfmt accepts it: tokens may be separated by any whitespace, or by none."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from taiyaku.formats.base import StoredMatch
from taiyaku.formats.charsets import DecodedFile
from taiyaku.text.spans import Span
from taiyaku.utils.errors import UserError

_STRING = r'"((?:[^"\\\r\n]++|\\\r*\n|\\.)*+)"'
_STRINGS = re.compile(_STRING)
_TOKEN = re.compile(
    rf"""[\s\ufeff]*+(?:
        (?P<comment>\#[^\r\n]*+)
      | (?P<field>(?P<keyword>msgctxt|msgid_plural|msgid|msgstr|domain)
        (?:\s*+\[\s*+(?P<index>[0-9]{{1,9}})\s*+\])?(?P<strings>(?:\s*+{_STRING})++))
      | (?P<other>.|\Z)
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:(?P<octal>[0-7]{1,3})|x(?P<hex>[0-9A-Fa-f]+)|\r*\n|(?P<letter>.))")
_CHARACTERS_BY_ESCAPE = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_ESCAPE_TABLE = {ord(character): f"\\{letter}" for letter, character in _CHARACTERS_BY_ESCAPE.items()} | {
    0x00: "",  # NUL ends a message, and EOT separates its context
    0x04: "",
}
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_FLAG_PREFIXES = ("#,", "#!", "#=")
_MATCH_PREFIX = "# taiyaku: "
_FLAG = re.compile(r"[^\s,]+")
_MESSAGE_LINE = re.compile(r".*\n|.+")


@dataclass(slots=True)
class PoEntry:
    """Spans and offsets index the text of the file."""

    line_number: int  # of msgid
    context: str | None
    originals: list[str]  # msgid and any msgid_plural
    translations: list[str]  # one per msgstr
    flags: tuple[str, ...]
    flags_span: Span | None  # the last `#,` comment, which is the one that msgfmt applies
    previous_spans: tuple[Span, ...]  # the `#|` comments, each up to the next token
    match_spans: tuple[Span, ...]  # the comments that record a translation memory's match
    comments_start: int
    start: int  # of the first `#|` comment or keyword
    translations_span: Span

    @property
    def is_header(self) -> bool:
        return self.context is None and not self.originals[0]

    @property
    def is_fuzzy(self) -> bool:
        return "fuzzy" in self.flags


def parse_entries(file: DecodedFile, name: str) -> Iterator[PoEntry]:
    """Yield the header and the current entries. Obsolete entries (`#~`) are comments."""
    return _Parser(file, name).parse_entries()


def format_translations(translations: Sequence[str], is_plural: bool, newline: str) -> str:
    """Return the msgstr fields, with a line of the file for each line of a translation."""
    lines = []
    for index, translation in enumerate(translations):
        strings = [f'"{line.translate(_ESCAPE_TABLE)}"' for line in _MESSAGE_LINE.findall(translation)]
        if len(strings) != 1:
            strings.insert(0, '""')
        keyword = f"msgstr[{index}]" if is_plural else "msgstr"
        lines += [f"{keyword} {strings[0]}", *strings[1:]]
    return newline.join(lines)


def format_match_comments(match: StoredMatch, newline: str) -> str:
    """Return translator comments, which msgmerge keeps. Texts are escaped, so that each stays on its line."""
    lines = [f"{match.similarity}% match in {match.origin}", f"source: {match.source}", f"target: {match.target}"]
    return "".join(_MATCH_PREFIX + " ".join(line.translate(_ESCAPE_TABLE).splitlines()) + newline for line in lines)


class _Parser:
    def __init__(self, file: DecodedFile, name: str) -> None:
        self._text = file.text
        self._name = name
        self._escape_encoding = "utf-8" if file.encoding.startswith("utf") else file.encoding
        self._newline = "\n" if "\n" in file.text else "\r"
        self._tokens = _TOKEN.finditer(file.text)
        self._token = next(self._tokens)
        self._previous_end = 0
        self._line_number = 1
        self._line_number_offset = 0

    def parse_entries(self) -> Iterator[PoEntry]:
        while True:
            comments = self._parse_comments()
            if self._token["other"] == "":
                return
            if self._parse_field("domain") is None:
                yield self._parse_entry(comments)

    def _parse_comments(self) -> list[tuple[Span, str]]:
        """Return the comments of the next entry, each with its span up to the next token."""
        comments = []
        while comment := self._token["comment"]:
            start = self._get_token_start()
            self._advance_token()
            comments.append(((start, self._get_token_start()), comment))
            if comment.startswith("#~"):
                comments.clear()
        return comments

    def _parse_entry(self, comments: list[tuple[Span, str]]) -> PoEntry:
        start = self._get_token_start()
        context = self._parse_field("msgctxt")
        line_number = self._get_line_number()
        originals = [self._require_field("msgid")]
        plural = self._parse_field("msgid_plural")
        translations_start = self._get_token_start()
        translations = [self._require_field("msgstr", None if plural is None else 0)]
        if plural is not None:
            originals.append(plural)
            while self._token["keyword"] == "msgstr":
                translations.append(self._require_field("msgstr", len(translations)))
        flags: list[str] = []
        flags_span = None
        for (comment_start, _), comment in comments:
            if comment.startswith(_FLAG_PREFIXES):
                flags += _FLAG.findall(comment, 2)
                flags_span = (comment_start, comment_start + len(comment))
        previous_spans = tuple(span for span, comment in comments if comment.startswith("#|"))
        return PoEntry(
            line_number=line_number,
            context=context,
            originals=originals,
            translations=translations,
            flags=tuple(flags),
            flags_span=flags_span,
            previous_spans=previous_spans,
            match_spans=tuple(span for span, comment in comments if comment.startswith(_MATCH_PREFIX)),
            comments_start=comments[0][0][0] if comments else start,
            start=previous_spans[0][0] if previous_spans else start,
            translations_span=(translations_start, self._previous_end),
        )

    def _require_field(self, keyword: str, index: int | None = None) -> str:
        value = self._parse_field(keyword, index)
        if value is None:
            expected = keyword if index is None else f"{keyword}[{index}]"
            self._raise_syntax_error(f"expected {expected} and a quoted string")
        return value

    def _parse_field(self, keyword: str, index: int | None = None) -> str | None:
        """Consume the current token and return its value, if it is that field."""
        token = self._token
        if token["keyword"] != keyword or (token["index"] and int(token["index"])) != index:
            return None
        strings = _STRINGS.findall(token["strings"])
        value = "".join(_ESCAPE.sub(self._decode_escape, string) if "\\" in string else string for string in strings)
        if _ESCAPED_BYTE.search(value):
            try:
                value = value.encode(self._escape_encoding, "surrogateescape").decode(self._escape_encoding)
            except UnicodeError:
                self._raise_syntax_error(f"the numeric escapes are not {self._escape_encoding} text")
        self._advance_token()
        return value

    def _decode_escape(self, match: re.Match[str]) -> str:
        """A numeric escape is a byte. One above 127 becomes a surrogate, until the whole field is decoded."""
        if match["octal"] or match["hex"]:
            byte = (int(match["octal"], 8) if match["octal"] else int(match["hex"], 16)) & 0xFF
            return bytes([byte]).decode("ascii", "surrogateescape")
        if match["letter"] is None:  # a line continuation
            return ""
        return _CHARACTERS_BY_ESCAPE.get(match["letter"], match[0])  # Python's tools leave \d and \. unescaped

    def _advance_token(self) -> None:
        self._previous_end = self._token.end()
        self._token = next(self._tokens)

    def _get_token_start(self) -> int:
        return self._token.start(self._token.lastgroup or 0)

    def _get_line_number(self) -> int:
        offset = self._get_token_start()
        self._line_number += self._text.count(self._newline, self._line_number_offset, offset)
        self._line_number_offset = offset
        return self._line_number

    def _raise_syntax_error(self, reason: str) -> NoReturn:
        raise UserError(
            f"{self._name} is not a valid PO file at line {self._get_line_number()}: {reason}. "
            "Fix it, or export it again."
        )
