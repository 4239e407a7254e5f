"""Beam search for one sentence in plain Python: the oracle for the semantics of every backend's search."""

from itertools import pairwise

import torch

from taiyaku.data.batching import pad_sequences
from taiyaku.inference.backend import MAX_GUIDE_CONTEXT, Hypothesis
from taiyaku.inference.constraints import PHRASE_LOGIT_BIAS, PLACEHOLDER_SCORE_BIAS, get_free_repeats, get_offered_ids

BOS = "BOS"


@torch.no_grad()
def compute_next_logits(model, request, prefixes):
    """Run the whole of each prefix under teacher forcing, so that no cache is involved."""
    sources = pad_sequences([request.source_ids] * len(prefixes), model.special_tokens, model.device)
    targets = pad_sequences(prefixes, model.special_tokens, model.device)
    output = model.decode_teacher_forced(request.language_pair, model.encode(request.language_pair, sources), targets)
    weight, bias = model.get_output_projection(request.language_pair.target)
    return (output.hidden_states_NTD[:, -1] @ weight.T + bias).cpu()


def ends_with(sequence, suffix):
    return not suffix or sequence[-len(suffix) :] == suffix


def list_logit_biases(request, prefix):
    phrase_biases = {}
    for phrase in request.biased_phrases:
        if not any(ends_with(prefix[:end], phrase) for end in range(len(prefix) + 1)):
            matched_length = max(size for size in range(len(phrase)) if ends_with(prefix, phrase[:size]))
            phrase_biases[phrase[matched_length]] = PHRASE_LOGIT_BIAS
    guide_biases = {}
    for position, token in enumerate(request.guide.ids if request.guide else ()):
        context = [BOS, *request.guide.ids[:position]]
        sizes = range(min(len(context), MAX_GUIDE_CONTEXT) + 1)
        size = max(size for size in sizes if ends_with([BOS, *prefix], context[len(context) - size :]))
        guide_biases[token] = max(guide_biases.get(token, 0), float(request.guide.biases[position, size]))
    return [*phrase_biases.items(), *guide_biases.items()]


def score_next_tokens(model, artifacts, request, options, prefix, logits):
    """Return each candidate token's log-probability plus its biases. This overwrites `logits`."""
    special_tokens = artifacts.special_tokens
    for token, bias in list_logit_biases(request, prefix):
        logits[token] += bias
    logits[list(options.banned_ids)] = -torch.inf
    log_probs = logits.log_softmax(0).tolist()
    ordinary_ids = [token for token in range(len(log_probs)) if token not in special_tokens.reserved_ids]
    if not options.sampling:
        ordinary_ids.sort(key=lambda token: -log_probs[token])
        ordinary_ids = ordinary_ids[: options.beam_size + bool(options.repeat_penalty)]

    scores = {}
    inputs = [model.get_start_id(request.language_pair), *prefix]
    bigrams = list(pairwise(inputs))
    free_repeats = get_free_repeats(request, options)
    for token in get_offered_ids(artifacts, request.language_pair) + ordinary_ids:
        repeat_count = bigrams.count((inputs[-1], token)) + (token == inputs[-1])
        scores[token] = log_probs[token] - options.repeat_penalty * max(0, repeat_count - free_repeats)
    for token, required_count in request.required_counts.items():
        if prefix.count(token) < required_count:
            scores[token] = log_probs[token] + PLACEHOLDER_SCORE_BIAS
    if not prefix:
        del scores[special_tokens.eos_id]
    if len(prefix) == request.max_length:
        return {special_tokens.eos_id: scores[special_tokens.eos_id]}
    return {token: score for token, score in scores.items() if score > -torch.inf}


def search_reference(model, artifacts, request, options):
    beam_size = options.beam_size
    eos_id = artifacts.special_tokens.eos_id
    beam = [(0.0, [])]
    finished = []
    best_score = -torch.inf
    is_best_final = False
    length = 0
    while beam and not (is_best_final and len(finished) >= options.min_hypothesis_count):
        length += 1
        all_logits = compute_next_logits(model, request, [prefix for _, prefix in beam])
        extensions = [
            (log_prob + score, [*prefix, token])
            for (log_prob, prefix), logits in zip(beam, all_logits, strict=True)
            for token, score in score_next_tokens(model, artifacts, request, options, prefix, logits).items()
        ]
        extensions.sort(key=lambda extension: -extension[0])
        for log_prob, ids in extensions[:beam_size]:
            score = log_prob / length**options.length_penalty
            if ids[-1] == eos_id and not (is_best_final and score > best_score):
                finished.append(Hypothesis(ids[:-1], log_prob, score))
                best_score = max(best_score, score)
        beam = [(log_prob, ids) for log_prob, ids in extensions if ids[-1] != eos_id][:beam_size]
        if beam and length > request.min_search_length:
            free_token_count = beam_size // 2 if len(finished) < beam_size else 0
            is_best_final |= beam[0][0] / (length + free_token_count) ** options.length_penalty <= best_score
    return sorted(finished, key=lambda hypothesis: -hypothesis.score)
