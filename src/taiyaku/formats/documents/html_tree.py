"""An HTML tree with source offsets: the standard library's tokenizer, plus the end tags that HTML implies."""

import re
from html.parser import HTMLParser

from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.xml_tree import Element

# The name of an element that holds a comment, a declaration or an unmatched end tag.
COMMENT = "!comment"
UNMATCHED_END_TAG = "!end-tag"


def parse_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


BLOCK_ELEMENTS = parse_names("""
    address article aside blockquote body caption center col colgroup dd details dialog dir div dl dt fieldset
    figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li listing main
    menu nav ol p plaintext pre search section summary table tbody td tfoot th thead tr ul xmp
""")
_VOID_ELEMENTS = parse_names("area base br col embed frame hr img input link meta param source track wbr")
_TABLE_SECTIONS = "thead tbody tfoot caption colgroup"
# For a start tag: the open elements that it closes, and the elements that end the search for them.
_IMPLIED_END_TAGS = {
    name: (parse_names(closed), parse_names(boundaries))
    for names, closed, boundaries in [
        ("li", "li", "ul ol menu table"),
        ("dt dd", "dt dd", "dl table"),
        ("td th", "td th", "table"),
        ("tr", "tr td th caption colgroup", "table"),
        (_TABLE_SECTIONS, f"{_TABLE_SECTIONS} tr td th", "table"),
        ("option", "option", "select datalist"),
        ("optgroup", "option optgroup", "select"),
        ("rt rp", "rt rp", "ruby"),
        ("a", "a", "table"),
        ("body", "head", ""),
    ]
    for name in names.split()
}


def parse_html(source: SourceText, extent: range) -> Element:
    """Parse `extent` of the source. Each text node is an element named "" with one string, so it has offsets too."""
    builder = _TreeBuilder(source, extent)
    builder.feed(source.text[extent.start : extent.stop])
    builder.close()
    builder.finish_token(extent.stop)
    builder.close_elements(1, extent.stop)
    return builder.stack[0]


class _TreeBuilder(HTMLParser):
    def __init__(self, source: SourceText, extent: range) -> None:
        super().__init__()
        self.source = source
        line_breaks = re.compile("\n").finditer(source.text, extent.start, extent.stop)
        self.line_offsets = [extent.start, *(match.end() for match in line_breaks)]
        self.stack = [Element("!root", {}, extent.start, extent.start, extent.stop, extent.stop)]
        # The tokenizer reports only where a token starts, so this element ends where the next token starts.
        self.unfinished: Element | None = None

    def finish_token(self, offset: int) -> None:
        if self.unfinished:
            self.unfinished.end = offset
        self.unfinished = None

    def close_elements(self, depth: int, offset: int) -> None:
        for element in self.stack[depth:]:
            element.content_end = element.end = offset
        del self.stack[depth:]

    def _start_token(self) -> int:
        line_number, column = self.getpos()
        offset = self.line_offsets[line_number - 1] + column
        self.finish_token(offset)
        return offset

    def _append_leaf(self, name: str, text: str = "") -> None:
        offset = self._start_token()
        self.unfinished = Element(name, {}, offset, offset, children=[text])
        self.stack[-1].children.append(self.unfinished)

    def _close_implied(self, closed: frozenset[str], boundaries: frozenset[str], offset: int) -> None:
        for depth in range(len(self.stack) - 1, 0, -1):
            if self.stack[depth].name in closed:
                self.close_elements(depth, offset)
            elif self.stack[depth].name in boundaries:
                return

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start = self._start_token()
        if tag in BLOCK_ELEMENTS:
            self._close_implied(frozenset(["p"]), BLOCK_ELEMENTS, start)
        if tag in _IMPLIED_END_TAGS:
            self._close_implied(*_IMPLIED_END_TAGS[tag], start)
        end = start + len(self.get_starttag_text() or "")
        element = Element(tag, {name: value or "" for name, value in reversed(attrs)}, start, end, end, end)
        self.stack[-1].children.append(element)
        if tag not in _VOID_ELEMENTS:
            self.source.check_nesting_depth(len(self.stack), start)
            self.stack.append(element)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in _VOID_ELEMENTS:
            self.stack.pop()

    def handle_endtag(self, tag: str) -> None:
        for depth in range(len(self.stack) - 1, 0, -1):
            element = self.stack[depth]
            if element.name == tag:
                self.close_elements(depth, self._start_token())
                self.unfinished = element
                return
            if tag not in BLOCK_ELEMENTS and element.name in BLOCK_ELEMENTS:
                break
        self._append_leaf(tag if tag in BLOCK_ELEMENTS else UNMATCHED_END_TAG)

    def handle_data(self, data: str) -> None:
        self._append_leaf("", data)

    def handle_comment(self, data: str) -> None:
        self._append_leaf(COMMENT)

    def handle_decl(self, decl: str) -> None:
        self._append_leaf(COMMENT)

    def handle_pi(self, data: str) -> None:
        self._append_leaf(COMMENT)

    def unknown_decl(self, data: str) -> None:
        self._append_leaf(COMMENT)
