"""The data that Python and the kernels share. Each tuple holds only arrays, integers and such tuples."""

from typing import NamedTuple

import numpy as np

from taiyaku.config.schema import MAX_POSITIONS
from taiyaku.kernels.compiled.int8 import RuntimeAddresses

MAX_ROWS = MAX_POSITIONS  # tokens in one pass of a stage, which must hold any source and any beam
MAX_SENTENCES = 128  # active at once in one workspace
OUTPUT_TILE_ROWS = 96  # rows whose logits are computed at once
LANE_COUNT = 64  # logits are padded to a multiple of this
NO_NODE = -1
END_OF_RESULTS = -1  # the `length` of the result that marks a finished sentence


def _make_record_type(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()] + [(name, np.float32) for name in floats.split()]
    return np.dtype(fields, align=True)


OPERAND = _make_record_type("register column width stride")
# `parameters` is the address of `parameter_count` floats.
INSTRUCTION = _make_record_type("opcode first_operand parameters parameter_count session head_count", "scalar")
# A token. It is released when its reference count, from children and from the beam, falls to 0.
NODE = _make_record_type("parent reference_count token position", "log_prob")
# Nodes from `allocated_count` on have never been used. Released ones are linked by `parent` from `first_free`.
CACHE_COUNTERS = _make_record_type("first_free allocated_count reserved_count")
CANDIDATE = _make_record_type("parent token", "log_prob")
RESULT = _make_record_type("request_id length", "log_prob score")
# The kernels return after `finish_quota` sentences, or after the current step once `is_interrupted` is set.
STATUS = _make_record_type(
    "error is_interrupted finish_quota waiting_count admitted_count active_count result_count result_token_count"
)

# Each of these is the address of an int32 array, whose length is in the field of the same name plus "_count".
SEQUENCE_FIELDS = (
    "source_ids",
    "forced_ids",  # the decoder's inputs before search begins
    "label_ids",  # the tokens to score, which are the last `forced_ids` and EOS; empty for search
    "placeholder_ids",  # each as many times as it is required
    "banned_ids",
    "extra_ids",  # the sentence's own part of its shortlist, sorted
    "phrase_ids",
    "phrase_lengths",
    "guide_ids",
)
# Each of these is the address of a float32 array, or 0.
BUFFER_FIELDS = "input_vectors guide_biases layer_outputs token_scores attention"
SENTENCE = _make_record_type(
    " ".join(f"{name} {name}_count" for name in SEQUENCE_FIELDS)
    + f" {BUFFER_FIELDS} request_id reserved_node_count beam_size max_length min_hypothesis_count free_repeats"
    + " position live_count first_row row_count finished_count is_best_final is_done",
    "min_search_length length_penalty repeat_penalty prune_threshold pruning_bound best_score",
)


class BoundStage(NamedTuple):
    instructions: np.ndarray
    operands: np.ndarray
    outputs: np.ndarray


class OutputLayer(NamedTuple):
    """Its int8 matrix has a column for each of `common_ids`. A sentence's `extra_ids` follow them, in float32."""

    session: int
    coefficients: np.ndarray
    common_ids: np.ndarray
    columns: np.ndarray  # by token id, or -1
    weight: np.ndarray
    bias: np.ndarray
    reserved_ids: np.ndarray
    offered_ids: np.ndarray  # the reserved tokens that any sentence may emit, EOS first


class Network(NamedTuple):
    runtime: RuntimeAddresses
    encoder: BoundStage
    decoder: BoundStage
    output_layer: OutputLayer
    is_recurrent: int


class NodeCache(NamedTuple):
    """Keys, values and recurrent states by node. A hypothesis is a chain of nodes, so reordering copies nothing."""

    values: np.ndarray
    nodes: np.ndarray
    counters: np.ndarray


class Batch(NamedTuple):
    """The rows of one pass. A slot is an index into `sentences`."""

    sentences: np.ndarray
    slots: np.ndarray  # by row
    nodes: np.ndarray  # by row
    prefix_nodes: np.ndarray  # by row and position
    source_nodes: np.ndarray  # by slot and position
    source_cache: NodeCache
    target_cache: NodeCache


class Scratch(NamedTuple):
    registers: np.ndarray
    quantized_inputs: np.ndarray
    input_ranges: np.ndarray
    products: np.ndarray
    row_buffer: np.ndarray  # one row's attention scores, gates or logits
    tensor_handles: np.ndarray


class SearchScratch(NamedTuple):
    prefix_ids: np.ndarray
    logit_biases: np.ndarray  # by column; all 0 between rows
    lane_maxima: np.ndarray
    candidates: np.ndarray


class Workspace(NamedTuple):
    """The memory of one thread."""

    status: np.ndarray
    waiting: np.ndarray
    slot_order: np.ndarray  # a permutation that starts with the active slots
    beams: np.ndarray  # by slot, the last node of each live hypothesis, best first
    results: np.ndarray
    result_tokens: np.ndarray
    batch: Batch
    scratch: Scratch
    search_scratch: SearchScratch
