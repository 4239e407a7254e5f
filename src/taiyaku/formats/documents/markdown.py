"""Markdown: CommonMark, with GitHub's tables, task lists, alerts and footnotes."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from markdown_it.token import Token

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.html import find_html_units
from taiyaku.formats.documents.html_tree import parse_html
from taiyaku.formats.documents.inline import Node, make_inline_units
from taiyaku.formats.documents.markdown_inline import MAX_MARKDOWN_DEPTH, get_parser, read_inline_tokens, write_inline
from taiyaku.formats.documents.source import LINE_BREAK, SourceText, decode_source
from taiyaku.formats.documents.splicing import Markup, SplicedDocument, Unit
from taiyaku.formats.streams import read_bytes

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?![ \t]*\n)(?:.*\n)*?(?:\1|\.\.\.)[ \t]*$", re.MULTILINE)
# A task list's checkbox, an alert's type, or the opening line of an admonition.
_BLOCK_PREFIX = re.compile(r"\[[ xX]\]\s+|\[![A-Za-z]+\](?![(\[])[-+]?\s*|(?::{3,}|!!!|\?\?\?).*\s*")
_BLOCK_SUFFIX = re.compile(r"\n[ \t]*:{3,}\Z")


def read_markdown(path: Path, options: ReaderOptions) -> Document:
    source = decode_source(read_bytes(path), str(path), options.encoding)
    return SplicedDocument(source, _MarkdownReader(source).find_units())


class _MarkdownReader:
    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.environment: dict[str, Any] = {"references": {}}
        self.cell_offset = 0

    def find_units(self) -> Iterator[Unit]:
        text = LINE_BREAK.sub("\n", self.source.text)
        if front_matter := _FRONT_MATTER.match(text):
            text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
        tokens = get_parser().parse(text, self.environment)
        for parent, token in pairwise([Token("root", "", 0), *tokens]):
            if not token.map:
                continue
            start, end = (self.source.line_offsets[line] for line in token.map)
            inline_depth = max(accumulate(child.nesting for child in token.children or []), default=0)
            if max(token.level, inline_depth) > MAX_MARKDOWN_DEPTH:
                raise self.source.make_error(start, f"nesting exceeds the limit of {MAX_MARKDOWN_DEPTH} levels.")
            if token.type == "html_block" and token.level == 0:
                # The block's final line break is Markdown syntax, not HTML whitespace.
                end = start + len(self.source.text[start:end].rstrip())
                yield from find_html_units(self.source, parse_html(self.source, range(start, end)))
            elif token.type == "inline" and token.content:
                yield from self._read_block(token, parent, range(start, end))

    def _read_block(self, token: Token, parent: Token, lines: range) -> list[Unit]:
        is_paragraph = parent.type == "paragraph_open"
        is_cell = parent.type in ("th_open", "td_open")
        is_setext_heading = parent.markup in ("=", "-")
        content = token.content
        children = token.children
        assert token.map
        line_index = token.map[0]
        if is_paragraph:
            prefix = _BLOCK_PREFIX.match(content)
            line_index += prefix[0].count("\n") if prefix else 0
            content = _BLOCK_SUFFIX.sub("", content[prefix.end() if prefix else 0 :])
            if not content:
                return []
            if content != token.content:
                children = get_parser().parseInline(content, self.environment)[0].children
        extent = self._locate_cell(content, lines) if is_cell else self._locate_lines(content, line_index)
        # After a hard line break, repeat the quote markers and the indent of the block's first line.
        line_start = extent.start if is_cell else self.source.line_offsets[line_index]
        indent = re.sub(r"[^>\s]", " ", self.source.text[line_start : extent.start])

        def write_nodes(nodes: list[Node]) -> Markup:
            starts_line = is_paragraph or is_setext_heading
            markdown = write_inline(nodes, self.environment["references"], starts_line)
            if is_cell:
                markdown = re.sub(r"(?<!\\)((?:\\\\)*)\\?\|", r"\1\\|", markdown)
            elif not is_paragraph:
                markdown = _escape_heading(markdown)
            elif _BLOCK_PREFIX.match(markdown):
                markdown = f"\\{markdown}"
            return [markdown.replace("\n", self.source.newline + indent)]

        nodes = read_inline_tokens(children or [])
        return make_inline_units(extent, nodes, self.source.format_location(extent.start), write_nodes)

    def _locate_cell(self, content: str, row: range) -> range:
        cell = content.replace("|", "\\|")
        start = self.source.text.index(cell, max(row.start, self.cell_offset), row.stop)
        self.cell_offset = start + len(cell)
        return range(start, self.cell_offset)

    def _locate_lines(self, content: str, first_line_index: int) -> range:
        """markdown-it gives only line numbers. Each line of `content` is a source line without its markers."""
        lines = [line.strip(" \t") for line in content.split("\n")]
        offsets = self.source.line_offsets
        last_line_index = first_line_index + len(lines) - 1
        start = self.source.text.rindex(lines[0], offsets[first_line_index], offsets[first_line_index + 1])
        last_start = self.source.text.rindex(lines[-1], offsets[last_line_index], offsets[last_line_index + 1])
        return range(start, last_start + len(lines[-1]))


def _escape_heading(markdown: str) -> str:
    """Escape a trailing "#", which would close the heading."""
    return re.sub(r"(?<!\S)#(?=#*+\Z)", r"\\#", markdown)
