"""Turns a sentence's fuzzy matches into a `Guide`, which biases search toward their n-grams (Zhang et al. 2018).

A token of a match's target keeps its bias unless it translates something that changed. Two signals show that: the
model finds the token less probable under the new source than under the stored one, or the lexicon links it to a
source token that the new sentence lacks.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import MAX_GUIDE_CONTEXT, Guide, Hypothesis, InferenceBackend, TokenScores
from taiyaku.memory.index import split_match_words
from taiyaku.memory.matches import MIN_SIMILARITY, Match
from taiyaku.text.languages import LanguagePair
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholder_syntax import FIELD_MARKER_PATTERN, find_placeholders
from taiyaku.text.placeholders import SENTINEL_CHARACTERS, TAG_SENTINELS
from taiyaku.text.spans import locate_pieces, replace_spans
from taiyaku.text.strings import prepare_training_pair
from taiyaku.translation.segment import Segment

# Biases are in nats. The constants were tuned on the dev sets of LibreOffice, Tatoeba and Multi30k.
MIN_BIAS = 0.5  # at `MIN_SIMILARITY`. More helps consistent interface text, but harms free translations
MAX_BIAS = 9.0  # at a similarity of 100
RANK_DECAY = 0.8  # for each match after the best
CONTEXT_WEIGHTS = (0.1, 0.5, 0.8, 1.0)  # by the number of preceding tokens that agree with the match
ERROR_WEIGHT = 0.25  # the relative gain per nat by which the model misses a token of the stored pair
MAX_ERROR = 6.0
CHANGE_TEMPERATURE = 6.0  # a token that loses this many nats under the new source keeps 1/e of its bias
ALIGNMENT_SMOOTHING = 0.1
MIN_CLOSE_SIMILARITY = 85
OMISSION_WEIGHT = 1.2  # of the bias of each token that a reranked hypothesis lacks
MIN_GUIDE_SCALE = 0.25
MAX_MATCH_TOKENS = 400

_QUESTION_MARK = re.compile("[?？؟]")
_SENTINEL_CLASSES = {
    ord(sentinel): "\ue008" if sentinel in TAG_SENTINELS else "\ue000" for sentinel in SENTINEL_CHARACTERS
}


class _EncodedMatch(NamedTuple):
    segment_index: int
    match: Match
    rank: int
    source_ids: list[int]
    target_ids: list[int]


class GuideBuilder:
    def __init__(self, artifacts: ModelArtifacts, backend: InferenceBackend, language_pair: LanguagePair) -> None:
        self.artifacts = artifacts
        self.backend = backend
        self.language_pair = language_pair
        self.source_tokenizer = artifacts.tokenizers[language_pair.source]
        self.target_tokenizer = artifacts.tokenizers[language_pair.target]

    def build_guides(self, segments: Sequence[Segment]) -> list[Guide | None]:
        """Return a guide for each segment that has `matches`."""
        encoded_matches = [
            encoded
            for index, segment in enumerate(segments)
            for rank, match in enumerate(segment.matches)
            if (encoded := self._encode_match(index, segment, rank, match))
        ]
        sources = [encoded.source_ids for encoded in encoded_matches]
        sources += [segments[encoded.segment_index].source_ids for encoded in encoded_matches]
        targets = [encoded.target_ids for encoded in encoded_matches]
        scores = self.backend.score_tokens(sources, 2 * targets, self.language_pair)
        parts: list[list[Guide]] = [[] for _ in segments]
        for encoded, stored_scores, new_scores in zip(encoded_matches, scores, scores[len(targets) :], strict=False):
            segment = segments[encoded.segment_index]
            biases = segment.guide_scale * self._compute_token_biases(encoded, segment, stored_scores, new_scores)
            ids = [*encoded.target_ids, self.artifacts.special_tokens.eos_id]
            is_close = encoded.match.similarity >= MIN_CLOSE_SIMILARITY
            parts[encoded.segment_index].append(Guide(ids, biases[:, None] * _get_context_weights(len(ids)), is_close))
        return [_concatenate_guides(guides) if guides else None for guides in parts]

    def penalize_omissions(self, hypotheses: list[Hypothesis], guide: Guide | None) -> list[Hypothesis]:
        """Rank down a hypothesis that lacks unchanged tokens of a close best match.

        A token right after an edit has no matching context and so little bias, and search may skip it.
        """
        if guide is None or not guide.is_close:
            return hypotheses
        length = guide.ids.index(self.artifacts.special_tokens.eos_id)
        biases = dict(zip(guide.ids[:length], guide.biases[:length, -1].tolist(), strict=True))
        rescored = []
        for hypothesis in hypotheses:
            missing_bias = sum(biases[token_id] for token_id in biases.keys() - hypothesis.ids)
            rescored.append(hypothesis._replace(score=hypothesis.score - OMISSION_WEIGHT * missing_bias))
        return sorted(rescored, key=lambda hypothesis: -hypothesis.score)

    def weaken_guide(self, segment: Segment) -> Segment:
        """Return `segment` with a weaker guide or, if it is at the minimum, with none."""
        scale = segment.guide_scale / 2
        return replace(segment, guide_scale=scale, matches=segment.matches if scale >= MIN_GUIDE_SCALE else ())

    def is_unedited_match(self, segment: Segment, translation: str) -> bool:
        """Whether `translation` has the words of a match's target, although that match's source has other words."""
        source_words = _join_words(segment.sentence)
        target_words = _join_words(translation)
        matches = [match for match in segment.matches if _join_words(match.target) == target_words]
        return bool(matches) and all(_join_words(match.source) != source_words for match in matches)

    def _encode_match(self, index: int, segment: Segment, rank: int, match: Match) -> _EncodedMatch | None:
        """Encode the pair as training would, with the sentinels that correspond to those of `segment`."""
        source, target = prepare_training_pair(
            normalize_line(match.source), normalize_line(match.target), self.artifacts.config.data
        )
        sentinel_map = _map_sentinels(source, segment.masked_text)
        [source_ids] = self.source_tokenizer.encode([_remove_placeholders(source, sentinel_map)])
        [target_ids] = self.target_tokenizer.encode([_remove_placeholders(target, sentinel_map)])
        if not (0 < len(source_ids) <= MAX_MATCH_TOKENS and 0 < len(target_ids) <= MAX_MATCH_TOKENS):
            return None
        return _EncodedMatch(index, match, rank, source_ids, target_ids)

    def _compute_token_biases(
        self, encoded: _EncodedMatch, segment: Segment, stored_scores: TokenScores, new_scores: TokenScores
    ) -> np.ndarray:
        """The scores are those of the match's target, given the stored source and given the new one."""
        closeness = (encoded.match.similarity - MIN_SIMILARITY) / (100 - MIN_SIMILARITY)
        strength = MIN_BIAS + (MAX_BIAS - MIN_BIAS) * closeness**2
        errors = np.minimum(stored_scores.max_log_probs - stored_scores.log_probs, MAX_ERROR)
        biases = strength * RANK_DECAY**encoded.rank * (1 + ERROR_WEIGHT * np.maximum(errors, 0))
        weights = np.exp(np.minimum(new_scores.log_probs - stored_scores.log_probs, 0) / CHANGE_TEMPERATURE)
        weights[:-1] *= 1 - self._compute_changed_shares(encoded, segment.source_ids)
        # A word is kept or dropped whole, so that search does not start the old word and end another.
        starts_word = np.array([True, *self._find_word_starts(encoded.target_ids)[1:], True])
        word_weights = np.minimum.reduceat(weights, np.flatnonzero(starts_word))
        return biases * word_weights[starts_word.cumsum() - 1]

    def _find_word_starts(self, target_ids: list[int]) -> list[bool]:
        """Return, for each token, whether it does not continue the previous token's word."""
        text = self.target_tokenizer.decode(target_ids)
        spans = locate_pieces(text, self.target_tokenizer.ids_to_tokens(target_ids))
        boundaries = [text[start - 1 : start + 1] if start else "" for start, _ in spans]
        return [not (boundary.isalpha() and len(split_match_words(boundary)) == 1) for boundary in boundaries]

    def _compute_changed_shares(self, encoded: _EncodedMatch, new_source_ids: list[int]) -> np.ndarray:
        """Return the share of each target token's alignment that goes to source tokens that were replaced."""
        lexicon = self.artifacts.lexicon
        if lexicon is None:
            return np.zeros(len(encoded.target_ids))
        new_tokens = {token.lower() for token in self.source_tokenizer.ids_to_tokens(new_source_ids)}
        is_changed_S = [
            token.lower() not in new_tokens for token in self.source_tokenizer.ids_to_tokens(encoded.source_ids)
        ]
        alignment_TS = lexicon.compute_alignment_scores(
            self.language_pair, encoded.source_ids, encoded.target_ids, self.artifacts.special_tokens
        )
        return alignment_TS[:, is_changed_S].sum(1) / (alignment_TS.sum(1) + ALIGNMENT_SMOOTHING)


