"""One step of beam search for one sentence. Without pruning, it gives the results of `inference.beam_search`."""

import numpy as np

from taiyaku.inference.compiled.layout import NodeCache, OutputLayer, SearchScratch, Workspace
from taiyaku.inference.compiled.logit_kernels import get_token, remove_logit
from taiyaku.inference.compiled.node_kernels import add_node, release_node
from taiyaku.inference.compiled.stage_kernels import Record
from taiyaku.inference.constraints import PLACEHOLDER_SCORE_BIAS
from taiyaku.kernels.compiled import rows
from taiyaku.kernels.compiled.jit import inline_kernel, kernel, view_integers

# An EOS before `min_search_length` prunes less, because reranking needs the longer hypotheses, which omit less.
EARLY_EOS_THRESHOLD_FACTOR = np.float32(2)


@kernel
def collect_candidates(
    output_layer: OutputLayer,
    sentence: Record,
    scratch: SearchScratch,
    prefix_ids: np.ndarray,
    logits: np.ndarray,
    parent: tuple[int, np.float32],
    count: int,
) -> int:
    """Merge the best extensions of `parent`, a node and its log-probability, into the first `count` candidates.

    Return their new count. This overwrites `logits`.
    """
    parent_node, parent_log_prob = parent
    # At most `beam_size` candidates are EOS, so twice that many always leaves a full beam.
    candidates = scratch.candidates[: 2 * sentence.beam_size]
    threshold = sentence.prune_threshold
    maximum = rows.find_max(scratch.lane_maxima)
    offset = parent_log_prob - maximum - rows.log(rows.sum_exponentials(logits, maximum))

    # EOS cannot be the first token, and is the only token past `max_length`.
    length = len(prefix_ids)
    is_too_long = length > sentence.max_length
    for index in range(0 if length > 1 else 1, 1 if is_too_long else len(output_layer.offered_ids)):
        token = output_layer.offered_ids[index]
        log_prob = logits[output_layer.columns[token]] + offset - _compute_repeat_penalty(sentence, prefix_ids, token)
        is_early_eos = index == 0 and length <= sentence.min_search_length
        margin = EARLY_EOS_THRESHOLD_FACTOR * threshold if is_early_eos else threshold
        count = _insert_candidate(candidates, count, sentence, parent_node, token, log_prob, margin)
    if is_too_long:
        return count

    placeholder_ids = view_integers(sentence.placeholder_ids, sentence.placeholder_ids_count)
    for index in range(len(placeholder_ids)):
        # Of a placeholder that is required n times, the k-th entry offers the k-th occurrence.
        token = placeholder_ids[index]
        if _count_token(prefix_ids, token) == _count_token(placeholder_ids[:index], token):
            log_prob = logits[output_layer.columns[token]] + offset + np.float32(PLACEHOLDER_SCORE_BIAS)
            count = _insert_candidate(candidates, count, sentence, parent_node, token, log_prob, threshold)

    # One spare candidate replaces a best token that the repetition penalty removes.
    remaining_count = sentence.beam_size + (sentence.repeat_penalty > 0)
    while remaining_count:
        logit = rows.find_max(scratch.lane_maxima)
        if logit + offset <= _get_min_log_prob(candidates, count, sentence):
            break
        token = get_token(output_layer, sentence, remove_logit(logits, scratch.lane_maxima, logit))
        if not _count_token(output_layer.reserved_ids, token):
            log_prob = logit + offset - _compute_repeat_penalty(sentence, prefix_ids, token)
            count = _insert_candidate(candidates, count, sentence, parent_node, token, log_prob, threshold)
            remaining_count -= 1
    return count


@inline_kernel
def _count_token(ids: np.ndarray, token: int) -> int:
    count = 0
    for other_token in ids:
        count += other_token == token
    return count


@kernel
def _compute_repeat_penalty(sentence: Record, prefix_ids: np.ndarray, token: int) -> np.float32:
    if sentence.repeat_penalty == 0:
        return rows.ZERO
    last_token = prefix_ids[len(prefix_ids) - 1]
    repeat_count = np.int64(token == last_token)
    for index in range(len(prefix_ids) - 1):
        repeat_count += prefix_ids[index] == last_token and prefix_ids[index + 1] == token
    return sentence.repeat_penalty * np.float32(max(0, repeat_count - sentence.free_repeats))


@inline_kernel
def _get_min_log_prob(candidates: np.ndarray, count: int, sentence: Record) -> np.float32:
    """A new candidate must exceed this."""
    return candidates[count - 1].log_prob if count == len(candidates) else sentence.pruning_bound


