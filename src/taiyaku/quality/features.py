"""Per-token features of a sentence pair, for the error detector.

Some words are always hard to predict, so a source token's reverse log-probability is compared with its value under the
model's own translation. The same holds for lexical coverage and for length. Stored detectors depend on the column
order.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.data.sequences import PackedSequences
from taiyaku.inference.backend import InferenceBackend, TokenScores
from taiyaku.inference.requests import build_decoding_options, build_requests
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.placeholder_syntax import find_placeholders
from taiyaku.text.placeholders import mask_pair
from taiyaku.text.spans import Span, locate_pieces
from taiyaku.text.words import find_word_spans
from taiyaku.tokenizers.base import TokenIds


class FeatureColumn(IntEnum):
    """The source's columns that are also read outside the MLP."""

    REVERSE_GAIN = 4
    REVERSE_LOG_PROB = 7
    LOG_CHARACTER_RATIO = 11
    LOG_LENGTH = 12


@dataclass(frozen=True)
class SentenceFeatures:
    """One sentence. The other fields have one row per token."""

    text: str
    ids: list[int]
    word_spans: list[Span]  # of the whole words that the token overlaps
    repeats: np.ndarray  # see `find_repeated_phrases`
    features: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class _ContextScores:
    """A translation of the source, with the source's scores and lexical features given that translation."""

    text: str
    ids: list[int]
    reverse_scores: TokenScores
    source_coverage: np.ndarray


def find_repeated_phrases(words: list[str]) -> np.ndarray:
    """For each word, describe the longest phrase that contains it and that also occurs earlier.

    The columns are the phrase's word count, its character count, and its word count over the distance between them.
    """
    repeats = np.zeros((len(words), 3))
    positions_by_word: dict[str, list[int]] = defaultdict(list)
    match_lengths: dict[int, int] = {}
    for position, word in enumerate(words):
        match_lengths = {
            earlier: min(match_lengths.get(earlier - 1, 0) + 1, position - earlier)
            for earlier in positions_by_word[word]
        }
        positions_by_word[word].append(position)
        if match_lengths:
            length, earlier = max((length, earlier) for earlier, length in match_lengths.items())
            phrase = slice(position + 1 - length, position + 1)
            rows = repeats[phrase]
            rows[rows[:, 0] < length] = (length, sum(map(len, words[phrase])), length / (position - earlier))
    return repeats


def _tokenize_sentence(artifacts: ModelArtifacts, language: str, text: str, masked_text: str) -> SentenceFeatures:
    tokenizer = artifacts.tokenizers[language]
    word_spans = find_word_spans(text, language, artifacts.config.data.pretokenized) or [(0, len(text))]
    word_starts, word_ends = np.array(word_spans).T
    placeholder_texts = (match.text for match in find_placeholders(text) if match.text not in masked_text)
    pieces = (
        next(placeholder_texts, "") if token in artifacts.special_tokens.placeholder_ids else token
        for token in tokenizer.tokenize(masked_text)
    )
    token_word_spans = []
    first_word_indices = []
    for start, end in locate_pieces(text, pieces):
        first_word = min(int(np.searchsorted(word_ends, start, "right")), len(word_spans) - 1)
        last_word = max(first_word, int(np.searchsorted(word_starts, end)) - 1)
        first_word_indices.append(first_word)
        token_word_spans.append((word_spans[first_word][0], word_spans[last_word][1]))
    repeats = find_repeated_phrases([text[start:end].casefold() for start, end in word_spans])
    return SentenceFeatures(text, tokenizer.encode([masked_text])[0], token_word_spans, repeats[first_word_indices])


def extract_features(
    artifacts: ModelArtifacts, backend: InferenceBackend, language_pair: LanguagePair, pairs: list[TextPair]
) -> list[tuple[SentenceFeatures, SentenceFeatures]]:
    """Return the features of each pair's source and translation. Neither may be blank."""
    sources = []
    targets = []
    for source_text, target_text in pairs:
        masked_source, masked_target = mask_pair(source_text, target_text)
        sources.append(_tokenize_sentence(artifacts, language_pair.source, source_text, masked_source))
        targets.append(_tokenize_sentence(artifacts, language_pair.target, target_text, masked_target))
    source_ids = [source.ids for source in sources]
    target_ids = [target.ids for target in targets]

    baselines = _translate_sources(artifacts, backend, language_pair, source_ids)
    reverse_scores = backend.score_tokens(target_ids, source_ids, language_pair.reversed())
    forward_scores = backend.score_tokens(source_ids, target_ids, language_pair)
    source_coverages = _compute_lexical_features(artifacts, language_pair.source, source_ids, target_ids)
    target_coverages = _compute_lexical_features(artifacts, language_pair.target, target_ids, source_ids)
    results = []
    for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
        context = _ContextScores(target.text, target.ids, reverse_scores[index], source_coverages[index])
        results.append(
            _add_features(source, target, context, baselines[index], forward_scores[index], target_coverages[index])
        )
    return results


