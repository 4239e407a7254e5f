"""The constraints on search that every backend applies alike. This module does not import torch."""

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import DecodingOptions, GenerationRequest
from taiyaku.text.languages import LanguagePair
from taiyaku.text.words import count_bigrams

PLACEHOLDER_SCORE_BIAS = 4.0  # added to the log-probability of a placeholder that is below its required count
PHRASE_LOGIT_BIAS = 3.0  # added before the softmax, so a phrase appears only where it is already somewhat likely


def get_free_repeats(request: GenerationRequest, options: DecodingOptions) -> int:
    """Add the source's maximum bigram repeat count to `options.free_repeats`, so "very very" is not penalized.

    A bigram of one token twice is a repeat from its first occurrence, and any other from its second.
    """
    bigram_counts = count_bigrams(request.source_ids).items()
    repeat_counts = (count if first == second else count - 1 for (first, second), count in bigram_counts)
    return options.free_repeats + max(repeat_counts, default=0)


def get_offered_ids(artifacts: ModelArtifacts, language_pair: LanguagePair) -> list[int]:
    """Return the reserved ids that are candidates for every request: EOS, then UNK if the tokenizer can emit it.

    A placeholder is a candidate only through `required_counts`, and no other reserved id ever is.
    """
    special_tokens = artifacts.special_tokens
    if artifacts.tokenizers[language_pair.target].can_emit_unk:
        return [special_tokens.eos_id, special_tokens.unk_id]
    return [special_tokens.eos_id]
