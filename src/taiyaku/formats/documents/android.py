"""Android string resources, with the escaping and whitespace rules of the aapt2 resource compiler."""

import re
from collections.abc import Iterator
from functools import cache
from html import escape
from pathlib import Path

from babel import Locale, localedata

from taiyaku.formats.base import Document, ReaderOptions
from taiyaku.formats.documents.escapes import decode_escapes, encode_escapes
from taiyaku.formats.documents.inline import Atom, Node, Span, make_inline_units, serialize_nodes
from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Edit, Markup, SplicedDocument, Unit
from taiyaku.formats.documents.xml_tree import Element, decode_xml, parse_xml
from taiyaku.formats.streams import read_bytes
from taiyaku.text.languages import get_base_language

_PLURAL_CATEGORIES = ("zero", "one", "two", "few", "many", "other")
_WHITESPACE = " \t\r\n"
_TEXT_TOKEN = re.compile(r'\\.?|"|[ \t\r\n]+|[^\\" \t\r\n]+', re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u(?P<hex>[0-9A-Fa-f]{4})|(?P<letter>.))", re.DOTALL)
_CHARACTERS = {"t": "\t", "n": "\n", "\\": "\\", "'": "'", '"': '"', "@": "@", "?": "?"}
_SPECIAL_CHARACTER = re.compile(r"""^[@?]|[\\'"\x00-\x1f]|(?<= ) """)


def read_android_strings(path: Path, options: ReaderOptions) -> Document:
    source = decode_xml(read_bytes(path), str(path), options.encoding)
    root = parse_xml(source)
    if root.name != "resources":
        message = f"expected Android string resources, whose root element is <resources>, got <{root.name}>."
        raise source.make_error(root.start, message)
    units: list[Unit] = []
    edits = []
    for resource in filter(_is_translatable, root.elements if _is_translatable(root) else []):
        name = resource.attributes.get("name", "")
        if resource.name == "string" or (resource.name, resource.attributes.get("type")) == ("item", "string"):
            units += _read_string(resource, name)
        elif resource.name == "string-array":
            for index, item in enumerate(resource.elements):
                units += _read_string(item, f"{name}[{index}]")
        elif resource.name == "plurals" and resource.elements:
            items = _select_plural_items(source, resource, options)
            for item in dict.fromkeys(items.values()):
                units += _read_string(item, f"{name}[{item.attributes.get('quantity')}]")
            edits.append(Edit(resource.extent, list(_write_plurals(source, resource, items))))
    return SplicedDocument(source, units, edits)


def _is_translatable(element: Element) -> bool:
    return element.attributes.get("translatable") != "false"


@cache
def _get_plural_counts(language: str) -> dict[str, set[int]] | None:
    """Map each CLDR plural category of `language` to its counts below 200, or return None for an unknown language."""
    if not localedata.exists(get_base_language(language)):
        return None
    rule = Locale(get_base_language(language)).plural_form
    counts: dict[str, set[int]] = {name: set() for name in _PLURAL_CATEGORIES if name in {*rule.tags, "other"}}
    for count in range(200):
        counts[rule(count)].add(count)
    return counts


def _select_plural_items(source: SourceText, plurals: Element, options: ReaderOptions) -> dict[str, Element]:
    """Map each plural category of the target language to the source item that is translated for it."""
    items = {item.attributes.get("quantity", ""): item for item in plurals.elements}
    target_counts = _get_plural_counts(options.target)
    if target_counts is None:
        return items
    source_counts = _get_plural_counts(options.source) or {}
    selected = dict.fromkeys(target_counts, items.get("other", plurals.elements[-1]))
    for category in target_counts.keys() & items.keys():
        item = items[category]
        # "One song" cannot stand for Russian's "one", which includes 21, but "%d song" can.
        shows_count = "%" in source.text[item.content_start : item.content_end]
        if shows_count or target_counts[category] <= source_counts.get(category, set()):
            selected[category] = item
    return selected


def _write_plurals(source: SourceText, plurals: Element, items: dict[str, Element]) -> Iterator[str | range]:
    elements = plurals.elements
    if set(items.values()) == set(elements) and len(items) == len(elements):
        yield plurals.extent
        return
    leading_text = source.text[plurals.content_start : elements[0].start]
    indent = leading_text[len(leading_text.rstrip()) :]
    # The text between the items holds their comments.
    yield plurals.start_tag
    for previous_end, item in zip([plurals.content_start, *(item.end for item in elements)], elements, strict=False):
        yield source.text[previous_end : item.start].rstrip()
    for category, item in items.items():
        yield from (f'{indent}<item quantity="{category}">', item.content, "</item>")
    yield range(elements[-1].end, plurals.end)


def _read_string(element: Element, location: str) -> list[Unit]:
    is_reference = not element.elements and element.text.lstrip().startswith(("@", "?"))
    if is_reference or not element.children or not _is_translatable(element):
        return []
    children = list(element.children)
    if isinstance(first := children[0], str):
        children[0] = first.lstrip(_WHITESPACE)
    if isinstance(last := children[-1], str) and not last.rstrip(_WHITESPACE).endswith("\\"):
        children[-1] = last.rstrip(_WHITESPACE)
    return make_inline_units(element.content, _read_nodes(children), location, _write_nodes)


def _read_nodes(children: list[Element | str]) -> list[Node]:
    nodes: list[Node] = []
    is_quoted = False
    for child in children:
        if isinstance(child, str):
            parts = []
            for token in _TEXT_TOKEN.findall(child):
                if token == '"':
                    is_quoted = not is_quoted
                else:
                    parts.append(" " if token[0] in _WHITESPACE and not is_quoted else token)
            nodes.append(decode_escapes("".join(parts), _ESCAPE, _CHARACTERS))
        elif child.name == "xliff:g" or not child.children:
            nodes.append(Atom([child.extent]))
        else:
            nodes.append(Span([child.start_tag], [child.end_tag], _read_nodes(child.children)))
            is_quoted = False  # A style tag ends a quotation.
    return nodes


def _write_nodes(nodes: list[Node]) -> Markup:
    markup = serialize_nodes(nodes, lambda text: [escape(encode_escapes(text, _SPECIAL_CHARACTER, _CHARACTERS), False)])
    # The compiler trims unescaped spaces at both ends.
    if isinstance(first := markup[0], str):
        markup[0] = re.sub("^ ", r"\\u0020", first)
    if isinstance(last := markup[-1], str):
        markup[-1] = re.sub(" $", r"\\u0020", last)
    return markup