def _get_context_weights(token_count: int) -> np.ndarray:
    weights = np.tile(CONTEXT_WEIGHTS, (token_count, 1))
    for position in range(min(MAX_GUIDE_CONTEXT, token_count)):
        weights[position, position + 1 :] = 1  # a context that reaches back to BOS is complete
    return weights


def _join_words(text: str) -> str:
    """Join without spaces, so that e-mail equals email. Of the punctuation, only a question mark is content."""
    words = "".join(split_match_words(FIELD_MARKER_PATTERN.sub("0", text)))
    return f"{words}?" if _QUESTION_MARK.search(text) else words


def _map_sentinels(stored_source: str, masked_text: str) -> dict[int, str]:
    """Map each sentinel of `stored_source` to the one that it aligns with in `masked_text`, or else to nothing."""
    sentinel_map = dict.fromkeys(map(ord, SENTINEL_CHARACTERS), "")
    old_text, new_text = (text.translate(_SENTINEL_CLASSES) for text in (stored_source, masked_text))
    for old_start, new_start, length in Indel.editops(old_text, new_text).as_matching_blocks():
        for offset in range(length):
            if stored_source[old_start + offset] in SENTINEL_CHARACTERS:
                sentinel_map[ord(stored_source[old_start + offset])] = masked_text[new_start + offset]
    return sentinel_map


def _remove_placeholders(text: str, sentinel_map: dict[int, str]) -> str:
    """Remove what the new sentence lacks: unmapped sentinels, and placeholders that only one side of the pair has."""
    spans = [(match.start, match.end) for match in find_placeholders(text) if match.text not in SENTINEL_CHARACTERS]
    return " ".join(replace_spans(text, ((span, "") for span in spans)).translate(sentinel_map).split())


def _concatenate_guides(guides: list[Guide]) -> Guide:
    ids = [token_id for guide in guides for token_id in guide.ids]
    return Guide(ids, np.concatenate([guide.biases for guide in guides], dtype=np.float32), guides[0].is_close)
