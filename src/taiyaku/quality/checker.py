"""Checks pairs of any length, and maps the error spans back to the texts as they were given."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.schema import get_max_input_length
from taiyaku.data.sequences import PackedSequences
from taiyaku.inference.backend import InferenceBackend
from taiyaku.quality.detector import predict_errors
from taiyaku.quality.features import extract_features
from taiyaku.quality.results import SIDES, ErrorSpan, Verdict, check_blank_pair
from taiyaku.quality.shifts import OFFSETS
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.normalization import normalize_line
from taiyaku.text.sentences import split_near_midpoint

LEXICON_BATCH_SIZE = 256


def check_translations(
    artifacts: ModelArtifacts,
    backend: InferenceBackend,
    language_pair: LanguagePair,
    pairs: Sequence[TextPair],
) -> list[Verdict]:
    parts_by_pair = [
        list(_split_long_pair(artifacts, language_pair, normalize_line(source), normalize_line(translation)))
        for source, translation in pairs
    ]
    complete_parts = list(dict.fromkeys(part for parts in parts_by_pair for part in parts if all(part)))
    verdicts = {}
    if complete_parts:
        features = extract_features(artifacts, backend, language_pair, complete_parts)
        predictions = predict_errors(artifacts.get_calibration(language_pair), features)
        verdicts = dict(zip(complete_parts, predictions, strict=True))
    return [
        _merge_results(pair, parts, [verdicts.get(part) or check_blank_pair(*part) for part in parts])
        for pair, parts in zip(pairs, parts_by_pair, strict=True)
    ]


def compute_lexical_similarities(
    artifacts: ModelArtifacts, language_pair: LanguagePair, pairs: Sequence[TextPair]
) -> np.ndarray:
    """Return the similarities that `find_shifts` takes: the share of both texts' tokens that the lexicon matches."""
    sources, translations = (
        artifacts.tokenizers[language].encode([normalize_line(pair[side_index]) for pair in pairs])
        for side_index, language in enumerate(language_pair)
    )
    similarities_NK = np.full((len(pairs), len(OFFSETS)), np.nan)
    for column, offset in enumerate(OFFSETS):
        indices = range(max(0, -offset), min(len(pairs), len(pairs) - offset))
        nonblank_indices = (index for index in indices if translations[index] and sources[index + offset])
        for batch in batched(nonblank_indices, LEXICON_BATCH_SIZE):
            source_ids = PackedSequences.from_lists([sources[index + offset] for index in batch])
            target_ids = PackedSequences.from_lists([translations[index] for index in batch])
            source_coverage = _compute_mean_coverage(artifacts, language_pair.source, source_ids, target_ids)
            target_coverage = _compute_mean_coverage(artifacts, language_pair.target, target_ids, source_ids)
            similarities_NK[batch, column] = (source_coverage + target_coverage) / 2
    return similarities_NK


def _compute_mean_coverage(
    artifacts: ModelArtifacts, language: str, sentences: PackedSequences, other_sentences: PackedSequences
) -> np.ndarray:
    """The square root raises the tokens that have many translations."""
    assert artifacts.lexicon is not None, "only a model with a lexicon has a detector"
    covered, _ = artifacts.lexicon.compute_coverage(language, sentences, other_sentences)
    return np.add.reduceat(np.sqrt(covered), sentences.offsets) / sentences.lengths


def _split_long_pair(
    artifacts: ModelArtifacts, language_pair: LanguagePair, source: str, translation: str
) -> Iterator[TextPair]:
    """Yield the pair, or recursively its halves if a side is too long. A side without tokens becomes blank."""
    source_length = len(artifacts.tokenizers[language_pair.source].encode([source])[0])
    translation_length = len(artifacts.tokenizers[language_pair.target].encode([translation])[0])
    fits_model = max(source_length, translation_length) <= get_max_input_length(artifacts.config.data.max_length)
    if fits_model or not source_length or not translation_length:
        yield (source if source_length else "", translation if translation_length else "")
        return
    source_halves = split_near_midpoint(source)
    translation_halves = split_near_midpoint(translation)
    if not (source_halves[1] or translation_halves[1]):  # each side is one long placeholder
        yield ("", "" if source == translation else translation)
        return
    for source_half, translation_half in zip(source_halves, translation_halves, strict=True):
        yield from _split_long_pair(artifacts, language_pair, source_half, translation_half)


def _merge_results(pair: TextPair, parts: list[TextPair], verdicts: list[Verdict]) -> Verdict:
    normalized_texts = [normalize_line(text) for text in pair]
    part_ends = [0, 0]
    spans = []
    for part, verdict in zip(parts, verdicts, strict=True):
        for side_index, side in enumerate(SIDES):
            text = pair[side_index]
            normalized_text = normalized_texts[side_index]
            part_start = normalized_text.index(part[side_index], part_ends[side_index])
            part_ends[side_index] = part_start + len(part[side_index])
            for span in verdict.issues:
                if span.side == side:
                    start = _map_offset(text, normalized_text, part_start + span.start + 1, include_marks=False) - 1
                    end = _map_offset(text, normalized_text, part_start + span.end, include_marks=True)
                    spans.append(ErrorSpan(span.kind, side, start, end, text[start:end]))
    return Verdict(
        risk=max(verdict.risk for verdict in verdicts),
        flagged=any(verdict.flagged for verdict in verdicts),
        issues=spans,
        omission_risk=max(verdict.omission_risk for verdict in verdicts),
        judged=all(verdict.judged for verdict in verdicts),
    )


def _map_offset(text: str, normalized_text: str, offset: int, include_marks: bool) -> int:
    """Return the length of the shortest prefix of `text` that normalizes to `offset` characters."""
    if text == normalized_text:
        return offset
    length = bisect_left(range(len(text)), offset, key=lambda size: len(normalize_line(text[:size])))
    while include_marks and length < len(text) and unicodedata.combining(text[length]):
        length += 1
    return length
