"""Perplexity, and the scores of greedy translations, on the dev set."""

import math
from typing import NamedTuple

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.calibration.dev_set import SelectionMetric, compute_dev_scores, encode_pairs, orient_pairs
from taiyaku.inference.torch_backend import TorchBackend
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import TextPair
from taiyaku.translation.options import TranslationOptions

MAX_CROSS_ENTROPY = 700  # exp() overflows above this


class ValidationResult(NamedTuple):
    perplexity: float
    scores: dict[SelectionMetric, float]


def validate(artifacts: ModelArtifacts, model: Seq2SeqModel, dev_pairs: list[TextPair]) -> ValidationResult:
    """Evaluate the model's first language pair. This leaves `model` in evaluation mode."""
    backend = TorchBackend(model.eval(), artifacts)
    language_pair = artifacts.language_pairs[0]
    pairs = orient_pairs(artifacts, language_pair, dev_pairs)
    token_scores = backend.score_tokens(*encode_pairs(artifacts, language_pair, pairs), language_pair)
    log_likelihood = sum(float(sentence.log_probs.sum()) for sentence in token_scores)
    cross_entropy = -log_likelihood / sum(len(sentence.log_probs) for sentence in token_scores)
    if math.isnan(cross_entropy) or cross_entropy >= MAX_CROSS_ENTROPY:  # search cannot use diverged weights
        return ValidationResult(math.inf, {"bleu": 0.0, "chrf": 0.0})
    scores = compute_dev_scores(artifacts, backend, language_pair, pairs, TranslationOptions(beam_size=1, plain=True))
    return ValidationResult(math.exp(cross_entropy), scores)
