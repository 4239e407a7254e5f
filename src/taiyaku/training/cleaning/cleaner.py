"""Assigns a drop reason to each pair of a corpus in one streaming pass, without keeping its text."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from taiyaku.data.sequences import PackedSequences
from taiyaku.text.languages import TextPair
from taiyaku.training.cleaning.length_ratios import find_extreme_ratios
from taiyaku.training.cleaning.misalignment import HashedCorpus, find_misaligned_pairs
from taiyaku.training.cleaning.reasons import DropReason
from taiyaku.training.cleaning.stems import hash_stems

HASHING_CHUNK_SIZE = 2048


class CorpusCleaner:
    """Exhaust `scan_pairs`, then call `compute_drop_reasons`. Unless `is_full`, only blank pairs are dropped.

    Pairs with identical sides are left to `UntranslatedPairFilter`.
    """

    def __init__(self, is_full: bool) -> None:
        self.is_full = is_full
        self._reasons = bytearray()
        self._compared_indices = array("q")
        self._sources = _HashedColumn()
        self._targets = _HashedColumn()

    def scan_pairs(self, pairs: Iterable[TextPair]) -> Iterator[tuple[int, TextPair]]:
        """Yield the index and the text of each pair that is neither blank nor a duplicate."""
        # The hash is salted per process, but 64 bits make a collision too rare to affect determinism.
        pair_hashes = set()
        for index, pair in enumerate(pairs):
            if not all(pair):
                self._reasons.append(DropReason.BLANK)
            elif self.is_full and hash(pair) in pair_hashes:
                self._reasons.append(DropReason.DUPLICATE)
            else:
                self._reasons.append(DropReason.NONE)
                if self.is_full:
                    pair_hashes.add(hash(pair))
                    self._add_compared_pair(index, *pair)
                yield index, pair

    def compute_drop_reasons(self) -> np.ndarray:
        """Return the `DropReason` of each scanned pair."""
        reasons = np.array(self._reasons, np.uint8)
        sources, source_bytes = self._sources.get_stems_and_lengths()
        targets, target_bytes = self._targets.get_stems_and_lengths()
        indices = np.asarray(self._compared_indices)
        is_misaligned = find_misaligned_pairs(HashedCorpus(sources, targets, source_bytes, target_bytes))
        reasons[indices[is_misaligned]] = DropReason.MISALIGNED
        # Misaligned pairs would widen the distribution of ratios.
        is_extreme = find_extreme_ratios(source_bytes[~is_misaligned], target_bytes[~is_misaligned])
        reasons[indices[~is_misaligned][is_extreme]] = DropReason.LENGTH_RATIO
        return reasons

    def _add_compared_pair(self, index: int, source: str, target: str) -> None:
        if source != target:
            self._compared_indices.append(index)
            self._sources.add_text(source)
            self._targets.add_text(target)


class _HashedColumn:
    """Accumulates the stems and the UTF-8 lengths of one side's texts."""

    def __init__(self) -> None:
        self._pending_texts: list[str] = []
        self._stem_ids = array("i")
        self._stem_counts = array("i")
        self._byte_counts = array("i")

    def add_text(self, text: str) -> None:
        self._pending_texts.append(text)
        if len(self._pending_texts) == HASHING_CHUNK_SIZE:
            self._hash_pending_texts()

    def get_stems_and_lengths(self) -> tuple[PackedSequences, np.ndarray]:
        if self._pending_texts:
            self._hash_pending_texts()
        return PackedSequences(np.asarray(self._stem_ids), np.asarray(self._stem_counts)), np.asarray(self._byte_counts)

    def _hash_pending_texts(self) -> None:
        stems = hash_stems(self._pending_texts)
        self._stem_ids.frombytes(stems.ids.tobytes())
        self._stem_counts.frombytes(stems.lengths.tobytes())
        self._byte_counts.extend([len(text.encode()) for text in self._pending_texts])
        self._pending_texts.clear()
