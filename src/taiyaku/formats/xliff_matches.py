"""A translation memory's matches in XLIFF's own elements: `alt-trans` in 1.2, and `mtc:matches` in 2."""

from collections.abc import Iterator, Mapping
from itertools import count

from taiyaku.formats.base import StoredMatch
from taiyaku.formats.bilingual_xml import Element, find_child
from taiyaku.formats.charsets import Replacement
from taiyaku.formats.inline_tags import remove_inline_codes
from taiyaku.formats.xliff_units import XliffSegment
from taiyaku.formats.xml_source import XmlSource, format_element, set_attributes

MATCHES_NAMESPACE = "urn:oasis:names:tc:xliff:matches:2.0"


def format_alt_trans(xml: XmlSource, segment: XliffSegment, match: StoredMatch) -> str:
    attributes = {"match-quality": f"{match.similarity}%", "origin": _format_origin(match)}
    if marker_id := segment.source.get("mid"):
        attributes["mid"] = marker_id
    return format_element(segment.parent, "alt-trans", _format_pair(xml, segment.parent, match), attributes)


def assign_segment_ids(unit: Element, segments: list[Element]) -> dict[Element, str]:
    """A match refers to its segment by id, so a segment without one gets an id that is unused in `unit`."""
    used_ids = {element.get("id") for element in unit.iter("{*}*")}
    new_ids = (name for number in count(1) if (name := f"s{number}") not in used_ids)
    return {segment: segment.get("id") or next(new_ids) for segment in segments}


def insert_matches(xml: XmlSource, unit: Element, matches_by_id: Mapping[str, StoredMatch]) -> Iterator[Replacement]:
    """A unit has at most one `matches` element, which precedes its notes and segments."""
    container = unit.find(f"{{{MATCHES_NAMESPACE}}}matches")
    declaration = {"xmlns:mtc": MATCHES_NAMESPACE}
    markup = ""
    for segment_id, match in matches_by_id.items():
        attributes = {
            "ref": f"#{segment_id}",
            "type": "tm",
            "similarity": str(match.similarity),
            "origin": _format_origin(match),
        }
        start_tag = set_attributes("<mtc:match>", attributes if container is None else declaration | attributes)
        markup += f"{start_tag}{_format_pair(xml, unit, match)}</mtc:match>"
    if container is not None:
        yield xml.replace_content(container, xml.get_content(container, []) + markup)
        return
    first_child = find_child(unit, "*")
    start, _ = xml.get_span(first_child)
    start_tag = set_attributes("<mtc:matches>", declaration)
    yield (start, start), f"{start_tag}{markup}</mtc:matches>{xml.get_indentation(first_child)}"


def _format_pair(xml: XmlSource, unit: Element, match: StoredMatch) -> str:
    """The match's inline codes belong to another file, so only its text is written."""
    texts = {"source": match.source, "target": match.target}
    return "".join(format_element(unit, name, xml.escape_text(remove_inline_codes(texts[name]))) for name in texts)


def _format_origin(match: StoredMatch) -> str:
    return "".join(filter(str.isprintable, match.origin))