@kernel
def _insert_candidate(
    candidates: np.ndarray,
    count: int,
    sentence: Record,
    parent: int,
    token: int,
    log_prob: np.float32,
    margin: np.float32,
) -> int:
    """The new candidate prunes those that are more than `margin` below it."""
    if log_prob <= _get_min_log_prob(candidates, count, sentence):
        return count
    sentence.pruning_bound = max(sentence.pruning_bound, log_prob - margin)
    count = min(count + 1, len(candidates))
    index = count - 1
    while index and candidates[index - 1].log_prob < log_prob:
        candidates[index] = candidates[index - 1]
        index -= 1
    candidates[index].parent = parent
    candidates[index].token = token
    candidates[index].log_prob = log_prob
    while count > 1 and candidates[count - 1].log_prob < sentence.pruning_bound:
        count -= 1
    return count


@kernel
def advance_beam(workspace: Workspace, slot: int, candidate_count: int, length: int, eos_id: int) -> None:
    """Finish or continue the best candidates, each of `length` tokens, and decide whether the sentence is done."""
    sentence = workspace.batch.sentences[slot]
    cache = workspace.batch.target_cache
    beam = workspace.beams[slot]
    sentence.pruning_bound = rows.NEGATIVE_INFINITY
    is_pruned = sentence.prune_threshold < np.inf
    live_count = 0
    for rank in range(candidate_count):
        candidate = workspace.search_scratch.candidates[rank]
        if candidate.token == eos_id:
            if rank < sentence.beam_size:
                _finish_hypothesis(workspace, cache, sentence, candidate, length)
        elif live_count < sentence.beam_size:
            if is_pruned and _has_same_bigram(cache.nodes, beam[:live_count], candidate):
                continue
            beam[live_count] = add_node(cache, candidate.parent, candidate.token)
            cache.nodes[beam[live_count]].log_prob = candidate.log_prob
            live_count += 1
    end_row = sentence.first_row + sentence.row_count
    for row in range(end_row - sentence.live_count, end_row):
        release_node(cache, workspace.batch.nodes[row])
    sentence.live_count = live_count
    if not live_count:
        sentence.is_done = True
        return

    # The best is final once no live hypothesis could pass it, even with a few more tokens at no cost.
    free_token_count = sentence.beam_size // 2 if sentence.finished_count < sentence.beam_size else 0
    min_log_prob = sentence.best_score * np.float32(length + free_token_count) ** sentence.length_penalty
    if length > sentence.min_search_length:
        sentence.is_best_final |= cache.nodes[beam[0]].log_prob <= min_log_prob
        # With pruning, the same bound applies to each hypothesis, unless the caller asked for alternatives.
        if is_pruned and sentence.min_hypothesis_count == 1:
            while sentence.live_count and cache.nodes[beam[sentence.live_count - 1]].log_prob <= min_log_prob:
                sentence.live_count -= 1
                release_node(cache, beam[sentence.live_count])
    has_min_hypotheses = sentence.is_best_final and sentence.finished_count >= sentence.min_hypothesis_count
    sentence.is_done = has_min_hypotheses or not sentence.live_count


@inline_kernel
def _has_same_bigram(nodes: np.ndarray, better_nodes: np.ndarray, candidate: Record) -> bool:
    """Recombination: a hypothesis that ends like a better one will continue like it, and stay below it."""
    previous_token = nodes[candidate.parent].token
    for node in better_nodes:
        if nodes[node].token == candidate.token and nodes[nodes[node].parent].token == previous_token:
            return True
    return False


@kernel
def _finish_hypothesis(
    workspace: Workspace, cache: NodeCache, sentence: Record, candidate: Record, length: int
) -> None:
    score = candidate.log_prob / np.float32(length) ** sentence.length_penalty
    # Searching on for more hypotheses must not change the first result.
    if sentence.is_best_final and score > sentence.best_score:
        return
    sentence.finished_count += 1
    sentence.best_score = max(sentence.best_score, score)
    status = workspace.status[0]
    node = candidate.parent
    for index in range(length - 2, -1, -1):
        workspace.result_tokens[status.result_token_count + index] = cache.nodes[node].token
        node = cache.nodes[node].parent
    status.result_token_count += length - 1
    add_result(workspace.results, status, sentence.request_id, length - 1, candidate.log_prob, score)


@inline_kernel
def add_result(
    results: np.ndarray, status: Record, request_id: int, length: int, log_prob: np.float32, score: np.float32
) -> None:
    result = results[status.result_count]
    result.request_id = request_id
    result.length = length
    result.log_prob = log_prob
    result.score = score
    status.result_count += 1
