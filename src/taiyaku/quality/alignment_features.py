"""Features of how well each token of a text is matched in another, from a multilingual encoder's vectors.

The fitted weights depend on every constant here, and on the column order.
"""

from dataclasses import dataclass

import numpy as np

from taiyaku.quality.encoded_text import EncodedText

LAYER_NUMBERS = (3, 8)  # a lower layer compares words, and a higher one their meaning in context
WINDOW_SIZES = (1, 3, 5)
COMPETITION_SHARPNESS = 15  # the inverse temperature at which tokens compete for one counterpart
# LaBSE's vocabulary lists single characters, and then word pieces by descending frequency.
FIRST_PIECE_ID = 15_000


@dataclass(frozen=True)
class Projection:
    """Maps the higher layer to the directions in which aligned tokens of different languages agree.

    `gap_weights` and `gap_bias` predict a token's usual gap, which is high for an article or a particle.
    """

    mean: np.ndarray
    matrix: np.ndarray
    gap_weights: np.ndarray
    gap_bias: np.ndarray

    def project_vectors(self, vectors_TD: np.ndarray) -> np.ndarray:
        projected_TP = (vectors_TD - self.mean) @ self.matrix
        return projected_TP / np.linalg.norm(projected_TP, axis=1, keepdims=True)


@dataclass(frozen=True)
class ProjectedText:
    """`views` holds the unit vectors of each layer, and then the projected ones."""

    views: list[np.ndarray]
    token_columns: list[np.ndarray]
    byte_count: int

    def __len__(self) -> int:
        return len(self.views[0])


def project_text(text: EncodedText, projection: Projection) -> ProjectedText:
    assert text.vectors_LTD is not None
    projected_TP = projection.project_vectors(text.vectors_LTD[-1])
    is_word_T = np.array([any(map(str.isalnum, text.prose[start:end])) for start, end in text.spans])
    ranks_T = np.maximum(text.ids_T - FIRST_PIECE_ID, 0)
    rarities_T = is_word_T * np.where(ranks_T, np.log1p(ranks_T / 100) / 8.5, 0.5)
    usual_gaps_T = projected_TP @ projection.gap_weights + projection.gap_bias
    columns = [is_word_T, *_average_windows(rarities_T), *_average_windows(usual_gaps_T)]
    byte_count = sum(len(text.prose[start:end].encode()) for start, end in text.spans)
    return ProjectedText([*text.vectors_LTD, projected_TP], columns, byte_count)


def compute_uncovered_gaps(similarities_ST: np.ndarray) -> np.ndarray:
    """Return each row's gap, which is 1 minus its best similarity, times how little of any column it wins."""
    shares_ST = np.exp(COMPETITION_SHARPNESS * (similarities_ST - similarities_ST.max(0)))
    coverage_S = (shares_ST / shares_ST.sum(0)).sum(1)
    return (1 - similarities_ST.max(1)) * np.maximum(1 - coverage_S, 0)


def compute_text_similarity(text: ProjectedText, other_text: ProjectedText) -> float:
    """Return the mean of the tokens' best similarities, averaged over both texts."""
    similarities_ST = text.views[-1] @ other_text.views[-1].T
    return float(similarities_ST.max(1).mean() + similarities_ST.max(0).mean()) / 2


def extract_token_features(text: ProjectedText, other_text: ProjectedText) -> np.ndarray:
    """Return a row per token of `text`."""
    columns = list(text.token_columns)
    for vectors_SD, other_vectors_TD in zip(text.views, other_text.views, strict=True):
        similarities_ST = vectors_SD @ other_vectors_TD.T
        columns += _average_windows(1 - similarities_ST.max(1))
        columns += _average_windows(compute_uncovered_gaps(similarities_ST))
    pair_features = np.tile(extract_pair_features(text, other_text), (len(text), 1))
    return np.column_stack([*columns, pair_features]).astype(np.float32)


def extract_pair_features(text: ProjectedText, other_text: ProjectedText) -> np.ndarray:
    similarities_ST = text.views[-1] @ other_text.views[-1].T
    features = [
        np.log(len(text)),
        np.log((len(other_text) + 3) / (len(text) + 3)),
        np.log((other_text.byte_count + 10) / (text.byte_count + 10)),
    ]
    for similarities in (similarities_ST, similarities_ST.T):
        features += [1 - similarities.max(1).mean(), compute_uncovered_gaps(similarities).mean()]
    return np.array(features, np.float32)


def _average_windows(values_T: np.ndarray) -> list[np.ndarray]:
    return [np.convolve(values_T, np.full(size, 1 / size))[size // 2 :][: len(values_T)] for size in WINDOW_SIZES]
