"""Reranks each sentence's hypotheses by length, lexical coverage, repetition and the reverse direction's score."""

from functools import cached_property

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.data.sequences import PackedSequences
from taiyaku.inference.backend import Hypothesis, InferenceBackend
from taiyaku.text.languages import LanguagePair
from taiyaku.text.words import count_repeats
from taiyaku.tokenizers.base import TokenIds

type NBestLists = list[list[Hypothesis]]

COVERAGE_CAP = 0.5  # a source token counts as translated once this much of its translation probability is present
COVERAGE_SMOOTHING = 0.02
RESCORING_MARGIN = 1.0  # the reverse direction costs as much as search, so it scores only hypotheses near the best


class NBestFeatures:
    """The features of all sentences' hypotheses, flattened. Each is computed on first use, and higher is better."""

    def __init__(
        self,
        artifacts: ModelArtifacts,
        backend: InferenceBackend,
        language_pair: LanguagePair,
        sources: TokenIds,
        hypothesis_lists: NBestLists,
    ) -> None:
        self.artifacts = artifacts
        self.backend = backend
        self.language_pair = language_pair
        self.sentence_indices = np.repeat(np.arange(len(sources)), list(map(len, hypothesis_lists)))
        self.sentence_offsets = np.searchsorted(self.sentence_indices, range(len(sources)))
        hypotheses = [hypothesis for hypothesis_list in hypothesis_lists for hypothesis in hypothesis_list]
        self.source_ids = [sources[index] for index in self.sentence_indices.tolist()]
        self.target_ids = [hypothesis.ids for hypothesis in hypotheses]
        self.log_probs = np.array([hypothesis.log_prob for hypothesis in hypotheses], float)
        self.reverse_log_probs = np.full(len(hypotheses), np.nan)  # computed on demand

    def compute_scores(self, weights: dict[str, float]) -> np.ndarray:
        """Return the log-probability plus the weighted features."""
        features = {
            "length": lambda: self.lengths,
            "coverage": lambda: self.coverage,
            "negative_repeat_count": lambda: -self.repeat_counts,
        }
        scores = self.log_probs
        for name, weight in weights.items():
            if name != "reverse":
                scores = scores + weight * features[name]()
        if weights.get("reverse"):
            scores = scores + weights["reverse"] * self._compute_reverse_gains(scores)
        return scores

    def _compute_reverse_gains(self, scores: np.ndarray) -> np.ndarray:
        """Return the reverse log-probability above the sentence's worst rescored hypothesis, or 0 if not rescored.

        The gains are never negative, so the rescored hypotheses stay above the others.
        """
        is_near_best = scores >= self._reduce_by_sentence(np.maximum, scores) - RESCORING_MARGIN
        is_rescored = is_near_best & (self._reduce_by_sentence(np.add, is_near_best.astype(int)) > 1)
        pending_rows = np.flatnonzero(is_rescored & np.isnan(self.reverse_log_probs))
        token_scores = self.backend.score_tokens(
            [self.target_ids[row] for row in pending_rows],
            [self.source_ids[row] for row in pending_rows],
            self.language_pair.reversed(),
        )
        self.reverse_log_probs[pending_rows] = [sentence.log_probs.sum() for sentence in token_scores]
        log_probs = np.where(is_rescored, self.reverse_log_probs, np.inf)
        min_log_probs = self._reduce_by_sentence(np.minimum, log_probs)
        return np.subtract(log_probs, min_log_probs, np.zeros_like(scores), where=is_rescored)

    def _reduce_by_sentence(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        return reduction.reduceat(values, self.sentence_offsets)[self.sentence_indices]

    @cached_property
    def texts(self) -> list[str]:
        return list(map(self.artifacts.tokenizers[self.language_pair.target].decode, self.target_ids))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array(list(map(len, self.target_ids)))

    @cached_property
    def repeat_counts(self) -> np.ndarray:
        is_pretokenized = self.artifacts.config.data.pretokenized
        return np.array([count_repeats(text, self.language_pair.target, is_pretokenized) for text in self.texts])

    @cached_property
    def coverage(self) -> np.ndarray:
        covered, total = self._hypothesis_coverage
        return self._sum_by_hypothesis(np.minimum(total, 1) * np.log(covered + COVERAGE_SMOOTHING))

    def compute_drop_counts(self, references: TokenIds) -> np.ndarray:
        """Estimate DROP by the lexicon: per hypothesis, the reference's coverage that it lacks, and all of it."""
        expected, _ = self._compute_token_coverage([references[index] for index in self.sentence_indices])
        covered, _ = self._hypothesis_coverage
        missing = np.maximum(0, expected - covered)
        return np.column_stack([self._sum_by_hypothesis(missing), self._sum_by_hypothesis(expected)])

    @cached_property
    def _packed_sources(self) -> PackedSequences:
        return PackedSequences.from_lists(self.source_ids)

    @cached_property
    def _hypothesis_coverage(self) -> tuple[np.ndarray, np.ndarray]:
        return self._compute_token_coverage(self.target_ids)

    def _compute_token_coverage(self, translations: TokenIds) -> tuple[np.ndarray, np.ndarray]:
        lexicon = self.artifacts.lexicon
        if lexicon is None:
            zeros = np.zeros(len(self._packed_sources.ids))
            return zeros, zeros
        packed_translations = PackedSequences.from_lists(translations)
        covered, total = lexicon.compute_coverage(self.language_pair.source, self._packed_sources, packed_translations)
        return np.minimum(covered, COVERAGE_CAP), total

    def _sum_by_hypothesis(self, token_values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(token_values, self._packed_sources.offsets)


def rerank_hypotheses(
    artifacts: ModelArtifacts,
    backend: InferenceBackend,
    language_pair: LanguagePair,
    sources: TokenIds,
    hypothesis_lists: NBestLists,
) -> NBestLists:
    features = NBestFeatures(artifacts, backend, language_pair, sources, hypothesis_lists)
    scores = iter(features.compute_scores(dict(artifacts.get_calibration(language_pair).rerank_weights)).tolist())
    reranked_lists = []
    for hypotheses in hypothesis_lists:
        rescored = [Hypothesis(ids, log_prob, next(scores)) for ids, log_prob, _ in hypotheses]
        reranked_lists.append(sorted(rescored, key=lambda hypothesis: -hypothesis.score))
    return reranked_lists
