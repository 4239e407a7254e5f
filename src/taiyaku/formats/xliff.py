"""XLIFF 1.2 and 2: reading finished pairs, and filling untranslated segments."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from taiyaku.formats.base import DocumentSegment, ReaderOptions, StoredMatch
from taiyaku.formats.bilingual_xml import XML_SPACE, Element, find_child, get_local_name, iterate_and_clear
from taiyaku.formats.charsets import Replacement
from taiyaku.formats.declared_languages import find_direction, make_language_error, matches_direction
from taiyaku.formats.inline_tags import InlineTagEncoder, TaggedText, decode_tags, keeps_code_order, serialize_tokens
from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.formats.streams import read_blocks, read_bytes
from taiyaku.formats.xliff_matches import assign_segment_ids, format_alt_trans, insert_matches
from taiyaku.formats.xliff_status import NEEDS_REVIEW_SUBSTATE, get_draft_attributes
from taiyaku.formats.xliff_units import (
    UNIT_NAMES,
    XliffSegment,
    find_segment_markers,
    find_segmented_source,
    get_declared_languages,
    iterate_segments,
)
from taiyaku.formats.xml_source import XmlSource, format_element
from taiyaku.text.languages import TextPair

logger = logging.getLogger(__name__)

_TARGET_ATTRIBUTES = {"state": "needs-review-translation"}
_SEGMENT_ATTRIBUTES = {"state": "translated", "subState": NEEDS_REVIEW_SUBSTATE}
_TRADOS_ATTRIBUTES = {"conf": "Draft", "origin": "mt", "origin-system": "taiyaku"}


def read_xliff_pairs(path: Path, options: ReaderOptions, blocks: Iterable[bytes] | None = None) -> Iterator[TextPair]:
    """Yield the segments of either direction. An unfinished translation is blank. `blocks` replace the file's own."""
    has_matching_unit = False
    declared_codes: dict[str, None] = {}
    for unit in iterate_and_clear(path, blocks or read_blocks(path), *UNIT_NAMES):
        declared_languages = get_declared_languages(unit)
        direction = find_direction(declared_languages, options)
        if direction is None:
            declared_codes |= dict.fromkeys(declared_languages)
            continue
        has_matching_unit = True
        for segment in iterate_segments(unit):
            original, translation = segment.encode_pair()
            translation = translation if segment.is_finished else ""
            source, target = (original, translation) if direction == "forward" else (translation, original)
            yield LocatedPair(source, target, Location(segment.parent.sourceline, unit.get("id", "")))
    if not has_matching_unit:
        raise make_language_error(path, declared_codes, options)


