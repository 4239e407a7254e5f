"""The inline content of a Markdown block: from markdown-it's tokens to a tree, and back to Markdown."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from taiyaku.formats.documents.html import VERBATIM_ELEMENTS
from taiyaku.formats.documents.inline import Atom, Node, Role, Span, merge_nodes, serialize_nodes, split_edges
from taiyaku.formats.documents.source import collapse_whitespace

type InlineRule = Callable[[StateInline, bool], bool]

MAX_MARKDOWN_DEPTH = 64

# Extension syntax that is copied: footnote references, wiki links, template tags, attribute lists and inline math.
_EXTENSION = re.compile(
    r"\[\^[^\]\s]{1,99}\]|\[\[[^\[\]\n]{1,200}\]\](?![(\[])|\{\{[^{}]{1,300}\}\}|\{%[^{}]{1,300}%\}"
    r"|(?P<attributes>\{ ?[#.:][^{}\n]{1,200}\})|(?<![\w$])(\$\$?)(?![\s\d])[^$\n]{1,300}(?<!\s)\2(?!\w)"
)
_HTML_START_TAG = re.compile(r"<([a-zA-Z][\w-]*)")
_NO_TRANSLATE = re.compile(r"""\stranslate=["']?no\b|\bnotranslate\b""")
_EMPHASIS_ELEMENTS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "del"}
_TAG_START = re.compile(r"<(?=[A-Za-z/!?])")
_SYNTAX_CHARACTER = re.compile(r"[\\`*_\[\]<>&~${#|]|!$|^[-+=:]|(?<=\d)[.)](?!\S)", re.MULTILINE)


@cache
def get_parser() -> MarkdownIt:
    # markdown-it drops content past maxNesting, so that limit is above the one that the reader enforces.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_MARKDOWN_DEPTH + 4}).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False, move_to_end=False).use(dollarmath_plugin, allow_blank_lines=False)
    parser.disable(["footnote_ref", "math_inline"])
    parser.inline.ruler.before("link", "extension", _parse_extension)
    for name, rule in [("backticks", rules_inline.backtick), ("autolink", rules_inline.autolink)]:
        parser.inline.ruler.at(name, _record_source(rule))
    parser.inline.ruler.at("link", _record_source(rules_inline.link, label_offset=0))
    parser.inline.ruler.at("image", _record_source(rules_inline.image, label_offset=1))
    return parser


def _parse_extension(state: StateInline, silent: bool) -> bool:
    match = _EXTENSION.match(state.src, state.pos, state.posMax)
    # In silent mode a match at "[" would count as a nested link, and invalidate the link around it.
    if not match or (silent and match[0].startswith("[")):
        return False
    if not silent:
        state.push("attributes" if match["attributes"] else "extension", "", 0).meta["source"] = match[0]
    state.pos = match.end()
    return True


def _record_source(rule: InlineRule, label_offset: int | None = None) -> InlineRule:
    """Wrap `rule` to store its source text in its last token, and for a link or image the text after the label."""

    def apply_rule(state: StateInline, silent: bool) -> bool:
        start = state.pos
        token_count = len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > token_count:
            meta = state.tokens[-1].meta
            meta["source"] = state.src[start : state.pos]
            if label_offset is not None:
                label_end = state.md.helpers.parseLinkLabel(state, start + label_offset)
                closing = state.src[label_end : state.pos]
                # The text of a shortcut reference is also its label, so a translation needs the full form.
                label = state.src[start + label_offset : label_end + 1]
                meta["closing"] = f"]{label}" if closing in ("]", "][]") else closing
        return True

    return apply_rule


def read_inline_tokens(tokens: Sequence[Token]) -> list[Node]:
    if len(tokens) == 1 and tokens[0].type == "image":
        return [Span(["!["], [tokens[0].meta["closing"]], _read_nodes(tokens[0].children or []))]
    return _read_nodes(tokens)


