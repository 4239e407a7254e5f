"""Finds omitted, added and unrelated text in any language pair, with a pretrained multilingual encoder."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import regex

from taiyaku.inference.token_encoder import TokenEncoder
from taiyaku.quality.alignment_features import (
    LAYER_NUMBERS,
    ProjectedText,
    compute_text_similarity,
    extract_token_features,
    project_text,
)
from taiyaku.quality.encoded_text import EncodedText, TextEncoder
from taiyaku.quality.encoder_weights import Weights, get_projection
from taiyaku.quality.results import ErrorSpan, Verdict, check_blank_pair, make_span, make_whole_span
from taiyaku.quality.rules.prose import UNSPACED_SCRIPTS
from taiyaku.quality.shifts import MAX_OFFSET, OFFSETS
from taiyaku.quality.token_classifier import compute_sigmoid, compute_token_logits, find_marked_runs, pool_logits
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.text.spans import Span
from taiyaku.utils.progress import progress_bar

ADDITION_LOGIT_PENALTY = 1.3  # translators add words on purpose more often than they omit them
LABEL_TOKENS = 7  # a text up to this length is often a term or a label, which is translated freely
UNRELATED_LABEL_RISK = 0.5
PAIRS_PER_PROGRESS_UPDATE = 64
_WORD_CHARACTERS = rf"(?:(?![{UNSPACED_SCRIPTS}])[\w\u200b])*"
_WORD_END = regex.compile(_WORD_CHARACTERS)
_WORD_START = regex.compile(_WORD_CHARACTERS, regex.REVERSE)

type ProjectedPair = tuple[ProjectedText | None, ProjectedText | None]


def check_with_encoder(
    encoder: TokenEncoder,
    weights: Weights,
    language_pair: LanguagePair,
    pairs: Sequence[TextPair],
    syntaxes: Sequence[PlaceholderSyntax],
) -> tuple[list[Verdict], np.ndarray]:
    """Return the verdicts, and the similarities that `find_shifts` takes."""
    projection = get_projection(weights)
    verdicts = []
    similarities_NK = np.full((len(pairs), len(OFFSETS)), np.nan)
    recent_pairs: deque[ProjectedPair] = deque(maxlen=MAX_OFFSET + 1)
    with progress_bar("Checking", len(pairs)) as progress:
        for index, encoded_pair in enumerate(encode_pairs(encoder, language_pair, pairs, syntaxes)):
            source, translation = (project_text(text, projection) if text.sentences else None for text in encoded_pair)
            if source and translation:
                verdicts.append(judge_pair(weights, pairs[index], encoded_pair, (source, translation)))
            else:
                verdicts.append(check_unencoded_pair(pairs[index], encoded_pair))
            recent_pairs.appendleft((source, translation))
            for distance, (earlier_source, earlier_translation) in enumerate(recent_pairs):
                if translation and earlier_source:
                    similarity = compute_text_similarity(earlier_source, translation)
                    similarities_NK[index, OFFSETS.index(-distance)] = similarity
                if distance and source and earlier_translation:
                    similarity = compute_text_similarity(source, earlier_translation)
                    similarities_NK[index - distance, OFFSETS.index(distance)] = similarity
            if index % PAIRS_PER_PROGRESS_UPDATE == 0:
                progress.update(index / len(pairs), f"{index:,} of {len(pairs):,}")
    return verdicts, similarities_NK


def encode_pairs(
    encoder: TokenEncoder,
    language_pair: LanguagePair,
    pairs: Sequence[TextPair],
    syntaxes: Sequence[PlaceholderSyntax],
) -> Iterator[tuple[EncodedText, EncodedText]]:
    encoded_texts = TextEncoder(encoder, LAYER_NUMBERS).encode_texts(
        (text, language, syntax)
        for pair, syntax in zip(pairs, syntaxes, strict=True)
        for text, language in zip(pair, language_pair, strict=True)
    )
    return zip(encoded_texts, encoded_texts, strict=True)


def judge_pair(
    weights: Weights,
    pair: TextPair,
    encoded_pair: tuple[EncodedText, EncodedText],
    projected_pair: tuple[ProjectedText, ProjectedText],
) -> Verdict:
    """An addition is an omission in the opposite direction, so one classifier finds both."""
    source, translation = projected_pair
    omission_logits = compute_token_logits(weights, "omission", extract_token_features(source, translation))
    addition_logits = compute_token_logits(weights, "omission", extract_token_features(translation, source))
    addition_logits -= ADDITION_LOGIT_PENALTY
    omission_risk = compute_sigmoid(pool_logits(omission_logits))
    addition_risk = compute_sigmoid(pool_logits(addition_logits))
    unrelated_logit = float(describe_relatedness(source, translation) @ weights["unrelated.weight"])
    risk = max(omission_risk, addition_risk, compute_sigmoid(unrelated_logit))
    if unrelated_logit > 0:
        issue = make_whole_span("unrelated", "translation", pair[1])
        is_label = len(source) + len(translation) <= 2 * LABEL_TOKENS
        return Verdict(UNRELATED_LABEL_RISK if is_label else risk, not is_label, [issue], omission_risk)
    issues: list[ErrorSpan] = []
    if pool_logits(omission_logits) > describe_context(source, translation) @ weights["omission.threshold"]:
        spans = find_spans(encoded_pair[0], omission_logits)
        issues += (make_span("omitted", "source", pair[0], span) for span in spans)
    if pool_logits(addition_logits) > describe_context(translation, source) @ weights["omission.threshold"]:
        spans = find_spans(encoded_pair[1], addition_logits)
        issues += (make_span("added", "translation", pair[1], span) for span in spans)
    return Verdict(risk, bool(issues), issues, omission_risk)


def describe_context(text: ProjectedText, other_text: ProjectedText) -> np.ndarray:
    """Return the inputs of the linear threshold for omissions from `text`.

    It rises with the length, so that long texts get no more false positives than short ones. It also rises with the gap
    of `other_text`, which indicates a free translation, or a language that the encoder aligns poorly.
    """
    other_gap = 1 - (text.views[-1] @ other_text.views[-1].T).max(0).mean()
    return np.array([1, np.log(max(len(text), LABEL_TOKENS)), other_gap], np.float32)


def describe_relatedness(source: ProjectedText, translation: ProjectedText) -> np.ndarray:
    """Return the features of the linear classifier for unrelated texts, whose similarity grows with their length."""
    log_length = np.log(min(len(source), len(translation)))
    return np.array([1, compute_text_similarity(source, translation), log_length], np.float32)


def find_spans(text: EncodedText, logits: np.ndarray) -> list[Span]:
    """Return the marked tokens, extended to whole words and joined across spaces."""
    spans: list[Span] = []
    for token_indices in find_marked_runs(text.prose, text.spans, logits):
        start = _WORD_START.match(text.prose, 0, text.spans[token_indices[0]][0]).start()
        end = _WORD_END.match(text.prose, text.spans[token_indices[-1]][1]).end()
        if spans and not text.prose[spans[-1][1] : start].strip():
            start, _ = spans.pop()
        spans.append((start, end))
    return spans


def combine_verdicts(encoder_verdict: Verdict, model_verdict: Verdict) -> Verdict:
    """The encoder is the better judge, so a model adds only the kind of error that the encoder does not look for."""
    repeats = [issue for issue in model_verdict.issues if issue.kind == "repeated"]
    if not repeats:
        return encoder_verdict
    risk = max(encoder_verdict.risk, model_verdict.risk)
    return replace(encoder_verdict, risk=risk, flagged=True, issues=encoder_verdict.issues + repeats)


def check_unencoded_pair(pair: TextPair, encoded_pair: tuple[EncodedText, EncodedText]) -> Verdict:
    """A side has no token outside its placeholders, or is too long."""
    if not all(map(str.strip, pair)):
        return check_blank_pair(*pair)
    if all(text.spans for text in encoded_pair):
        return Verdict(0.0, False, [], judged=False)
    has_words = (any(map(str.isalpha, text.prose)) for text in encoded_pair)
    return check_blank_pair(*(text if is_kept else "" for text, is_kept in zip(pair, has_words, strict=True)))
