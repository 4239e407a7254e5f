"""The units of XLIFF 1.2 and 2, and the segments that they divide into."""

from collections.abc import Iterator
from dataclasses import dataclass

from taiyaku.formats.bilingual_xml import XML_LANG, Element, find_child, get_inherited_attribute, get_local_name
from taiyaku.formats.inline_tags import InlineTagEncoder
from taiyaku.formats.inline_tokens import Token, TranslateScope, get_tracked_change, has_text, tokenize_segment
from taiyaku.formats.xliff_status import PHRASE, TRADOS, Stage, Status, get_xliff1_status, get_xliff2_status
from taiyaku.text.languages import LanguagePair, TextPair

UNIT_NAMES = ("trans-unit", "unit")


@dataclass(eq=False, slots=True)
class XliffSegment:
    """`parent` is a `trans-unit` or a `segment`. `source` and `target` are its children, or `mrk`s within them."""

    parent: Element
    source: Element
    target: Element | None
    source_tokens: list[Token]
    target_tokens: list[Token]
    status: Status
    trados_segment: Element | None = None

    def encode_pair(self) -> TextPair:
        encoder = InlineTagEncoder()
        original = encoder.encode_tokens(self.source_tokens, self.source)
        return original.text, encoder.encode_tokens(self.target_tokens, self.target).text

    @property
    def is_finished(self) -> bool:
        return self.status.stage in (Stage.TRANSLATED, Stage.FINAL) and has_text(self.target_tokens)

    @property
    def needs_translation(self) -> bool:
        """Whether the target is missing or blank, or is a copy of the source in an untranslated state."""
        if self.status.is_locked or self.status.stage is Stage.FINAL or not has_text(self.source_tokens):
            return False
        if self.target is not None and any(map(get_tracked_change, self.target.iter("{*}mrk"))):
            return False  # filling would discard a pending change
        if not has_text(self.target_tokens):
            return True
        original, translation = self.encode_pair()
        return self.status.stage is Stage.UNTRANSLATED and original == translation


def get_declared_languages(unit: Element) -> LanguagePair:
    """The `xml:lang` of the unit's source or target overrides the languages of the file."""
    is_xliff2 = get_local_name(unit) == "unit"
    parent = find_child(unit, "segment") if is_xliff2 else unit
    attribute_names = ("srcLang", "trgLang") if is_xliff2 else ("source-language", "target-language")
    codes = []
    for name, attribute_name in zip(("source", "target"), attribute_names, strict=True):
        element = None if parent is None else find_child(parent, name)
        own_code = None if element is None else element.get(XML_LANG)
        codes.append(own_code or get_inherited_attribute(unit, attribute_name))
    return LanguagePair(*codes)


def iterate_segments(unit: Element) -> Iterator[XliffSegment]:
    """Yield the segments of `unit`, except those that are marked as not translatable."""
    is_translatable = get_inherited_attribute(unit, "translate") != "no"
    if get_local_name(unit) == "unit":
        yield from _iterate_xliff2_segments(unit, is_translatable)
    elif is_translatable and unit.get("restype") != "x-gettext-domain-header":
        yield from _iterate_xliff1_segments(unit)


def find_segmented_source(unit: Element) -> Element | None:
    segmented_source = find_child(unit, "seg-source")
    return find_child(unit, "source") if segmented_source is None else segmented_source


def find_segment_markers(element: Element | None) -> dict[str, Element]:
    """Return the outermost `mrk mtype="seg"` elements by `mid`, in document order, except deleted ones."""
    markers: dict[str, Element] = {}
    stack = [] if element is None else list(element.iterchildren("{*}*", reversed=True))
    while stack:
        child = stack.pop()
        if child.get("mtype") == "seg":
            marker_id = child.get("mid")
            markers[marker_id if marker_id and marker_id not in markers else f"#{len(markers) + 1}"] = child
        elif get_tracked_change(child) != "del":
            stack += child.iterchildren("{*}*", reversed=True)
    return markers


def _iterate_xliff2_segments(unit: Element, is_translatable: bool) -> Iterator[XliffSegment]:
    source_scope, target_scope = TranslateScope(is_translatable), TranslateScope(is_translatable)
    for part in unit.iterchildren("{*}segment", "{*}ignorable"):
        source, target = find_child(part, "source"), find_child(part, "target")
        starts_protected = not source_scope.is_translatable
        source_tokens = tokenize_segment(source, source_scope)
        target_tokens = tokenize_segment(target, target_scope)
        is_protected = starts_protected and not has_text(source_tokens)
        if get_local_name(part) == "segment" and source is not None and not is_protected:
            yield XliffSegment(part, source, target, source_tokens, target_tokens, get_xliff2_status(part))


def _iterate_xliff1_segments(unit: Element) -> Iterator[XliffSegment]:
    source, target = find_segmented_source(unit), find_child(unit, "target")
    if source is None:
        return
    source_markers, target_markers = find_segment_markers(source), find_segment_markers(target)
    trados_segments = {
        # Trados names the halves of a split segment "1 a" here, and "1_x0020_a" in `mid`.
        element.get("id", "").replace(" ", "_x0020_"): element
        for definitions in unit.iterchildren(f"{TRADOS}seg-defs")
        for element in definitions.iterchildren(f"{TRADOS}seg")
    }
    is_phrase = unit.get(f"{PHRASE}confirmed") is not None

    def make_segment(original: Element, translation: Element | None, trados_segment: Element | None) -> XliffSegment:
        source_tokens = tokenize_segment(original, is_phrase=is_phrase)
        target_tokens = tokenize_segment(translation, is_phrase=is_phrase)
        status = get_xliff1_status(unit, target, trados_segment)
        return XliffSegment(unit, original, translation, source_tokens, target_tokens, status, trados_segment)

    if not source_markers or (not target_markers and has_text(tokenize_segment(target))):
        whole_unit = make_segment(source, target, next(iter(trados_segments.values()), None))
        if not source_markers or not whole_unit.needs_translation:
            yield whole_unit
            return
    for marker_id, marker in source_markers.items():
        yield make_segment(marker, target_markers.get(marker_id), trados_segments.get(marker_id))
