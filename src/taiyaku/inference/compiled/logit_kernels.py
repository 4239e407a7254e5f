"""Computes one row's logits, with the biases that apply before the softmax, and finds the largest."""

import numpy as np

from taiyaku.inference.backend import MAX_GUIDE_CONTEXT
from taiyaku.inference.compiled.layout import LANE_COUNT, OutputLayer, SearchScratch
from taiyaku.inference.compiled.stage_kernels import Record
from taiyaku.inference.constraints import PHRASE_LOGIT_BIAS
from taiyaku.kernels.compiled import rows
from taiyaku.kernels.compiled.jit import inline_kernel, kernel, select_max, view_floats, view_integers

# Most of int8's error arises in the output layer, so logits within this of the largest are recomputed in float32.
REFINEMENT_MARGIN = np.float32(3)


@kernel
def find_column(output_layer: OutputLayer, sentence: Record, token: int) -> int:
    """Return the index of `token` in the sentence's logits, or -1 if it is not in the shortlist."""
    if output_layer.columns[token] >= 0:
        return output_layer.columns[token]
    extra_ids = view_integers(sentence.extra_ids, sentence.extra_ids_count)
    for index in range(len(extra_ids)):
        if extra_ids[index] == token:
            return len(output_layer.common_ids) + index
    return -1


@inline_kernel
def get_token(output_layer: OutputLayer, sentence: Record, column: int) -> int:
    common_count = len(output_layer.common_ids)
    if column < common_count:
        return output_layer.common_ids[column]
    return view_integers(sentence.extra_ids, sentence.extra_ids_count)[column - common_count]


@inline_kernel
def compute_exact_logit(output_layer: OutputLayer, hidden: np.ndarray, token: int) -> np.float32:
    return rows.dot(hidden, output_layer.weight[token]) + output_layer.bias[token]


@kernel
def complete_logits(
    output_layer: OutputLayer, sentence: Record, hidden: np.ndarray, buffer: np.ndarray, lane_maxima: np.ndarray
) -> np.ndarray:
    """`buffer` starts with the int8 logits of the common tokens. Return all logits, and set `lane_maxima`."""
    column = len(output_layer.common_ids)
    for token in view_integers(sentence.extra_ids, sentence.extra_ids_count):
        buffer[column] = compute_exact_logit(output_layer, hidden, token)
        column += 1
    logits = buffer[: (column + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT]
    rows.fill_row(logits[column:], rows.NEGATIVE_INFINITY)
    _find_lane_maxima(logits, lane_maxima)

    min_refined_logit = rows.find_max(lane_maxima) - REFINEMENT_MARGIN
    for lane in range(LANE_COUNT):
        if lane_maxima[lane] > min_refined_logit:
            for column in range(lane, len(output_layer.common_ids), LANE_COUNT):
                if logits[column] > min_refined_logit:
                    logits[column] = compute_exact_logit(output_layer, hidden, output_layer.common_ids[column])
            lane_maxima[lane] = _find_lane_maximum(logits, lane)
    return logits


@kernel
def add_logit_biases(
    output_layer: OutputLayer, sentence: Record, scratch: SearchScratch, prefix_ids: np.ndarray, logits: np.ndarray
) -> None:
    """Apply the sentence's phrases, guide and bans. `prefix_ids` starts with BOS."""
    if not (sentence.phrase_ids_count or sentence.guide_ids_count or sentence.banned_ids_count):
        return
    biases = scratch.logit_biases
    phrase_ids = view_integers(sentence.phrase_ids, sentence.phrase_ids_count)
    start = 0
    for length in view_integers(sentence.phrase_lengths, sentence.phrase_lengths_count):
        matched_length = _match_phrase(prefix_ids, phrase_ids[start : start + length])
        if matched_length < length:
            biases[find_column(output_layer, sentence, phrase_ids[start + matched_length])] = PHRASE_LOGIT_BIAS
        start += length
    _move_biases(output_layer, sentence, phrase_ids, biases, logits)

    guide_ids = view_integers(sentence.guide_ids, sentence.guide_ids_count)
    guide_biases = view_floats(sentence.guide_biases, len(guide_ids) * (MAX_GUIDE_CONTEXT + 1))
    for position in range(len(guide_ids)):
        column = find_column(output_layer, sentence, guide_ids[position])
        context_length = _count_guide_context(prefix_ids, guide_ids[:position])
        biases[column] = max(biases[column], guide_biases[position * (MAX_GUIDE_CONTEXT + 1) + context_length])
    _move_biases(output_layer, sentence, guide_ids, biases, logits)

    for token in view_integers(sentence.banned_ids, sentence.banned_ids_count):
        column = find_column(output_layer, sentence, token)
        if column >= 0:
            logits[column] = rows.NEGATIVE_INFINITY
    _find_lane_maxima(logits, scratch.lane_maxima)


@kernel
def _move_biases(
    output_layer: OutputLayer, sentence: Record, ids: np.ndarray, biases: np.ndarray, logits: np.ndarray
) -> None:
    """Add each bias once, although `ids` may repeat its token."""
    for token in ids:
        column = find_column(output_layer, sentence, token)
        logits[column] += biases[column]
        biases[column] = 0


@kernel
def _match_phrase(prefix_ids: np.ndarray, phrase: np.ndarray) -> int:
    """Return the phrase's length if it has appeared, or else the most of its first tokens that end `prefix_ids`."""
    for start in range(len(prefix_ids)):
        length = 0
        while (
            length < len(phrase) and start + length < len(prefix_ids) and prefix_ids[start + length] == phrase[length]
        ):
            length += 1
        if length == len(phrase) or start + length == len(prefix_ids):
            return length
    return 0


@inline_kernel
def _count_guide_context(prefix_ids: np.ndarray, preceding_ids: np.ndarray) -> int:
    for count in range(MAX_GUIDE_CONTEXT):
        prefix_index = len(prefix_ids) - 1 - count
        guide_index = len(preceding_ids) - 1 - count
        if prefix_index == 0 or guide_index < 0:
            return count + (prefix_index == 0 and guide_index < 0)
        if prefix_ids[prefix_index] != preceding_ids[guide_index]:
            return count
    return MAX_GUIDE_CONTEXT


@kernel
def _find_lane_maxima(logits: np.ndarray, lane_maxima: np.ndarray) -> None:
    """A lane is every `LANE_COUNT`-th logit. Their maxima are vectorized, and locate the largest without a sort."""
    rows.fill_row(lane_maxima, rows.NEGATIVE_INFINITY)
    for start in range(0, len(logits), LANE_COUNT):
        block = logits[start:]
        for lane in range(len(lane_maxima)):
            lane_maxima[lane] = select_max(lane_maxima[lane], block[lane])


@kernel
def remove_logit(logits: np.ndarray, lane_maxima: np.ndarray, logit: np.float32) -> int:
    """Return the column of `logit`, which is the largest, and replace it by -inf."""
    lane = 0
    while lane < LANE_COUNT - 1 and lane_maxima[lane] != logit:
        lane += 1
    column = lane
    while column < len(logits) - LANE_COUNT and logits[column] != logit:
        column += LANE_COUNT
    logits[column] = rows.NEGATIVE_INFINITY
    lane_maxima[lane] = _find_lane_maximum(logits, lane)
    return column


@inline_kernel
def _find_lane_maximum(logits: np.ndarray, lane: int) -> np.float32:
    lane_logits = logits[lane:]
    maximum = rows.NEGATIVE_INFINITY
    for index in range(len(logits) // LANE_COUNT):
        maximum = select_max(maximum, lane_logits[index * LANE_COUNT])
    return maximum
