"""A small MLP that scores each token of a sentence, and the spans that its scores mark."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from taiyaku.text.spans import Span

SPAN_LOGIT_MARGIN = 1.5  # tokens whose logit is this close to the sentence's highest are marked
PUNCTUATION_PENALTY = 100


def compute_token_logits(weights: Mapping[str, Any], name: str, features: Any, tanh: Callable = np.tanh) -> Any:
    """Apply the classifier whose weights start with `name`. With `torch.tanh`, the arrays are tensors."""
    standardized = (features - weights[f"{name}.feature_mean"]) / weights[f"{name}.feature_std"]
    hidden_states = tanh(standardized @ weights[f"{name}.hidden_weight"] + weights[f"{name}.hidden_bias"])
    return hidden_states @ weights[f"{name}.output_weight"] + weights[f"{name}.output_bias"]


def pool_logits(token_logits: np.ndarray) -> float:
    """Return the sentence's logit: the logsumexp of its tokens', which is a soft maximum."""
    return float(np.logaddexp.reduce(token_logits, dtype=np.float64))


def compute_sigmoid(logit: float) -> float:
    return float(np.exp(-np.logaddexp(0, -logit)))


def find_marked_runs(text: str, spans: list[Span], logits: np.ndarray) -> list[list[int]]:
    """Return the indices of each run of marked tokens. Punctuation is marked only in a text without words."""
    is_word = np.array([any(map(str.isalnum, text[start:end])) for start, end in spans])
    logits = logits - np.where(is_word, 0, PUNCTUATION_PENALTY)
    is_marked = logits > logits.max() - SPAN_LOGIT_MARGIN
    return [list(run) for is_error, run in groupby(range(len(logits)), is_marked.__getitem__) if is_error]
