"""The interface between the text pipeline and an engine that runs a model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from taiyaku.inference.sampling_options import SamplingOptions
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds

MAX_GUIDE_CONTEXT = 3


class Guide(NamedTuple):
    """Target tokens toward whose n-grams search is biased (Zhang et al. 2018).

    `biases[j, n]` is added to the logit of `ids[j]` when the output ends with the n tokens before position j, for
    the largest such n up to `MAX_GUIDE_CONTEXT`. BOS precedes both sequences. A token that occurs at several
    positions takes the highest of their biases. No bias is negative.
    """

    ids: list[int]  # with EOS
    biases: np.ndarray  # float32, of shape (len(ids), MAX_GUIDE_CONTEXT + 1)
    is_close: bool = False  # search is then not pruned, because large biases would leave reranking no alternative


@dataclass(frozen=True, slots=True)
class GenerationRequest:
    """One source sentence and its constraints, as data that a compiled loop can apply.

    Early stopping is disabled until the output is longer than `min_search_length`. `required_counts` maps each
    placeholder id to the number of times that it may be emitted. `biased_phrases` are favoured until they appear.
    """

    source_ids: list[int]
    language_pair: LanguagePair
    max_length: int
    min_search_length: float = 0
    required_counts: Mapping[int, int] = field(default_factory=dict)
    biased_phrases: Sequence[list[int]] = ()
    guide: Guide | None = None


@dataclass(frozen=True)
class DecodingOptions:
    """`shortlist_size` is the number of frequent tokens in each shortlist; 0 allows the whole vocabulary.

    `shortlist_size` and `prune_threshold` permit approximations, which a backend that gains no speed from them
    ignores. A hypothesis may be pruned once its log-probability is `prune_threshold` below the step's best. If that is
    finite, so may one whose last two tokens equal a better one's. Pruning can leave fewer than `min_hypothesis_count`.
    """

    beam_size: int
    min_hypothesis_count: int = 1
    length_penalty: float = 1.0
    repeat_penalty: float = 0.0
    free_repeats: int = 0
    shortlist_size: int = 0
    prune_threshold: float = np.inf
    batch_size: int | None = None
    banned_ids: tuple[int, ...] = ()
    sampling: SamplingOptions | None = None


class Hypothesis(NamedTuple):
    ids: list[int]  # without BOS and EOS
    log_prob: float
    score: float  # what hypotheses are ranked by


class TokenScores(NamedTuple):
    """For each target token and EOS: its log-probability, and the highest log-probability at that position."""

    log_probs: np.ndarray
    max_log_probs: np.ndarray


class InferenceBackend(Protocol):
    is_thread_safe: bool

    def generate(self, requests: Sequence[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        """Return each request's hypotheses, best first. A result does not depend on the other requests."""

    def score_tokens(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[TokenScores]:
        """Score `targets` under teacher forcing."""

    def compute_attention(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[np.ndarray]:
        """Return a target × source matrix for each pair, without the EOS row and column."""


def map_language_pairs[Result](
    process_group: Callable[[list[GenerationRequest]], list[Result]], requests: Sequence[GenerationRequest]
) -> list[Result]:
    """Call `process_group` once for each language pair, and return its results in the order of `requests`."""
    requests_by_pair = defaultdict(list)
    for request in requests:
        requests_by_pair[request.language_pair].append(request)
    results = {pair: iter(process_group(group)) for pair, group in requests_by_pair.items()}
    return [next(results[request.language_pair]) for request in requests]