def _translate_sources(
    artifacts: ModelArtifacts, backend: InferenceBackend, language_pair: LanguagePair, sources: TokenIds
) -> list[_ContextScores]:
    """Return the evidence under the model's own greedy translation of each source."""
    distinct_sources = [list(ids) for ids in dict.fromkeys(map(tuple, sources))]
    requests = build_requests(artifacts, language_pair, distinct_sources)
    options = build_decoding_options(artifacts, language_pair, beam_size=1, penalize_repetition=True)
    translations = [hypotheses[0].ids for hypotheses in backend.generate(requests, options)]
    reverse_scores = backend.score_tokens(translations, distinct_sources, language_pair.reversed())
    coverages = _compute_lexical_features(artifacts, language_pair.source, distinct_sources, translations)
    tokenizer = artifacts.tokenizers[language_pair.target]
    evidence = {
        tuple(source): _ContextScores(tokenizer.decode(ids), ids, scores, coverage)
        for source, ids, scores, coverage in zip(distinct_sources, translations, reverse_scores, coverages, strict=True)
    }
    return [evidence[tuple(source)] for source in sources]


def _add_features(
    source: SentenceFeatures,
    target: SentenceFeatures,
    context: _ContextScores,
    baseline: _ContextScores,
    forward_scores: TokenScores,
    target_coverage: np.ndarray,
) -> tuple[SentenceFeatures, SentenceFeatures]:
    reverse_log_probs = context.reverse_scores.log_probs
    reverse_gains = reverse_log_probs - baseline.reverse_scores.log_probs
    forward_margins = forward_scores.log_probs - forward_scores.max_log_probs
    pair_features = [
        np.log((len(target.text) + 1) / (len(baseline.text) + 1)),
        np.log(len(target.ids) / len(baseline.ids)),
        np.log(len(target.text) / len(source.text)),
        np.log(len(source.ids)),
        reverse_gains.mean(),
        reverse_gains.min(),
        reverse_log_probs.mean(),
        reverse_log_probs.min(),
        forward_margins.mean(),
        forward_margins.min(),
        reverse_log_probs[-1],
        forward_scores.log_probs[-1],
        (context.source_coverage - baseline.source_coverage)[:, 0].mean(),
        target_coverage[:, 0].mean(),
        np.log1p(source.repeats[:, 0].max()),
    ]
    source_columns = [
        context.source_coverage,
        baseline.source_coverage[:, 0],
        *_add_context(reverse_gains),
        reverse_log_probs[:-1],
        context.reverse_scores.max_log_probs[:-1],
    ]
    target_columns = [
        target_coverage,
        np.log1p(target.repeats),
        ~np.isin(target.ids, baseline.ids),
        *_add_context(forward_margins),
        forward_scores.log_probs[:-1],
    ]
    return (
        replace(source, features=_stack_columns(source_columns, pair_features)),
        replace(target, features=_stack_columns(target_columns, pair_features)),
    )


def _compute_lexical_features(
    artifacts: ModelArtifacts, language: str, sentences: TokenIds, other_sentences: TokenIds
) -> list[np.ndarray]:
    """Per token: its log coverage by the other sentence, and its total and highest translation probabilities."""
    lexicon = artifacts.lexicon
    assert lexicon is not None, "only a model with a lexicon has a detector"
    packed = PackedSequences.from_lists(sentences)
    covered, total = lexicon.compute_coverage(language, packed, PackedSequences.from_lists(other_sentences))
    columns = np.column_stack([np.log(covered + 0.01), total, lexicon.probabilities[language][packed.ids, 0]])
    return np.split(columns, packed.offsets[1:])


def _add_context(scores: np.ndarray) -> list[np.ndarray]:
    """Return each token's score, the next token's (EOS for the last), and the previous token's."""
    return [scores[:-1], scores[1:], np.r_[0, scores[:-2]]]


def _stack_columns(token_columns: list[np.ndarray], pair_features: list[float]) -> np.ndarray:
    token_count = len(token_columns[0])
    return np.column_stack([*token_columns, np.tile(pair_features, (token_count, 1))]).astype(np.float32)
