"""Inline formatting as a tree, its numbered form (`<g1>…</g1>`, `<x2/>`), and the tree of a translation."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import count, groupby

from taiyaku.formats.base import DocumentSegment
from taiyaku.formats.documents.splicing import Markup, Unit, has_letters

type TextWriter = Callable[[str], Markup]
type Node = str | Atom | Span

_TAG = re.compile(r"(</?g[0-9]+>|<x[0-9]+/>)")
_LINE_BREAKS = re.compile("\r\n|[\n\v\f\r\x85\u2028\u2029]")
_NON_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Role(Enum):
    WORD = auto()  # Part of the sentence, such as code or a field. A translation may move it.
    MARKER = auto()  # A bookmark or an unpaired tag. Markers keep their order, and are excluded at a segment's edges.
    HIDDEN = auto()  # A comment or deleted text. It has no tag, and is written after the translation.


@dataclass(frozen=True, eq=False, slots=True)
class Atom:
    """Inline content that is copied, not translated."""

    markup: Markup
    role: Role = Role.WORD


@dataclass(frozen=True, eq=False, slots=True)
class Span:
    """Formatting around `children`.

    Adjacent spans with an equal `style` other than None are merged. `write_text` overrides the enclosing text writer,
    for formats whose runs do not nest.
    """

    opening: Markup
    closing: Markup
    children: list[Node]
    style: Hashable = None
    write_text: TextWriter | None = None


def make_inline_units(
    extent: range, nodes: Sequence[Node], location: str, write: Callable[[list[Node]], Markup]
) -> list[Unit]:
    """Return the unit for a paragraph, or no unit if it has no letters. `write` serializes the translated tree."""
    if not has_letters(get_plain_text(nodes)):
        return []
    paragraph = _TaggedParagraph(merge_nodes(nodes))
    segment = DocumentSegment(paragraph.text, location)
    return [Unit(extent, segment, lambda translation: write(paragraph.parse_translation(translation)))]


def get_plain_text(nodes: Iterable[Node]) -> str:
    texts = [get_plain_text(node.children) if isinstance(node, Span) else node for node in nodes]
    return "".join(text for text in texts if isinstance(text, str))


def merge_nodes(nodes: Iterable[Node]) -> list[Node]:
    """Join adjacent strings and adjacent spans of equal style, at every level."""
    merged: list[Node] = []
    for _, group in groupby(filter(None, nodes), _get_merge_key):
        members = list(group)
        first = members[0]
        if isinstance(first, Span):
            children = [child for member in members if isinstance(member, Span) for child in member.children]
            merged.append(replace(first, children=merge_nodes(children)))
        else:
            merged.append(first if isinstance(first, Atom) else get_plain_text(members))
    return merged


def _get_merge_key(node: Node) -> Hashable:
    if isinstance(node, str):
        return str
    return node.style if isinstance(node, Span) and node.style is not None else object()


def serialize_nodes(nodes: Iterable[Node], write_text: TextWriter) -> list[str | range]:
    markup: list[str | range] = []
    for node in nodes:
        if isinstance(node, str):
            markup += write_text(node)
        elif isinstance(node, Atom):
            markup += node.markup
        else:
            markup += [*node.opening, *serialize_nodes(node.children, node.write_text or write_text), *node.closing]
    return markup


def split_edges(nodes: Sequence[Node]) -> tuple[list[Node], list[Node], list[Node]]:
    """Split merged nodes into leading whitespace and markers, the content, and trailing whitespace and markers."""
    indices = [index for index, node in enumerate(nodes) if _is_content(node)]
    if not indices:
        return list(nodes), [], []
    prefix = list(nodes[: indices[0]])
    content = list(nodes[indices[0] : indices[-1] + 1])
    suffix = list(nodes[indices[-1] + 1 :])
    if isinstance(first := content[0], str):
        content[0] = first.lstrip()
        prefix.append(first.removesuffix(first.lstrip()))
    if isinstance(last := content[-1], str):
        content[-1] = last.rstrip()
        suffix.insert(0, last.removeprefix(last.rstrip()))
    return prefix, content, suffix


def _is_content(node: Node) -> bool:
    if isinstance(node, Span):
        return any(map(_is_content, node.children))
    return bool(node.strip()) if isinstance(node, str) else node.role is Role.WORD


class _TaggedParagraph:
    """The numbered form of a paragraph. Its edges, and spans that enclose all of it, get no tags."""

    def __init__(self, nodes: list[Node]) -> None:
        self.prefix, content, self.suffix = split_edges(nodes)
        self.enclosing_spans: list[tuple[list[Node], Span, list[Node]]] = []
        while len(content) == 1 and isinstance(span := content[0], Span):
            prefix, content, suffix = split_edges(span.children)
            self.enclosing_spans.append((prefix, span, suffix))
        self.nodes_by_tag: dict[str, Atom | Span] = {}
        self.ancestors_by_tag: dict[str, tuple[str, ...]] = {}
        self.hidden_atoms: list[Atom] = []
        # Numbers that the text itself uses are skipped, so a literal "<g1>" is never read as a tag.
        literal_numbers = {tag.strip("</gx>") for tag in _TAG.findall(get_plain_text(content))}
        numbers = (number for number in count(1) if str(number) not in literal_numbers)
        self.text = self._number_nodes(content, numbers, ())

    def _number_nodes(self, nodes: list[Node], numbers: Iterator[int], ancestors: tuple[str, ...]) -> str:
        parts = []
        for node in nodes:
            if isinstance(node, str):
                parts.append(node)
            elif isinstance(node, Atom) and node.role is Role.HIDDEN:
                self.hidden_atoms.append(node)
            else:
                tag = f"<g{next(numbers)}>" if isinstance(node, Span) else f"<x{next(numbers)}/>"
                self.nodes_by_tag[tag] = node
                self.ancestors_by_tag[tag] = ancestors
                parts.append(tag)
                if isinstance(node, Span):
                    parts += [self._number_nodes(node.children, numbers, (*ancestors, tag)), f"</{tag[1:]}"]
        return "".join(parts)

    def parse_translation(self, translation: str) -> list[Node]:
        translation = _LINE_BREAKS.sub("\n" if "\n" in self.text else " ", translation)
        nodes = self._parse_tags(_NON_XML_CHARACTERS.sub("", translation).strip())
        for prefix, span, suffix in reversed(self.enclosing_spans):
            nodes = [replace(span, children=[*prefix, *nodes, *suffix])]
        return merge_nodes([*self.prefix, *nodes, *self.suffix])

    def _parse_tags(self, translation: str) -> list[Node]:
        """Build a tree that has each of the source's atoms and spans once, whatever tags `translation` has.

        A repeated tag is ignored, a missing one is appended, and a span nests only in its ancestors in the source.
        """
        unused = dict(self.nodes_by_tag)
        markers = (node for node in self.nodes_by_tag.values() if isinstance(node, Atom) and node.role is Role.MARKER)
        root: list[Node] = []
        open_spans = {"": root}

        def append_node(tag: str) -> None:
            node = unused.pop(tag)
            if isinstance(node, Atom):
                next(reversed(open_spans.values())).append(next(markers) if node.role is Role.MARKER else node)
                return
            while next(reversed(open_spans)) not in ("", *self.ancestors_by_tag[tag]):
                open_spans.popitem()
            span = replace(node, children=[])
            next(reversed(open_spans.values())).append(span)
            open_spans[tag] = span.children

        for token in _TAG.split(translation):
            opening_tag = token.replace("</g", "<g")
            if opening_tag not in self.nodes_by_tag:
                next(reversed(open_spans.values())).append(token)
            elif token in unused:
                append_node(token)
            elif token != opening_tag:
                while opening_tag in open_spans:
                    open_spans.popitem()
        for tag in list(unused):
            open_spans = {"": root}
            append_node(tag)
        return [*root, *self.hidden_atoms]
