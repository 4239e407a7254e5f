"""Finds runs of translations that belong to a neighbouring source, as after a lost or an extra line."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taiyaku.formats.locations import Location
from taiyaku.quality.results import Verdict, make_whole_span
from taiyaku.text.languages import TextPair

OFFSETS = (0, -1, 1, -2, 2, -3, 3)  # from a translation's index to its source's
MAX_OFFSET = max(OFFSETS)
# In units of similarity, which is 0.3 to 0.5 higher for a translation than for an unrelated text.
SWITCH_COST = 0.15
SHIFT_COST = 0.12  # per line


def mark_shifts(
    verdicts: list[Verdict], similarities_NK: np.ndarray, pairs: Sequence[TextPair], locations: Sequence[Location]
) -> list[Verdict]:
    """A shift replaces a verdict's issues, which it explains."""
    verdicts = list(verdicts)
    for index, offset in enumerate(find_shifts(similarities_NK)):
        source, translation = pairs[index]
        if offset and source != pairs[index + offset][0]:
            message = f"This translates the source at {locations[index + offset]}."
            issue = make_whole_span("shifted", "translation", translation, message)
            verdicts[index] = replace(verdicts[index], issues=[]).add_issues([issue])
    return verdicts


def find_shifts(similarities_NK: np.ndarray) -> np.ndarray:
    """Return each translation's offset on the Viterbi path, or 0 where its own source is clearly the better match.

    Column k compares each translation with the source at `OFFSETS[k]`, and is NaN where either is missing or blank.
    """
    own_similarities = similarities_NK[:, :1]
    is_shifted_K = np.array(OFFSETS) != 0
    gains_NK = np.nan_to_num(similarities_NK - own_similarities) - SHIFT_COST * is_shifted_K
    states = np.arange(len(OFFSETS))
    scores_K = -SWITCH_COST * is_shifted_K
    previous_states_NK = np.zeros(gains_NK.shape, np.int8)
    for index, gains_K in enumerate(gains_NK):
        switched_score = scores_K.max() - SWITCH_COST
        previous_states_NK[index] = np.where(scores_K >= switched_score, states, scores_K.argmax())
        scores_K = np.maximum(scores_K, switched_score) + gains_K
    state = int((scores_K - SWITCH_COST * is_shifted_K).argmax())
    offsets = np.zeros(len(gains_NK), int)
    for index in reversed(range(len(gains_NK))):
        if gains_NK[index, state] > -SWITCH_COST - SHIFT_COST and not np.isnan(similarities_NK[index, state]):
            offsets[index] = OFFSETS[state]
        state = previous_states_NK[index, state]
    return offsets
