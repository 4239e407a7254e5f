"""Token id sequences stored as one flat array, and their grouping by length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from taiyaku.tokenizers.base import SpecialTokens


@dataclass(frozen=True)
class PackedSequences:
    """Sequence i is `ids[offsets[i] : offsets[i] + lengths[i]]`. EOS is not stored."""

    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_lists(cls, sequences: Sequence[Sequence[int]]) -> Self:
        lengths = np.fromiter(map(len, sequences), np.int32, len(sequences))
        ids = np.fromiter(chain.from_iterable(sequences), np.int32, lengths.sum())
        return cls(ids, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __add__(self, other: "PackedSequences") -> "PackedSequences":
        ids = np.concatenate([self.ids, other.ids.astype(self.ids.dtype)])
        return PackedSequences(ids, np.concatenate([self.lengths, other.lengths]))

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    def to_padded(self, rows: np.ndarray, special_tokens: SpecialTokens, width: int = 0) -> np.ndarray:
        """Return the sequences at `rows`, each followed by EOS and padded to `width`, or to the longest if 0."""
        lengths = self.lengths[rows, None]
        positions = np.arange(width or lengths.max() + 1)
        padded = np.where(positions == lengths, special_tokens.eos_id, special_tokens.pad_id)
        is_token = positions < lengths
        padded[is_token] = self.ids[(self.offsets[rows, None] + positions)[is_token]]
        return padded


# By language: the source and then the target of a parallel corpus, or one language of monolingual text.
EncodedCorpus = dict[str, PackedSequences]


def split_by_token_count(sorted_rows: np.ndarray, lengths: np.ndarray, max_tokens: int) -> Iterator[np.ndarray]:
    """Split rows of ascending length into groups of at most `max_tokens` tokens, padding included.

    The longest group comes first, so that the row at which a group begins determines its width.
    """
    end = len(sorted_rows)
    while end:
        width = lengths[sorted_rows[end - 1]]
        start = max(0, end - max(1, max_tokens // width))
        yield sorted_rows[start:end]
        end = start


def group_by_length(lengths: Sequence[int] | np.ndarray, max_sentences: int, max_tokens: int) -> Iterator[np.ndarray]:
    """Yield groups of row indices within both limits. A row longer than `max_tokens` forms its own group."""
    lengths_with_eos = np.asarray(lengths) + 1
    sorted_rows = np.argsort(lengths_with_eos, kind="stable")
    counted_lengths = np.maximum(lengths_with_eos, max_tokens // max_sentences)
    for rows in split_by_token_count(sorted_rows, counted_lengths, max_tokens):
        yield from np.split(rows, range(max_sentences, len(rows), max_sentences))
