"""Orients, encodes and scores the dev set, for validation and calibration."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.schema import MAX_SEQUENCE_LENGTH
from taiyaku.inference.backend import InferenceBackend
from taiyaku.metrics.scores import compute_bleu, compute_bleu_stats, compute_chrf, compute_chrf_stats
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.strings import prepare_training_pair
from taiyaku.text.words import split_words
from taiyaku.tokenizers.base import TokenIds
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.pipeline import TranslationPipeline

type SelectionMetric = Literal["bleu", "chrf"]

METRIC_LABELS: dict[SelectionMetric, str] = {"bleu": "BLEU", "chrf": "chrF"}
BLEU_ORDER = 4


def orient_pairs(artifacts: ModelArtifacts, language_pair: LanguagePair, pairs: list[TextPair]) -> list[TextPair]:
    """Convert `pairs` from the order of `artifacts.language_pair` to that of `language_pair`."""
    source_index = artifacts.language_pair.index(language_pair.source)
    target_index = artifacts.language_pair.index(language_pair.target)
    return [(pair[source_index], pair[target_index]) for pair in pairs]


def encode_pairs(
    artifacts: ModelArtifacts, language_pair: LanguagePair, pairs: list[TextPair]
) -> tuple[TokenIds, TokenIds]:
    masked_pairs = [prepare_training_pair(source, target, artifacts.config.data) for source, target in pairs]
    sources = artifacts.tokenizers[language_pair.source].encode([source for source, _ in masked_pairs])
    targets = artifacts.tokenizers[language_pair.target].encode([target for _, target in masked_pairs])
    return [ids[:MAX_SEQUENCE_LENGTH] for ids in sources], [ids[:MAX_SEQUENCE_LENGTH] for ids in targets]


def choose_metric(references: Sequence[str], language: str, pretokenized: bool) -> SelectionMetric:
    """Return chrF if most references have no 4-gram, because BLEU is then 0 or depends on a few pairs."""
    is_short = [len(split_words(reference, language, pretokenized)) < BLEU_ORDER for reference in references]
    return "chrf" if np.mean(is_short) > 0.5 else "bleu"


def compute_dev_scores(
    artifacts: ModelArtifacts,
    backend: InferenceBackend,
    language_pair: LanguagePair,
    pairs: list[TextPair],
    options: TranslationOptions,
) -> dict[SelectionMetric, float]:
    results = TranslationPipeline(artifacts, backend, language_pair, options).translate([source for source, _ in pairs])
    hypotheses = [result.text for result in results]
    references = [reference for _, reference in pairs]
    bleu_stats = compute_bleu_stats(hypotheses, references, language_pair.target, artifacts.config.data.pretokenized)
    chrf_stats = compute_chrf_stats(hypotheses, references)
    return {"bleu": compute_bleu(bleu_stats.sum(0)), "chrf": compute_chrf(chrf_stats.sum(0))}
