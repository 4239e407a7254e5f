"""Chooses how many frequent tokens every sentence's shortlist contains."""

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.requests import build_requests
from taiyaku.inference.shortlist import get_extra_ids
from taiyaku.inference.torch_backend import TorchBackend
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds

MAX_SHORTLIST_MISS_RATE = 0.001  # the fraction of the model's argmax tokens that may lie outside the shortlist
MIN_SHORTLIST_SIZE = 500
MIN_VOCABULARY_RATIO = 10  # a shortlist above a tenth of the vocabulary saves too little time for its risk


def fit_shortlist_size(
    artifacts: ModelArtifacts, backend: TorchBackend, language_pair: LanguagePair, sources: TokenIds, targets: TokenIds
) -> int:
    """Return the smallest size that meets `MAX_SHORTLIST_MISS_RATE` under teacher forcing, or 0 for no shortlist."""
    if artifacts.lexicon is None:
        return 0
    frequency_ranks = artifacts.lexicon.get_frequency_ranks(language_pair.target)
    predictions = backend.predict_tokens(sources, targets, language_pair)
    reserved_ids = np.array(artifacts.special_tokens.reserved_ids)
    extra_id_lists = get_extra_ids(artifacts, build_requests(artifacts, language_pair, sources), reserved_ids)
    required_ranks = [
        np.where(np.isin(predicted_ids, [*reserved_ids, *extra_ids]), 0, frequency_ranks[predicted_ids])
        for extra_ids, predicted_ids in zip(extra_id_lists, predictions, strict=True)
    ]
    max_rank = int(np.quantile(np.concatenate(required_ranks), 1 - MAX_SHORTLIST_MISS_RATE))
    size = max(MIN_SHORTLIST_SIZE, max_rank + 1)
    return size if size * MIN_VOCABULARY_RATIO < artifacts.vocab_sizes[language_pair.target] else 0
