"""Turns hypotheses into text, with attention to position lost placeholders, unknown words and tag pairs."""

from collections.abc import Sequence

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import InferenceBackend
from taiyaku.text.accelerators import remove_invented_accelerators
from taiyaku.text.languages import LanguagePair
from taiyaku.text.words import find_word_spans
from taiyaku.translation.reranking import NBestLists
from taiyaku.translation.results import AttentionMap, ScoredText, TranslationResult, make_result
from taiyaku.translation.segment import Segment
from taiyaku.translation.tag_projection import LEXICAL_SCORE_FLOOR, TagInsertion, TokenizedText, project_tag_pairs


class Detokenizer:
    def __init__(
        self, artifacts: ModelArtifacts, backend: InferenceBackend, language_pair: LanguagePair, return_attention: bool
    ) -> None:
        self.artifacts = artifacts
        self.backend = backend
        self.language_pair = language_pair
        self.return_attention = return_attention
        self.source_tokenizer = artifacts.tokenizers[language_pair.source]
        self.target_tokenizer = artifacts.tokenizers[language_pair.target]

    def decode_text(self, segment: Segment, target_ids: list[int]) -> str:
        """Return the text without attention, for verification: what attention would position is appended instead."""
        text = segment.restore_text(self._decode_once(segment, target_ids))
        if not (segment.placeholders or segment.tag_pairs):
            return text
        return " ".join([text, *segment.list_unplaced_texts(target_ids)])

    def has_valid_tag_pairs(self, segment: Segment, target_ids: list[int]) -> bool:
        return len(segment.placeholders) < 2 or segment.has_valid_tag_pairs(self._decode_once(segment, target_ids))

    def detokenize(self, segments: Sequence[Segment], hypothesis_lists: NBestLists) -> list[TranslationResult]:
        results = []
        attention_lists = self._compute_attention(segments, hypothesis_lists)
        for segment, hypotheses, attentions in zip(segments, hypothesis_lists, attention_lists, strict=True):
            scored_texts = [
                ScoredText(self._detokenize_hypothesis(segment, hypothesis.ids, attention_TS), hypothesis.score)
                for hypothesis, attention_TS in zip(hypotheses, attentions, strict=True)
            ]
            result = make_result(scored_texts)
            if self.return_attention and attentions[0] is not None:
                result.attention = [self._make_attention_map(segment, hypotheses[0].ids, attentions[0])]
            results.append(result)
        return results

    def _compute_attention(
        self, segments: Sequence[Segment], hypothesis_lists: NBestLists
    ) -> list[list[np.ndarray | None]]:
        """Return each hypothesis's attention matrix, or None where nothing uses it."""
        keys = [
            (segment_index, rank)
            for segment_index, hypotheses in enumerate(hypothesis_lists)
            for rank, hypothesis in enumerate(hypotheses)
            if hypothesis.ids and (self.return_attention or segments[segment_index].needs_attention(hypothesis.ids))
        ]
        if not keys:
            return [[None] * len(hypotheses) for hypotheses in hypothesis_lists]
        sources = [segments[segment_index].source_ids for segment_index, _ in keys]
        targets = [hypothesis_lists[segment_index][rank].ids for segment_index, rank in keys]
        matrices = dict(zip(keys, self.backend.compute_attention(sources, targets, self.language_pair), strict=True))
        return [
            [matrices.get((segment_index, rank)) for rank in range(len(hypotheses))]
            for segment_index, hypotheses in enumerate(hypothesis_lists)
        ]

    def _decode_once(self, segment: Segment, target_ids: list[int]) -> str:
        key = tuple(target_ids)
        if key not in segment.decoded_texts:
            segment.decoded_texts[key] = self._decode(segment, target_ids, [])
        return segment.decoded_texts[key]

    def _decode(self, segment: Segment, target_ids: list[int], unk_replacements: list[str]) -> str:
        translation = self.target_tokenizer.decode(target_ids, unk_replacements)
        translation = remove_invented_accelerators(translation, segment.masked_text)
        if not translation or not target_ids:  # a translation is never empty
            return segment.masked_text
        return segment.fix_spacing(translation, self.language_pair.target)

    def _detokenize_hypothesis(self, segment: Segment, target_ids: list[int], attention_TS: np.ndarray | None) -> str:
        if attention_TS is None:
            return segment.restore_text(self._decode_once(segment, target_ids))
        translation = self._decode(segment, *segment.repair_hypothesis(target_ids, attention_TS))
        if not segment.tag_pairs:
            return segment.restore_text(translation)
        return segment.restore_text(translation, self._project_tags(segment, target_ids, attention_TS, translation))

    def _project_tags(
        self, segment: Segment, target_ids: list[int], attention_TS: np.ndarray, translation: str
    ) -> list[TagInsertion]:
        source = TokenizedText(segment.masked_text, self.source_tokenizer.tokenize(segment.masked_text))
        target = TokenizedText(translation, self.target_tokenizer.ids_to_tokens(target_ids))
        alignment_TS = attention_TS
        if self.artifacts.lexicon is not None:
            lexical_scores_TS = self.artifacts.lexicon.compute_alignment_scores(
                self.language_pair, segment.source_ids, target_ids, self.artifacts.special_tokens
            )
            alignment_TS = attention_TS * (lexical_scores_TS + LEXICAL_SCORE_FLOOR)
        word_spans = find_word_spans(translation, self.language_pair.target, self.artifacts.config.data.pretokenized)
        word_spans = word_spans or [(0, len(translation))]
        return project_tag_pairs(
            segment.tag_pairs, segment.prefix, segment.suffix, source, target, word_spans, alignment_TS
        )

    def _make_attention_map(self, segment: Segment, target_ids: list[int], attention_TS: np.ndarray) -> AttentionMap:
        return AttentionMap(
            source=segment.restore_token_labels(self.source_tokenizer.tokenize(segment.masked_text)),
            target=segment.restore_token_labels(self.target_tokenizer.ids_to_tokens(target_ids)),
            weights=attention_TS.astype(float).round(3).tolist(),
        )
