"""Why a training pair is dropped."""

from enum import IntEnum

from taiyaku.config.schema import DataConfig


class DropReason(IntEnum):
    """The lowercase names are the values of `reason` in the file of dropped pairs."""

    NONE = 0
    BLANK = 1
    DUPLICATE = 2
    UNTRANSLATED = 3
    MISALIGNED = 4
    LENGTH_RATIO = 5
    HOLDOUT = 6
    MAX_LENGTH = 7
    MAX_PAIRS = 8


CLEANING_REASONS = [DropReason.DUPLICATE, DropReason.UNTRANSLATED, DropReason.MISALIGNED, DropReason.LENGTH_RATIO]


def get_reason_descriptions(config: DataConfig) -> dict[DropReason, str]:
    """Return the phrases that follow "Dropped N"."""
    return {
        DropReason.BLANK: "with a blank side",
        DropReason.DUPLICATE: "duplicating an earlier pair",
        DropReason.UNTRANSLATED: "whose target is an untranslated copy of the source",
        DropReason.MISALIGNED: "whose target does not translate the source (misaligned)",
        DropReason.LENGTH_RATIO: "with an extreme length ratio",
        DropReason.HOLDOUT: "held out as the dev set",
        DropReason.MAX_LENGTH: f"over {config.max_length} tokens (data.max_length)",
        DropReason.MAX_PAIRS: "past data.max_pairs",
    }