def _read_nodes(tokens: Sequence[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    for is_text, group in groupby(_group_verbatim_html(tokens), _is_text):
        if is_text:
            text = "".join("\n" if token.type == "softbreak" else token.content for token in group)
            stack[-1].append(collapse_whitespace(text))
            continue
        for token in group:
            if token.nesting > 0:
                stack.append([])
            elif token.nesting < 0:
                children = stack.pop()
                stack[-1].append(_make_container(token, children))
            else:
                stack[-1].append(_make_leaf(token))
    return merge_nodes(stack[0])


def _is_text(token: Token) -> bool:
    return token.type in ("text", "text_special", "softbreak")


def _group_verbatim_html(tokens: Sequence[Token]) -> Iterator[Token]:
    """Replace each inline HTML element that is not translated, such as `<kbd>Ctrl</kbd>`, with a single token."""
    pending: list[Token] = []
    end_tag = ""
    for token in tokens:
        match = _HTML_START_TAG.match(token.content) if token.type == "html_inline" else None
        if not pending and match and (match[1].lower() in VERBATIM_ELEMENTS or _NO_TRANSLATE.search(token.content)):
            end_tag = f"</{match[1].lower()}>"
        elif not pending:
            yield token
            continue
        pending.append(token)
        if token.type == "html_inline" and token.content.lower() == end_tag and token.level == pending[0].level:
            if _is_balanced(pending):
                inner = _serialize(_read_nodes(pending[1:-1]), _escape_all)
                yield Token("extension", "", 0, meta={"source": pending[0].content + inner + token.content})
            else:
                yield from pending
            pending = []
    yield from pending


def _is_balanced(tokens: Sequence[Token]) -> bool:
    return all(token.level >= tokens[0].level for token in tokens)


def _make_container(closing_token: Token, children: list[Node]) -> Node:
    if closing_token.markup == "autolink":
        return Atom([closing_token.meta["source"]])
    if closing_token.type == "link_close":
        return Span(["["], [closing_token.meta["closing"].replace("\n", " ")], children)
    return Span([closing_token.markup], [closing_token.markup], children)


def _make_leaf(token: Token) -> Node:
    if token.type == "hardbreak":
        return "\n"
    source = token.meta.get("source", token.content).replace("\n", " ")
    if token.type == "html_inline" and source.startswith("<!--"):
        return Atom([source], Role.HIDDEN)
    return Atom([source], Role.MARKER if token.type in ("html_inline", "attributes") else Role.WORD)


def write_inline(nodes: list[Node], references: dict[str, Any], starts_line: bool) -> str:
    """Return the plainest Markdown that parses back to `nodes`.

    CommonMark has no delimiters for some emphasis, such as `**「猫」**は`. That is written with HTML tags.
    """
    nodes = _normalize_emphasis(nodes)
    expected = _get_signature(nodes)
    parse = get_parser().parse if starts_line else get_parser().parseInline
    for escape_text in (_escape_tags, _escape_all):
        markdown = _serialize(nodes, escape_text)
        tokens = parse(markdown, {"references": ChainMap({}, references)})
        is_one_block = [token.type for token in tokens] in (["inline"], ["paragraph_open", "inline", "paragraph_close"])
        if is_one_block and _get_signature(read_inline_tokens(tokens[len(tokens) // 2].children or [])) == expected:
            return markdown
    return _serialize(_convert_emphasis_to_html(nodes), _escape_all)


def _escape_tags(text: str) -> str:
    return _TAG_START.sub("&lt;", text)


def _escape_all(text: str) -> str:
    return _SYNTAX_CHARACTER.sub(r"\\\g<0>", text)


def _serialize(nodes: Sequence[Node], escape_text: Callable[[str], str]) -> str:
    markup = serialize_nodes(nodes, lambda text: [escape_text(text).replace("\n", "\\\n")])
    return "".join(map(str, markup)).strip(" ")


def _get_signature(nodes: Sequence[Node]) -> list[str | range]:
    """Return the markup of `nodes`, with text prefixed by NUL so that it never equals syntax."""
    return [part for part in serialize_nodes(nodes, lambda text: [f"\0{text}"]) if part != "\0 "]


def _normalize_emphasis(nodes: Sequence[Node]) -> list[Node]:
    """Move whitespace out of emphasis and remove empty emphasis, which delimiters cannot express."""
    normalized: list[Node] = []
    for node in nodes:
        if not isinstance(node, Span):
            normalized.append(node)
            continue
        children = _normalize_emphasis(node.children)
        prefix, content, suffix = split_edges(children)
        if node.opening[0] not in _EMPHASIS_ELEMENTS:
            normalized.append(replace(node, children=children))
        elif not content:
            normalized += children
        elif all(isinstance(edge, str) for edge in prefix + suffix):
            normalized += [*prefix, replace(node, children=content), *suffix]
        else:
            normalized.append(replace(node, children=children))
    return [_normalize_spaces(node) if isinstance(node, str) else node for node in merge_nodes(normalized)]


def _normalize_spaces(text: str) -> str:
    return re.sub(" ?\n ?", "\n", re.sub(r"[ \t]+", " ", text))


def _convert_emphasis_to_html(nodes: Sequence[Node]) -> list[Node]:
    converted: list[Node] = []
    for node in nodes:
        if isinstance(node, Span):
            node = replace(node, children=_convert_emphasis_to_html(node.children))
            if name := _EMPHASIS_ELEMENTS.get(str(node.opening[0])):
                node = replace(node, opening=[f"<{name}>"], closing=[f"</{name}>"])
        converted.append(node)
    return converted
