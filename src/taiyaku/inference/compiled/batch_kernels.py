"""Continuous batching: each step advances every active sentence, and waiting ones replace those that finish."""

import numpy as np

from taiyaku.inference.compiled.beam_kernels import add_result, advance_beam, collect_candidates
from taiyaku.inference.compiled.layout import (
    END_OF_RESULTS,
    MAX_ROWS,
    MAX_SENTENCES,
    NO_NODE,
    OUTPUT_TILE_ROWS,
    Network,
    Workspace,
)
from taiyaku.inference.compiled.logit_kernels import add_logit_biases, complete_logits
from taiyaku.inference.compiled.node_kernels import extend_chain, list_chain, release_node
from taiyaku.inference.compiled.stage_kernels import (
    Record,
    dequantize_product,
    get_columns,
    get_row,
    multiply_rows,
    run_stage,
)
from taiyaku.kernels.compiled import rows
from taiyaku.kernels.compiled.jit import inline_kernel, kernel, view_floats, view_integers

# Multiplication is near its peak speed from about this many rows. More would delay a request that arrives later.
MIN_BATCH_ROWS = 48
TARGET_BATCH_ROWS = 64
MAX_ENCODER_ROWS = 256  # unless one source is longer


@kernel
def run_until_report(argument: tuple[Network, Workspace]) -> None:
    """Run until Python has to read results or to supply requests."""
    network, workspace = argument
    status = workspace.status[0]
    while True:
        _admit_sentences(network, workspace)
        if not status.error:
            _decode_step(network, workspace)
        _remove_done_sentences(workspace)
        is_drained = status.admitted_count == status.waiting_count and (status.waiting_count or not status.active_count)
        is_full = (
            2 * status.result_count > len(workspace.results)
            or 2 * status.result_token_count > len(workspace.result_tokens)
        )  # fmt: skip
        if status.error or status.is_interrupted or status.finish_quota <= 0 or is_drained or is_full:
            return


@inline_kernel
def _count_rows(network: Network, sentence: Record) -> int:
    """Return the rows of the sentence's next step. A Transformer reads all its forced tokens at once."""
    forced_count = sentence.forced_ids_count - sentence.position
    if forced_count <= 0:
        return sentence.live_count
    return 1 if network.is_recurrent else forced_count


@kernel
def _admit_sentences(network: Network, workspace: Workspace) -> None:
    """Move waiting sentences to free slots, and encode them."""
    status = workspace.status[0]
    batch = workspace.batch
    decoder_row_count = 0
    for slot in workspace.slot_order[: status.active_count]:
        decoder_row_count += _count_rows(network, batch.sentences[slot])
    if decoder_row_count >= MIN_BATCH_ROWS:
        return

    first_admitted = status.active_count
    source_counters = batch.source_cache.counters[0]
    target_counters = batch.target_cache.counters[0]
    row_count = 0
    while status.admitted_count < status.waiting_count and decoder_row_count < TARGET_BATCH_ROWS:
        request = workspace.waiting[status.admitted_count]
        if (
            status.active_count == MAX_SENTENCES
            or (row_count and row_count + request.source_ids_count > MAX_ENCODER_ROWS)
            or source_counters.reserved_count + request.source_ids_count > len(batch.source_cache.nodes)
            or target_counters.reserved_count + request.reserved_node_count > len(batch.target_cache.nodes)
        ):
            break
        slot = workspace.slot_order[status.active_count]
        batch.sentences[slot] = request
        status.admitted_count += 1
        status.active_count += 1
        source_counters.reserved_count += request.source_ids_count
        target_counters.reserved_count += request.reserved_node_count
        decoder_row_count += max(request.beam_size, _count_rows(network, request))
        node = NO_NODE
        for token in view_integers(request.source_ids, request.source_ids_count):
            node = extend_chain(batch.source_cache, node, token)
            batch.nodes[row_count] = node
            batch.slots[row_count] = slot
            row_count += 1
        list_chain(batch.source_cache.nodes, node, batch.source_nodes[slot])
        workspace.beams[slot, 0] = NO_NODE
    if row_count:
        status.error = run_stage(
            network.runtime, network.encoder, batch, batch.source_cache, workspace.scratch, row_count
        )
    for slot in workspace.slot_order[first_admitted : status.active_count]:
        if batch.sentences[slot].layer_outputs:
            _copy_layer_outputs(network, workspace, slot)


@kernel
def _copy_layer_outputs(network: Network, workspace: Workspace, slot: int) -> None:
    """Write the encoder's outputs by layer and position, and finish the sentence."""
    batch = workspace.batch
    sentence = batch.sentences[slot]
    address = sentence.layer_outputs
    for operand in network.encoder.outputs:
        for node in batch.source_nodes[slot][: sentence.source_ids_count]:
            outputs = view_floats(address, operand.width)
            rows.copy_row(get_columns(batch.source_cache.values, operand, node), outputs)
            address += outputs.size * outputs.itemsize
    sentence.live_count = 0
    sentence.is_done = True


