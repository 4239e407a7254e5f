"""The workflow status of an XLIFF segment, in the standard's attributes and in those of Trados, memoQ and Phrase."""

from enum import Enum, auto
from typing import NamedTuple

from taiyaku.formats.bilingual_xml import Element

TRADOS = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
MEMOQ = "{MQXliff}"
PHRASE = "{http://www.memsource.com/mxlf/2.0}"
NEEDS_REVIEW_SUBSTATE = "taiyaku:needs-review"  # XLIFF 2 has no such state, only sub-states that each tool defines

_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_FINAL_STATES = ("final", "signed-off", "reviewed")
_SUGGESTION_QUALIFIERS = ("fuzzy-match", "id-match", "leveraged-mt", "mt-suggestion", "tm-suggestion")
_CONFIRMED_TRADOS_LEVELS = ("Translated", "ApprovedTranslation", "ApprovedSignOff")
_CONFIRMED_MEMOQ_STATUSES = ("ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread")
_FALSE_VALUES = ("", "0", "false", "no")


class Stage(Enum):
    UNTRANSLATED = auto()
    DRAFT = auto()  # also a rejected translation, and a suggestion that nobody has confirmed
    TRANSLATED = auto()
    FINAL = auto()  # confirmed by a person, so even an empty target is intended


class Status(NamedTuple):
    stage: Stage
    is_locked: bool = False


def get_xliff2_status(segment: Element) -> Status:
    state = segment.get("state")
    if state in _FINAL_STATES:
        return Status(Stage.FINAL)
    if state in _UNTRANSLATED_STATES:
        return Status(Stage.UNTRANSLATED)
    return Status(Stage.DRAFT if segment.get("subState") == NEEDS_REVIEW_SUBSTATE else Stage.TRANSLATED)


def get_xliff1_status(unit: Element, target: Element | None, trados_segment: Element | None) -> Status:
    """A tool's own status takes precedence, because the tool does not update `state`. `trados_segment` is `sdl:seg`."""
    locks = [unit.get(f"{MEMOQ}locked"), unit.get(f"{PHRASE}locked")]
    standard_stage = _get_standard_stage(unit, target)
    stage = standard_stage
    if trados_segment is not None:
        locks.append(trados_segment.get("locked"))
        stage = _get_tool_stage(trados_segment.get("conf", "Unspecified"), "Unspecified", _CONFIRMED_TRADOS_LEVELS)
    elif memoq_status := unit.get(f"{MEMOQ}status"):
        stage = _get_tool_stage(memoq_status, "NotStarted", _CONFIRMED_MEMOQ_STATUSES)
    elif workflow_level := unit.get(f"{PHRASE}confirmed"):
        stage = Stage.DRAFT if workflow_level in _FALSE_VALUES else Stage.FINAL
    is_locked = any((lock or "").lower() not in _FALSE_VALUES for lock in locks)
    return Status(stage, is_locked or standard_stage is Stage.FINAL)


def get_draft_attributes(unit: Element) -> dict[str, str]:
    """Return the attributes of a `trans-unit` that change when it is filled."""
    prefixes = [prefix for prefix, namespace in unit.nsmap.items() if prefix and f"{{{namespace}}}" == MEMOQ]
    return {f"{prefixes[0]}:status": "PreTranslated"} if unit.get(f"{MEMOQ}status") else {}


def _get_tool_stage(value: str, untranslated_value: str, confirmed_values: tuple[str, ...]) -> Stage:
    if value == untranslated_value:
        return Stage.UNTRANSLATED
    return Stage.FINAL if value in confirmed_values else Stage.DRAFT


def _get_standard_stage(unit: Element, target: Element | None) -> Stage:
    attributes = {} if target is None else target.attrib
    state = attributes.get("state") or unit.get("state", "")
    qualifier = attributes.get("state-qualifier", "")
    if unit.get("approved") == "yes" or state in _FINAL_STATES:
        return Stage.FINAL
    if state in _UNTRANSLATED_STATES:
        return Stage.UNTRANSLATED
    is_rejected = qualifier.startswith("rejected-") or "rejected" in state
    # Without a state, approved="no" is how gettext converters record a fuzzy entry.
    needs_review = state.startswith("needs-") or (not state and unit.get("approved") == "no")
    return Stage.DRAFT if is_rejected or needs_review or qualifier in _SUGGESTION_QUALIFIERS else Stage.TRANSLATED
