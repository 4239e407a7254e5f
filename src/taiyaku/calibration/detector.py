"""Fits the error detector to the dev pairs and to copies of them with synthetic errors."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.data.batching import pad_sequences
from taiyaku.data.corruption import corrupt_spans, get_max_corrupted_length, select_phrase_span
from taiyaku.inference.backend import InferenceBackend
from taiyaku.kernels.optimizer import apply_adam_, compute_clipping, init_adam_state
from taiyaku.quality.detector import compute_risk
from taiyaku.quality.features import extract_features
from taiyaku.quality.results import SIDES
from taiyaku.quality.token_classifier import compute_token_logits
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.tokenizers.base import TokenIds

FALSE_POSITIVE_RATE = 0.05
MIN_THRESHOLD = 0.5  # a pair that is more probably correct than wrong is never flagged
HOLDOUT_STRIDE = 4
ADDITION_STRIDE = 3
PHRASE_CANDIDATE_COUNT = 10
HIDDEN_SIZE = 12
STEP_COUNT = 150
LEARNING_RATE = 0.06
MAX_GRADIENT_NORM = 1.0
L2_PENALTY = 3

# Whether the source, and whether the translation, has tokens that the other side lacks.
type Labels = tuple[bool, bool]
CORRECT: Labels = (False, False)
OMISSION: Labels = (True, False)
ADDITION: Labels = (False, True)


class Detector(NamedTuple):
    weights: dict[str, list]  # empty if there was nothing to fit on
    threshold: float


class Example(NamedTuple):
    pair: TextPair
    labels: Labels


def fit_detector(
    artifacts: ModelArtifacts,
    backend: InferenceBackend,
    language_pair: LanguagePair,
    sources: TokenIds,
    targets: TokenIds,
) -> Detector:
    # The threshold is set on held-out pairs, because the risks of the fitted pairs are biased low.
    holdout = slice(HOLDOUT_STRIDE - 1, None, HOLDOUT_STRIDE)
    holdout_pairs = _decode_pairs(artifacts, language_pair, sources[holdout], targets[holdout])
    train_sources = list(sources)
    train_targets = list(targets)
    del train_sources[holdout], train_targets[holdout]

    generator = torch.Generator().manual_seed(0)
    examples = _generate_examples(artifacts, language_pair, train_sources, train_targets, generator)
    if not examples:
        return Detector({}, MIN_THRESHOLD)
    features = extract_features(artifacts, backend, language_pair, [example.pair for example in examples])
    weights: dict[str, list] = {}
    for index, side in enumerate(SIDES):
        labels = torch.tensor([example.labels[index] for example in examples]).float()
        side_weights = _fit_side(side, [pair[index].features for pair in features], labels, generator)
        weights |= {name: weight.tolist() for name, weight in side_weights.items()}

    if holdout_pairs:
        clean_pairs = extract_features(artifacts, backend, language_pair, holdout_pairs)
    else:
        clean_pairs = [pair for pair, example in zip(features, examples, strict=True) if example.labels == CORRECT]
    arrays = {name: np.array(values, np.float32) for name, values in weights.items()}
    risks = [compute_risk(arrays, pair) for pair in clean_pairs]
    return Detector(weights, max(MIN_THRESHOLD, float(np.quantile(risks, 1 - FALSE_POSITIVE_RATE))))


def _decode_pairs(
    artifacts: ModelArtifacts, language_pair: LanguagePair, sources: TokenIds, targets: TokenIds
) -> list[TextPair]:
    """Pairs with a blank side are omitted."""
    source_texts = map(artifacts.tokenizers[language_pair.source].decode, sources)
    target_texts = map(artifacts.tokenizers[language_pair.target].decode, targets)
    return [pair for pair in zip(source_texts, target_texts, strict=True) if all(pair)]


def _generate_examples(
    artifacts: ModelArtifacts,
    language_pair: LanguagePair,
    sources: TokenIds,
    targets: TokenIds,
    generator: torch.Generator,
) -> list[Example]:
    """Return the pairs, and copies with a target span dropped, a target span repeated, or a source span dropped."""
    special_tokens = artifacts.special_tokens

    def corrupt_sentences(sentences: TokenIds, language: str, repeat: bool, candidate_count: int) -> TokenIds:
        ids = pad_sequences(sentences, special_tokens, torch.device("cpu"))
        frequency_ranks = np.zeros(artifacts.vocab_sizes[language], np.int64)
        if artifacts.lexicon:
            frequency_ranks = artifacts.lexicon.get_frequency_ranks(language)
        noise = torch.rand(len(ids), candidate_count, 2, generator=generator)
        span_noise = select_phrase_span(ids, torch.from_numpy(frequency_ranks), noise, special_tokens.pad_id)
        is_repeated = torch.full((len(ids),), repeat)
        max_length = get_max_corrupted_length(ids.size(1))
        corrupted_ids = corrupt_spans(ids, is_repeated, span_noise, max_length, special_tokens.pad_id)
        return [row[: row.index(special_tokens.eos_id)] for row in corrupted_ids.tolist()]

    source, target = language_pair
    without_random_span = corrupt_sentences(targets, target, repeat=False, candidate_count=1)
    # Dropping a random span mostly breaks the grammar, which teaches nothing about fluent omissions.
    without_phrase = corrupt_sentences(targets, target, repeat=False, candidate_count=PHRASE_CANDIDATE_COUNT)
    with_repetition = corrupt_sentences(targets, target, repeat=True, candidate_count=1)
    shortened_sources = corrupt_sentences(
        sources[::ADDITION_STRIDE], source, repeat=False, candidate_count=PHRASE_CANDIDATE_COUNT
    )
    groups = [
        (sources, targets, CORRECT),
        (sources, without_random_span, OMISSION),
        (sources, without_phrase, OMISSION),
        (sources, with_repetition, ADDITION),
        (shortened_sources, targets[::ADDITION_STRIDE], ADDITION),
    ]
    return [
        Example(pair, labels)
        for group_sources, group_targets, labels in groups
        for pair in _decode_pairs(artifacts, language_pair, group_sources, group_targets)
    ]


def _fit_side(side: str, sentences: list[np.ndarray], labels: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
    """Train one side's MLP by full-batch Adam on sentence-level labels."""
    features = torch.from_numpy(np.concatenate(sentences))
    sentence_indices = torch.from_numpy(np.repeat(np.arange(len(sentences)), list(map(len, sentences))))
    hidden_weight = 0.1 * torch.randn((features.size(1), HIDDEN_SIZE), generator=generator)
    hidden_bias = 0.1 * torch.randn(HIDDEN_SIZE, generator=generator)
    output_weight = 0.1 * torch.randn(HIDDEN_SIZE, generator=generator)
    output_bias = 0.1 * torch.randn(1, generator=generator) - 3  # most tokens are correct
    parameters = [weight.requires_grad_() for weight in (hidden_weight, hidden_bias, output_weight, output_bias)]
    weights = {
        f"{side}.feature_mean": features.mean(0),
        f"{side}.feature_std": features.std(0, correction=0) + 1e-3,
        f"{side}.hidden_weight": hidden_weight,
        f"{side}.hidden_bias": hidden_bias,
        f"{side}.output_weight": output_weight,
        f"{side}.output_bias": output_bias,
    }
    adam_states = [init_adam_state(parameter) for parameter in parameters]
    for step in range(STEP_COUNT):
        token_odds = compute_token_logits(weights, side, features, torch.tanh).exp()
        logits = torch.full((len(labels),), 1e-9).index_add(0, sentence_indices, token_odds).log()
        squared_norm = hidden_weight.square().sum() + 0.1 * output_weight.square().sum()
        loss = binary_cross_entropy_with_logits(logits, labels) + L2_PENALTY * squared_norm / len(labels)
        gradients = list(torch.autograd.grad(loss, parameters))
        learning_rate = torch.tensor(LEARNING_RATE * (1 - step / STEP_COUNT))
        clipping = compute_clipping(gradients, MAX_GRADIENT_NORM)
        with torch.no_grad():
            apply_adam_(parameters, gradients, adam_states, learning_rate, weight_decay=0, clipping=clipping)
    return weights
