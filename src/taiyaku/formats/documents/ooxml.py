"""What docx, pptx and xlsx share (ECMA-376): the list of parts, and paragraphs made of runs that do not nest."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from taiyaku.formats.documents.archive import Archive
from taiyaku.formats.documents.inline import (
    Node,
    Span,
    TextWriter,
    get_plain_text,
    make_inline_units,
    merge_nodes,
    serialize_nodes,
)
from taiyaku.formats.documents.splicing import Unit
from taiyaku.formats.documents.xml_tree import Element, parse_xml
from taiyaku.utils.errors import UserError

# Editors split runs on these properties, which record proofing state and do not change the appearance.
_PROOFING_PROPERTIES = {"w:lang", "w:noProof", "w:hint", "lang", "altLang", "dirty", "err", "noProof", "smtClean"}
_DEFAULT_STYLE = ((), ())


def find_parts(archive: Archive, application: str, kinds: Collection[str]) -> dict[str, str]:
    """Map the name of each part of one of `kinds` to its kind, in natural order.

    The kind is the last word of the content type, such as "slide" in `….presentationml.slide+xml`.
    """
    entries = [entry.attributes for entry in parse_xml(archive.read_part("[Content_Types].xml")).elements]
    types = {
        entry.get("PartName", entry.get("Extension", "")).lower(): entry.get("ContentType", "") for entry in entries
    }
    if not any(application in content_type for content_type in types.values()):
        raise UserError(f"{archive.path} has no {application} part, so it is not in the format of its suffix.")
    parts = {}
    for name in sorted(archive.names, key=lambda name: re.sub(r"\d+", lambda match: match[0].zfill(9), name)):
        content_type = types.get(f"/{name.lower()}") or types.get(name.lower().rpartition(".")[2], "")
        kind = content_type.removesuffix("+xml").rpartition(".")[2]
        if kind in kinds:
            parts[name] = kind
    return parts


def make_run(text: str, properties: Element | None, write_text: TextWriter) -> Span:
    return Span((), (), [text], _get_style(properties) if properties else _DEFAULT_STYLE, write_text)


def _get_style(properties: Element) -> Hashable:
    attributes = sorted(item for item in properties.attributes.items() if item[0] not in _PROOFING_PROPERTIES)
    children = [(child.name, _get_style(child)) for child in properties.elements]
    # An rFonts element that held only a font hint is empty by now.
    children = [
        item for item in children if item[0] not in _PROOFING_PROPERTIES and item != ("w:rFonts", _DEFAULT_STYLE)
    ]
    return tuple(attributes), tuple(children)


def group_runs(nodes: Sequence[Node]) -> Span:
    """Return a span that writes text in the base style of `nodes`, so that only the other runs need tags.

    The base style is the unformatted one if it has text, and otherwise the one with the most characters.
    """
    nodes = merge_nodes(nodes)
    runs = {node.style: node for node in reversed(nodes) if isinstance(node, Span) and node.style is not None}
    if not runs:
        # Text that a translation puts between links takes the style of the first link.
        write_text = next((node.write_text for node in nodes if isinstance(node, Span) and node.write_text), None)
        return Span((), (), nodes, write_text=write_text)
    lengths: Counter[Hashable] = Counter()
    for node in nodes:
        if isinstance(node, Span) and node.style is not None:
            lengths[node.style] += len(get_plain_text(node.children).strip())
    base_style = _DEFAULT_STYLE if lengths[_DEFAULT_STYLE] else lengths.most_common(1)[0][0]
    children = [
        get_plain_text(node.children) if isinstance(node, Span) and node.style == base_style else node for node in nodes
    ]
    return replace(runs[base_style], children=children, style=None)


def make_run_units(elements: Sequence[Element], nodes: Sequence[Node], location: str) -> list[Unit]:
    """Return the unit that replaces the consecutive `elements`, whose content is `nodes`."""
    paragraph = group_runs(nodes)
    write_text = paragraph.write_text
    if write_text is None:
        return []
    extent = range(elements[0].start, elements[-1].end)
    return make_inline_units(extent, paragraph.children, location, lambda tree: serialize_nodes(tree, write_text))
