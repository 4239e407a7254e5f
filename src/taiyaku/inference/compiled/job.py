"""The sentences of one backend call, in the layout that the kernels read."""

import threading
from collections import deque
from collections.abc import Sequence
from itertools import chain

import numpy as np

from taiyaku.inference.backend import Hypothesis
from taiyaku.inference.compiled.layout import SENTENCE


class Job:
    def __init__(self, sentence_count: int) -> None:
        self.sentences = np.zeros(sentence_count, SENTENCE)
        self.sentences["live_count"] = 1
        self.sentences["best_score"] = -np.inf
        self.sentences["pruning_bound"] = -np.inf
        self.hypotheses: list[list[Hypothesis]] = [[] for _ in range(sentence_count)]
        self.waiting_indices = deque(range(sentence_count))
        self.unfinished_count = sentence_count
        self.is_done = threading.Event()
        self.error: BaseException | None = None
        self._arrays: list[object] = []  # `sentences` holds their addresses

    def set_sequences(
        self, field_name: str, sequences: Sequence[Sequence[int]], id_limit: int, max_length: float = np.inf
    ) -> None:
        """Set one of `SEQUENCE_FIELDS`. This checks the bounds, because the kernels do not."""
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        ids = np.fromiter(chain.from_iterable(sequences), np.int32)
        if ids.size and ids.view(np.uint32).max() >= id_limit:
            raise ValueError(f"{field_name} must be from 0 to {id_limit - 1}.")
        if lengths.max(initial=0) > max_length:
            raise ValueError(f"A sentence can have at most {max_length} {field_name}, got {lengths.max()}.")
        self._arrays.append(ids)
        self.sentences[field_name] = ids.ctypes.data + ids.itemsize * (lengths.cumsum() - lengths)
        self.sentences[f"{field_name}_count"] = lengths

    def set_buffers(self, field_name: str, buffers: Sequence[np.ndarray]) -> None:
        """Set one of `BUFFER_FIELDS` to contiguous float32 arrays."""
        self._arrays.append(buffers)
        self.sentences[field_name] = [buffer.ctypes.data for buffer in buffers]
