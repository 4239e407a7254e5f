"""Builds a backend's requests and options from a model's config and calibration."""

import math

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import DecodingOptions, GenerationRequest
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds

# In nats, tuned on dev sets. Reranking needs more alternatives.
PRUNE_THRESHOLD = 2.0
RERANKING_PRUNE_THRESHOLD = 2.5


def get_max_output_length(source_length: int) -> int:
    return 3 * source_length + 10


def build_requests(
    artifacts: ModelArtifacts,
    language_pair: LanguagePair,
    sources: TokenIds,
    length_ratio: float = 0,
    phrases: list[TokenIds] | None = None,
) -> list[GenerationRequest]:
    """Disable early stopping until the output length exceeds `length_ratio * len(source)`."""
    placeholder_ids = set(artifacts.special_tokens.placeholder_ids.values())
    return [
        GenerationRequest(
            source_ids=source_ids,
            language_pair=language_pair,
            max_length=get_max_output_length(len(source_ids)),
            min_search_length=length_ratio * len(source_ids),
            required_counts={token_id: source_ids.count(token_id) for token_id in placeholder_ids & set(source_ids)},
            biased_phrases=phrases[index] if phrases else (),
        )
        for index, source_ids in enumerate(sources)
    ]


def build_decoding_options(
    artifacts: ModelArtifacts,
    language_pair: LanguagePair,
    beam_size: int,
    penalize_repetition: bool,
    min_hypothesis_count: int = 1,
    batch_size: int | None = None,
    banned_ids: tuple[int, ...] = (),
    allow_pruning: bool = True,
) -> DecodingOptions:
    config = artifacts.config.search
    prune_threshold = PRUNE_THRESHOLD if min_hypothesis_count == 1 else RERANKING_PRUNE_THRESHOLD
    return DecodingOptions(
        beam_size=beam_size,
        min_hypothesis_count=min_hypothesis_count,
        length_penalty=config.length_exponent,
        repeat_penalty=config.repeat_penalty if penalize_repetition else 0.0,
        free_repeats=config.free_repeats,
        shortlist_size=artifacts.get_calibration(language_pair).shortlist_size,
        prune_threshold=prune_threshold if allow_pruning else math.inf,
        batch_size=batch_size,
        banned_ids=banned_ids,
    )
