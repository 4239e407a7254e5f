"""SubRip and WebVTT subtitles, which differ in their header, tags and escapes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape, unescape
from itertools import pairwise
from pathlib import Path

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.inline import Atom, Node, Role, Span, get_plain_text, make_inline_units, serialize_nodes
from taiyaku.formats.documents.line_wrapping import find_line_starts
from taiyaku.formats.documents.source import SourceText, collapse_whitespace, decode_source
from taiyaku.formats.documents.splicing import Markup, SplicedDocument, Unit
from taiyaku.formats.streams import read_bytes

_TIMESTAMP = r"\d++(?::\d++){1,3}(?:[,.]\d++)?"
_TIMING_LINE = re.compile(rf"\s*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}")
_DAMAGED_TIMING_LINE = re.compile(rf"\s*{_TIMESTAMP}\s*[-–—]*[>→]")
_SPEAKER_START = re.compile(r"\s*(?:<[ibu]>)*(?:[-–—－]|<v[ .])")
_DIALOGUE_DASH = re.compile(r"\s*(?:[-–—－]+\s*)?")
_SRT_TAG = re.compile(r"<(?P<slash>/?)(?P<name>[ibus]|font)(?:\s[^<>]*+)?>|\{\\[^{}]*+\}", re.IGNORECASE)
_SRT_TAG_START = re.compile(r"<(?=/?(?:[ibus]|font)(?:[\s>]|$))|\{(?=\\)", re.IGNORECASE)
_WEBVTT_TAG = re.compile(r"<(?P<slash>/?)(?P<name>[A-Za-z]*+)[^<>]*+>")
# Many editors close a style at the end of each line and open it again on the next.
_REOPENED_TAG = re.compile(r"</([ibu])>(\s*+)<\1>")
_WEBVTT_RUBY = re.compile(r"<rt>[^<]*+(?:</rt>)?|</?ruby>")


@dataclass(frozen=True)
class _Dialect:
    tag_pattern: re.Pattern[str]
    decode_text: Callable[[str], str]
    encode_text: Callable[[str], str]


def _encode_srt_text(text: str) -> str:
    """SubRip has no escapes, so an invisible word joiner keeps text from being read as a tag or a timing arrow."""
    return _SRT_TAG_START.sub("\\g<0>\u2060", text).replace("-->", "--\u2060>")


_SRT = _Dialect(_SRT_TAG, str, _encode_srt_text)
_WEBVTT = _Dialect(_WEBVTT_TAG, unescape, lambda text: escape(text, quote=False))


def read_srt(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding)
    return SplicedDocument(source, _find_units(source, _SRT, options.target))


def read_webvtt(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding)
    if not source.text.lstrip().startswith("WEBVTT"):
        raise source.make_error(0, "a WebVTT file must start with WEBVTT.")
    return SplicedDocument(source, _find_units(source, _WEBVTT, options.target))


def _find_units(source: SourceText, dialect: _Dialect, target: str) -> Iterator[Unit]:
    def write_nodes(nodes: list[Node]) -> Markup:
        return _wrap_nodes(nodes, dialect, target, source.newline)

    for extent in _find_utterances(source, dialect):
        dash = _DIALOGUE_DASH.match(source.text, extent.start, extent.stop)
        assert dash
        extent = range(dash.end(), extent.stop)
        nodes = _read_nodes(source, extent, dialect)
        yield from make_inline_units(extent, nodes, source.format_location(extent.start), write_nodes)


def _find_utterances(source: SourceText, dialect: _Dialect) -> list[range]:
    """Return the text of each cue, split where a dash or a voice tag starts another speaker's line."""
    lines = [source.text[start:end].rstrip() for start, end in pairwise(source.line_offsets)]
    utterances: list[range] = []
    is_in_cue = False
    is_continuation = False
    for start, line, next_line in zip(source.line_offsets, lines, [*lines[1:], ""], strict=False):
        if _TIMING_LINE.match(line):
            is_in_cue = True
            is_continuation = False
        elif _DAMAGED_TIMING_LINE.match(line):
            raise source.make_error(start, f"expected a timing line of the form START --> END, got {line!r}.")
        elif not line:
            # SubRip players show text after a blank line as part of the cue. In WebVTT it is an id or a comment.
            # A line of spaces does not end a WebVTT cue, and generated captions start with one.
            is_padding = source.text.startswith(" ", start) and not is_continuation
            is_in_cue = is_in_cue and (dialect is _SRT or is_padding)
            is_continuation = False
        elif line.strip("\ufeff ").isdecimal() and _TIMING_LINE.match(next_line):
            is_in_cue = False
        elif is_in_cue:
            if is_continuation and not _SPEAKER_START.match(line):
                utterances[-1] = range(utterances[-1].start, start + len(line))
            else:
                utterances.append(range(start, start + len(line)))
            is_continuation = True
    if dialect is _SRT and any(lines) and not any(map(_TIMING_LINE.match, lines)):
        raise source.make_error(0, "found no timing line such as 00:00:01,000 --> 00:00:02,000.")
    return utterances


def _read_nodes(source: SourceText, extent: range, dialect: _Dialect) -> list[Node]:
    text = collapse_whitespace(_REOPENED_TAG.sub(r"\2", source.text[extent.start : extent.stop]))
    if dialect is _WEBVTT:
        # The phonetic guide belongs to the source text, so a translation replaces it too.
        text = _WEBVTT_RUBY.sub("", text)
    nodes: list[Node] = []
    open_tags: list[tuple[str, int]] = []
    position = 0
    for match in dialect.tag_pattern.finditer(text):
        nodes.append(dialect.decode_text(text[position : match.start()]))
        position = match.end()
        name = (match["name"] or "").lower()
        if match["slash"] and open_tags and open_tags[-1][0] == name:
            index = open_tags.pop()[1]
            opening = nodes[index]
            assert isinstance(opening, Atom)
            nodes[index:] = [Span(opening.markup, [match[0]], nodes[index + 1 :], style=tuple(opening.markup))]
            continue
        if name and not match["slash"]:
            open_tags.append((name, len(nodes)))
            source.check_nesting_depth(len(open_tags), extent.start)
        nodes.append(Atom([match[0]], Role.MARKER))
    return [*nodes, dialect.decode_text(text[position:])]


def _wrap_nodes(nodes: list[Node], dialect: _Dialect, target: str, newline: str) -> Markup:
    plain_text = get_plain_text(nodes).replace("\n", " ")
    characters = list(plain_text)
    # A blank line would end the cue, so a line breaks only directly after visible text or a single space.
    for offset in find_line_starts(plain_text, target):
        if plain_text[max(offset - 2, 0) : offset].strip():
            characters[offset - 1] = characters[offset - 1].strip(" ") + newline
    remaining = iter(characters)
    return serialize_nodes(nodes, lambda text: [dialect.encode_text("".join(next(remaining) for _ in text))])
