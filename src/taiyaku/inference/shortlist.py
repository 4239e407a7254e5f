"""The subset of the target vocabulary that a sentence may use: ids common to all sentences, and its own extra ids."""

from collections.abc import Sequence

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import GenerationRequest
from taiyaku.text.languages import LanguagePair


def get_common_ids(artifacts: ModelArtifacts, language_pair: LanguagePair, shortlist_size: int) -> np.ndarray:
    """Return the reserved tokens and the `shortlist_size` most frequent ones, sorted. A size of 0 selects all."""
    if not shortlist_size or artifacts.lexicon is None:
        return np.arange(artifacts.vocab_sizes[language_pair.target])
    frequent_ids = artifacts.lexicon.ids_by_frequency[language_pair.target][:shortlist_size]
    return np.union1d(artifacts.special_tokens.reserved_ids, frequent_ids)


def get_extra_ids(
    artifacts: ModelArtifacts, requests: Sequence[GenerationRequest], common_ids: np.ndarray
) -> list[list[int]]:
    """Return for each request the translations of its source tokens and the tokens that it favours, if not common."""
    language_pair = requests[0].language_pair
    assert artifacts.lexicon is not None
    candidate_ids = artifacts.lexicon.candidate_ids[language_pair.source]
    is_extra = np.ones(artifacts.vocab_sizes[language_pair.target], bool)
    is_extra[common_ids] = False
    extra_ids = []
    for request in requests:
        favoured_ids = [*request.biased_phrases, request.guide.ids if request.guide else []]
        translation_ids = candidate_ids[[*request.source_ids, artifacts.special_tokens.eos_id]].ravel()
        ids = np.concatenate([translation_ids, *favoured_ids], dtype=int, casting="unsafe")
        extra_ids.append(sorted(set(ids[is_extra[ids]].tolist())))
    return extra_ids
