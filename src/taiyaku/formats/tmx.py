"""TMX translation memories: reading pairs, and adding the target language to the units that lack it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from taiyaku.formats.base import DocumentSegment, ReaderOptions
from taiyaku.formats.bilingual_xml import XML_LANG, Element, find_child, get_language_code, iterate_and_clear
from taiyaku.formats.charsets import Replacement
from taiyaku.formats.declared_languages import check_languages_occur, make_language_error, select_variants
from taiyaku.formats.inline_tags import InlineTagEncoder, TaggedText, decode_tags, serialize_tokens
from taiyaku.formats.inline_tokens import has_text, tokenize_segment
from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.formats.streams import read_blocks, read_bytes
from taiyaku.formats.xml_source import XmlSource, format_element
from taiyaku.text.language_tags import parse_language_tag
from taiyaku.text.languages import TextPair, find_language_labels

# TMX has no review state. An editor replaces `changeid` when a person revises the translation.
MACHINE_CHANGE_ID = "taiyaku"


def read_tmx_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Yield a pair for each unit that has the source language. A missing or unreviewed side is blank."""
    declared_codes: set[str] = set()
    for unit in iterate_and_clear(path, read_blocks(path), "tu"):
        variants = list(unit.iterchildren("{*}tuv"))
        codes = list(map(get_language_code, variants))
        declared_codes.update(codes)
        source_index, target_index = select_variants(codes, options)
        if source_index is not None:
            encoder = InlineTagEncoder()
            source = _encode_variant(variants[source_index], encoder)
            target = "" if target_index is None else _encode_variant(variants[target_index], encoder)
            yield LocatedPair(source, target, Location(unit.sourceline, unit.get("tuid", "")))
    check_languages_occur(path, declared_codes, options)


class _UntranslatedUnit(NamedTuple):
    source_variant: Element
    target_variant: Element | None  # one with a blank segment
    source: TaggedText


class TmxDocument:
    """The units that have the source language, and no text in the target language."""

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._options = options
        self._xml = XmlSource(path, read_bytes(path), "tu")
        variants = (variant for unit in self._xml.elements for variant in unit.iterchildren("{*}tuv"))
        codes = sorted(set(map(get_language_code, variants)))
        source_indices = find_language_labels(codes, options.source)
        if not source_indices:
            raise make_language_error(path, codes, options)
        self._target_codes = [code for code in codes if code != codes[source_indices[0]] and self._is_target(code)]
        closest_indices = find_language_labels(self._target_codes, options.target)
        self._language = self._target_codes[closest_indices[0]] if closest_indices else options.target.replace("_", "-")
        self.segments: list[DocumentSegment] = []
        self._untranslated_units: list[_UntranslatedUnit] = []
        for unit in self._xml.elements:
            self._add_unit(unit)

    def render(self, translations: Sequence[str | None]) -> bytes:
        return self._xml.apply_replacements(
            self._fill_unit(unit, translation)
            for unit, translation in zip(self._untranslated_units, translations, strict=True)
            if translation and translation.strip()
        )

    def _is_target(self, code: str) -> bool:
        """A variant for another region, such as pt-PT for pt-BR, does not make a unit translated."""
        regions = {parse_language_tag(code).region, parse_language_tag(self._options.target).region} - {""}
        return len(regions) <= 1 and bool(find_language_labels([code], self._options.target))

    def _add_unit(self, unit: Element) -> None:
        variants = list(unit.iterchildren("{*}tuv"))
        source_index, _ = select_variants(list(map(get_language_code, variants)), self._options)
        target_variants = [variant for variant in variants if get_language_code(variant) in self._target_codes]
        if source_index is None or any(has_text(tokenize_segment(find_child(tuv, "seg"))) for tuv in target_variants):
            return
        segment = find_child(variants[source_index], "seg")
        tokens = tokenize_segment(segment)
        if has_text(tokens):
            source = InlineTagEncoder(keep_annotations=True).encode_tokens(tokens, segment)
            location = self._xml.format_location(unit) + (f", unit {unit.get('tuid')}" if unit.get("tuid") else "")
            self.segments.append(DocumentSegment(source.text, location))
            target_variant = next(iter(target_variants), None)
            self._untranslated_units.append(_UntranslatedUnit(variants[source_index], target_variant, source))

    def _fill_unit(self, unit: _UntranslatedUnit, translation: str) -> Replacement:
        xml = self._xml
        content = serialize_tokens(decode_tags(translation, unit.source), xml)
        _, segment_markup = xml.replace_content(find_child(unit.source_variant, "seg"), content)
        attributes = {"changeid": MACHINE_CHANGE_ID}
        if unit.target_variant is None:
            language_attribute = "xml:lang" if unit.source_variant.get(XML_LANG) else "lang"
            attributes = {language_attribute: self._language, "creationid": MACHINE_CHANGE_ID, **attributes}
            markup = format_element(unit.source_variant, "tuv", segment_markup, attributes)
            return xml.insert_after(unit.source_variant.getparent().findall("{*}tuv")[-1], markup)
        blank_segment = find_child(unit.target_variant, "seg")
        if blank_segment is None:
            variant_content = xml.get_content(unit.target_variant, []) + segment_markup
        else:
            variant_content = xml.get_content(unit.target_variant, [(xml.get_span(blank_segment), segment_markup)])
        return xml.replace_content(unit.target_variant, variant_content, attributes)


def _encode_variant(variant: Element, encoder: InlineTagEncoder) -> str:
    if variant.get("changeid") == MACHINE_CHANGE_ID:
        return ""
    segment = find_child(variant, "seg")
    return encoder.encode_tokens(tokenize_segment(segment), segment).text