@kernel
def _gather_rows(network: Network, workspace: Workspace) -> int:
    """Fill the batch with the next rows of each active sentence that fits, and return their count."""
    batch = workspace.batch
    cache = batch.target_cache
    row_count = 0
    for slot in workspace.slot_order[: workspace.status[0].active_count]:
        sentence = batch.sentences[slot]
        sentence_row_count = _count_rows(network, sentence)
        if row_count + sentence_row_count > MAX_ROWS:
            continue
        sentence.first_row = row_count
        sentence.row_count = sentence_row_count
        beam = workspace.beams[slot]
        forced_ids = view_integers(sentence.forced_ids, sentence.forced_ids_count)
        is_forced = sentence.position < len(forced_ids)
        for index in range(sentence_row_count):
            if is_forced:
                beam[0] = extend_chain(cache, beam[0], forced_ids[sentence.position + index])
            batch.nodes[row_count] = beam[0 if is_forced else index]
            batch.slots[row_count] = slot
            list_chain(cache.nodes, batch.nodes[row_count], batch.prefix_nodes[row_count])
            row_count += 1
        sentence.position += sentence_row_count if is_forced else 1
    return row_count


@kernel
def _decode_step(network: Network, workspace: Workspace) -> None:
    status = workspace.status[0]
    batch = workspace.batch
    scratch = workspace.scratch
    search_scratch = workspace.search_scratch
    output_layer = network.output_layer
    row_count = _gather_rows(network, workspace)
    if row_count:
        status.error = run_stage(network.runtime, network.decoder, batch, batch.target_cache, scratch, row_count)

    common_count = len(output_layer.common_ids)
    candidate_count = 0
    for row in range(row_count):
        hidden = network.decoder.outputs[0]
        if row % OUTPUT_TILE_ROWS == 0 and not status.error:
            row_range = (row, min(row + OUTPUT_TILE_ROWS, row_count))
            status.error = multiply_rows(
                network.runtime, scratch, output_layer.session, hidden, row_range, common_count
            )
        if status.error:
            return
        sentence = batch.sentences[batch.slots[row]]
        node = batch.target_cache.nodes[batch.nodes[row]]
        # The tokens before this position are the model's prompt.
        start_position = sentence.forced_ids_count - max(1, sentence.label_ids_count)
        if node.position < start_position:
            continue
        dequantize_product(
            scratch, row % OUTPUT_TILE_ROWS, output_layer.coefficients, scratch.row_buffer[:common_count]
        )
        hidden_row = get_row(scratch.registers, hidden, row)
        logits = complete_logits(output_layer, sentence, hidden_row, scratch.row_buffer, search_scratch.lane_maxima)
        length = node.position - start_position + 1
        if sentence.label_ids_count:
            _score_label(sentence, logits, length - 1)
            continue

        prefix_ids = search_scratch.prefix_ids[:length]
        for index in range(length):
            prefix_ids[index] = batch.target_cache.nodes[batch.prefix_nodes[row, start_position + index]].token
        add_logit_biases(output_layer, sentence, search_scratch, prefix_ids, logits)
        parent = (batch.nodes[row], node.log_prob)
        candidate_count = collect_candidates(
            output_layer, sentence, search_scratch, prefix_ids, logits, parent, candidate_count
        )
        if row == sentence.first_row + sentence.row_count - 1:
            advance_beam(workspace, batch.slots[row], candidate_count, length, output_layer.offered_ids[0])
            candidate_count = 0


@kernel
def _score_label(sentence: Record, logits: np.ndarray, index: int) -> None:
    """Write the log-probability of label `index`, and the highest one. `logits` covers the whole vocabulary."""
    label_count = sentence.label_ids_count
    maximum = rows.find_max(logits)
    log_total = rows.log(rows.sum_exponentials(logits, maximum))
    scores = view_floats(sentence.token_scores, 2 * label_count)
    scores[index] = logits[view_integers(sentence.label_ids, label_count)[index]] - maximum - log_total
    scores[label_count + index] = -log_total
    sentence.is_done = index == label_count - 1


@kernel
def _remove_done_sentences(workspace: Workspace) -> None:
    status = workspace.status[0]
    batch = workspace.batch
    order = workspace.slot_order
    kept_count = 0
    for index in range(status.active_count):
        slot = order[index]
        sentence = batch.sentences[slot]
        if not sentence.is_done:
            order[index] = order[kept_count]
            order[kept_count] = slot
            kept_count += 1
            continue
        for node in workspace.beams[slot][: sentence.live_count]:
            release_node(batch.target_cache, node)
        release_node(batch.source_cache, batch.source_nodes[slot, sentence.source_ids_count - 1])
        batch.source_cache.counters[0].reserved_count -= sentence.source_ids_count
        batch.target_cache.counters[0].reserved_count -= sentence.reserved_node_count
        add_result(workspace.results, status, sentence.request_id, END_OF_RESULTS, rows.ZERO, rows.ZERO)
        status.finish_quota -= 1
    status.active_count = kept_count
