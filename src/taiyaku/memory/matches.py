"""What a translation memory returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

type MatchKind = Literal["exact", "repaired", "fuzzy"]

MIN_SIMILARITY = 50
MAX_INEXACT_SIMILARITY = 99
_FUZZY_BANDS = {85: "85-99%", 70: "70-84%", 0: "under 70%"}
NO_MATCH_BAND = "no match"
BANDS = ("exact", "repaired", *_FUZZY_BANDS.values(), NO_MATCH_BAND)


@dataclass(frozen=True)
class Match:
    """A stored pair. `similarity` is from 0 to 100, and 100 only for an exact match. `origin` names its file.

    `is_excerpt` marks a match with one sentence of a longer stored segment.
    """

    source: str
    target: str
    similarity: int
    origin: str
    kind: MatchKind = "fuzzy"
    is_excerpt: bool = False


def get_band(match: Match | None) -> str:
    if match is None:
        return NO_MATCH_BAND
    if match.kind != "fuzzy":
        return match.kind
    return next(band for minimum, band in _FUZZY_BANDS.items() if match.similarity >= minimum)


def combine_matches(parts: Sequence[tuple[str, Match | None]]) -> Match | None:
    """Return the match of a text from those of its sentences. The similarity is their mean, weighted by length."""
    matches = [match for _, match in parts if match]
    if not matches:
        return None
    weighted_sum = sum(len(sentence) * match.similarity for sentence, match in parts if match)
    is_reused = all(match and match.kind != "fuzzy" for _, match in parts)
    return Match(
        source=" ".join(dict.fromkeys(match.source for match in matches)),
        target=" ".join(dict.fromkeys(match.target for match in matches)),
        similarity=min(MAX_INEXACT_SIMILARITY, weighted_sum // sum(len(sentence) for sentence, _ in parts)),
        origin=", ".join(dict.fromkeys(match.origin for match in matches)),
        kind="repaired" if is_reused else "fuzzy",
        is_excerpt=any(match.is_excerpt for match in matches),
    )


def format_band_counts(counts: Mapping[str, int]) -> str:
    return "Segments by match: " + ", ".join(f"{band} {counts.get(band, 0):,}" for band in BANDS) + "."