class XliffDocument:
    """The untranslated segments of an XLIFF file. The file declares its encoding, so `options.encoding` is unused.

    `render` marks the filled segments for review and edits only their text, so that a diff shows nothing else.
    `content` replaces the bytes of `path`.
    """

    def __init__(self, path: Path, options: ReaderOptions, content: bytes | None = None) -> None:
        self._path = path
        self._language = options.target.replace("_", "-")
        self._xml = XmlSource(path, read_bytes(path) if content is None else content, *UNIT_NAMES)
        languages_by_unit = {unit: get_declared_languages(unit) for unit in self._xml.elements}
        matching_pairs = {pair for pair in set(languages_by_unit.values()) if matches_direction(pair, options)}
        if not matching_pairs:
            codes = dict.fromkeys(code for pair in languages_by_unit.values() for code in pair)
            raise make_language_error(path, codes, options)
        self.segments: list[DocumentSegment] = []
        self._untranslated_segments: list[tuple[XliffSegment, TaggedText]] = []
        self._finished_segments: list[XliffSegment] = []
        for unit, declared_languages in languages_by_unit.items():
            if declared_languages in matching_pairs:
                self._add_unit(unit)

    def iterate_finished_pairs(self) -> Iterator[TextPair]:
        return (segment.encode_pair() for segment in self._finished_segments)

    def render(self, translations: Sequence[str | None], matches: Sequence[StoredMatch | None] = ()) -> bytes:
        matches_by_segment: dict[XliffSegment, StoredMatch] = {}
        contents_by_parent: dict[Element, dict[XliffSegment, str]] = defaultdict(dict)
        for index, ((segment, source), translation) in enumerate(
            zip(self._untranslated_segments, translations, strict=True)
        ):
            if translation is None or not translation.strip():
                continue
            tokens = decode_tags(translation, source)
            if keeps_code_order(tokens, source):
                contents_by_parent[segment.parent][segment] = serialize_tokens(tokens, self._xml)
                if matches and (match := matches[index]):
                    matches_by_segment[segment] = match
            else:
                logger.warning(
                    f"{self._path.name}: {self.segments[index].location}: The segment is left untranslated, "
                    'because its translation moves a code with canReorder="no".'
                )
        replacements: list[Replacement] = []
        contents_by_xliff2_unit: dict[Element, dict[XliffSegment, str]] = defaultdict(dict)
        for parent, contents in contents_by_parent.items():
            if get_local_name(parent) == "segment":
                contents_by_xliff2_unit[parent.getparent()] |= contents
            else:
                replacements += self._fill_xliff1_unit(parent, contents, matches_by_segment)
        for unit, contents in contents_by_xliff2_unit.items():
            replacements += self._fill_xliff2_unit(unit, contents, matches_by_segment)
        return self._xml.apply_replacements([*self._declare_target_language(contents_by_parent), *replacements])

    def _add_unit(self, unit: Element) -> None:
        for segment in iterate_segments(unit):
            if segment.needs_translation:
                source = InlineTagEncoder(keep_annotations=True).encode_tokens(segment.source_tokens, segment.source)
                self.segments.append(DocumentSegment(source.text, self._format_location(unit, segment)))
                self._untranslated_segments.append((segment, source))
            elif segment.is_finished:
                self._finished_segments.append(segment)

    def _declare_target_language(self, filled_parents: Iterable[Element]) -> Iterator[Replacement]:
        """XLIFF 2 requires `trgLang` if and only if there is a target."""
        roots = {parent.getroottree().getroot() for parent in filled_parents if get_local_name(parent) == "segment"}
        for root in roots:
            if not root.get("trgLang"):
                yield self._xml.replace_attributes(root, {"trgLang": self._language})

    def _fill_xliff2_unit(
        self, unit: Element, contents: dict[XliffSegment, str], matches: dict[XliffSegment, StoredMatch]
    ) -> Iterator[Replacement]:
        matched_segments = [segment for segment in contents if segment in matches]
        ids = assign_segment_ids(unit, [segment.parent for segment in matched_segments])
        if matched_segments:
            matches_by_id = {ids[segment.parent]: matches[segment] for segment in matched_segments}
            yield from insert_matches(self._xml, unit, matches_by_id)
        for segment, content in contents.items():
            id_attribute = {"id": ids[segment.parent]} if segment.parent in ids else {}
            yield self._xml.replace_attributes(segment.parent, id_attribute | _SEGMENT_ATTRIBUTES)
            yield self._write_target(segment.source, segment.target, content, {})

    def _fill_xliff1_unit(
        self, unit: Element, contents: dict[XliffSegment, str], matches: dict[XliffSegment, StoredMatch]
    ) -> Iterator[Replacement]:
        yield self._xml.replace_attributes(unit, get_draft_attributes(unit))
        for segment in contents:
            if segment.trados_segment is not None:
                yield self._xml.replace_attributes(segment.trados_segment, _TRADOS_ATTRIBUTES)
        source, target = find_segmented_source(unit), find_child(unit, "target")
        contents_by_source = {segment.source: content for segment, content in contents.items()}
        content = contents_by_source.get(source)
        if content is None:
            content = self._build_segmented_content(source, target, contents_by_source)
        span, markup = self._write_target(source, target, content, _TARGET_ATTRIBUTES)
        for segment in contents:
            if segment in matches:
                markup += self._xml.get_indentation(source) + format_alt_trans(self._xml, segment, matches[segment])
        yield span, markup

    def _build_segmented_content(self, source: Element, target: Element | None, contents: dict[Element, str]) -> str:
        """Return the content of the target. `contents` has the translations, by the source's `mrk` elements."""
        xml = self._xml
        source_markers, target_markers = find_segment_markers(source), find_segment_markers(target)
        if not target_markers:  # the codes and spaces between segments are copied from the source
            markers = source_markers.values()
            return xml.get_content(
                source, (xml.replace_content(marker, contents.get(marker, "")) for marker in markers)
            )
        replacements = []
        position, _ = xml.get_span(next(iter(target_markers.values())))
        insertions: dict[int, list[str]] = defaultdict(list)
        for marker_id, marker in source_markers.items():
            if marker_id in target_markers:
                _, position = xml.get_span(target_markers[marker_id])
                if marker in contents:
                    replacements.append(xml.replace_content(target_markers[marker_id], contents[marker]))
            elif marker in contents:
                _, markup = xml.replace_content(marker, contents[marker])
                insertions[position].append(xml.get_indentation(marker) + markup)
        replacements += [((offset, offset), "".join(markups)) for offset, markups in insertions.items()]
        return xml.get_content(target, replacements)

    def _write_target(
        self, source: Element, target: Element | None, content: str, attributes: dict[str, str]
    ) -> Replacement:
        """Replace the content of `target`, or insert a target after `source`. Both must have the same `xml:space`."""
        attributes = self._xml.get_namespace_declarations(source) | attributes
        if space := source.get(XML_SPACE):
            attributes = {"xml:space": space, **attributes}
        if target is None:
            return self._xml.insert_after(source, format_element(source, "target", content, attributes))
        return self._xml.replace_content(target, content, attributes)

    def _format_location(self, unit: Element, segment: XliffSegment) -> str:
        segment_id = segment.source.get("mid") if segment.parent is unit else segment.parent.get("id")
        ids = {"unit": unit.get("id"), "segment": segment_id}
        return self._xml.format_location(segment.parent) + "".join(
            f", {name} {id_}" for name, id_ in ids.items() if id_
        )
