"""Cuts the backend calls of a large request into short slices.

The cut is below the text pipeline, where a result does not depend on its batch. It therefore cannot change a
translation or a verdict, and it applies to a single long paragraph as it does to a list or a file.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from taiyaku.inference.backend import DecodingOptions, GenerationRequest, Hypothesis, InferenceBackend, TokenScores
from taiyaku.server.batcher import DynamicBatcher
from taiyaku.server.jobs import Job
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds

SLICE_SECONDS = 0.1
MAX_GROWTH_FACTOR = 4
# On a GPU, one sentence takes about as long as a hundred, so a slice may take this many times as long as one.
MAX_LATENCY_FACTOR = 2


class SliceSizer:
    """Learns how many tokens one backend method processes in a slice's time. The first slice is one sentence."""

    def __init__(self) -> None:
        self.token_budget = 0.0
        self.seconds_per_step = np.inf  # a single sentence's time, divided by its length

    def find_slice_end(self, lengths: Sequence[int], start: int) -> int:
        end = start + 1
        token_count = lengths[start]
        while end < len(lengths) and token_count + lengths[end] <= self.token_budget:
            token_count += lengths[end]
            end += 1
        return end

    def record_slice(self, lengths: Sequence[int], seconds: float) -> None:
        max_length = max(lengths)
        upper_bound = seconds / max_length
        self.seconds_per_step = upper_bound if len(lengths) == 1 else min(self.seconds_per_step, upper_bound)
        target_seconds = max(SLICE_SECONDS, MAX_LATENCY_FACTOR * self.seconds_per_step * max_length)
        token_budget = sum(lengths) * target_seconds / max(seconds, target_seconds / MAX_GROWTH_FACTOR)
        # The last slice of a call is short because the sentences ran out, which is no reason to shrink the next.
        self.token_budget = token_budget if seconds > target_seconds else max(token_budget, self.token_budget)


class Slicer:
    """Runs the slices of all large requests to one model."""

    def __init__(self, batcher: DynamicBatcher, lock_backend: Callable[[], AbstractContextManager[object]]) -> None:
        self.batcher = batcher
        self.lock_backend = lock_backend
        self.sizers: dict[str, SliceSizer] = defaultdict(SliceSizer)

    def map_slices[Result](
        self, method_name: str, function: Callable[[list[int]], list[Result]], lengths: list[int], job: Job
    ) -> list[Result]:
        """Return a result for each of `lengths`. `function` takes the indices of one slice. Slices go by length."""
        sizer = self.sizers[method_name]
        indices = sorted(range(len(lengths)), key=lengths.__getitem__)
        sorted_lengths = sorted(lengths)
        results: dict[int, Result] = {}

        def run_next_slice() -> None:
            job.check_cancelled()
            start = len(results)
            end = sizer.find_slice_end(sorted_lengths, start)
            with self.lock_backend():
                start_time = perf_counter()
                results.update(zip(indices[start:end], function(indices[start:end]), strict=True))
                sizer.record_slice(sorted_lengths[start:end], perf_counter() - start_time)

        while len(results) < len(indices):
            self.batcher.run_slice(run_next_slice)
        return [results[index] for index in range(len(indices))]


class SlicedBackend:
    """The `InferenceBackend` of one job. It raises CancelledError at the first slice after the job is cancelled."""

    is_thread_safe = True  # each slice locks the model, so a whole request must not

    def __init__(self, backend: InferenceBackend, slicer: Slicer, job: Job) -> None:
        self.backend = backend
        self.map_slices = partial(slicer.map_slices, job=job)

    def generate(self, requests: Sequence[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        def generate_slice(indices: list[int]) -> list[list[Hypothesis]]:
            return self.backend.generate([requests[index] for index in indices], options)

        return self.map_slices("generate", generate_slice, [len(request.source_ids) + 1 for request in requests])

    def score_tokens(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[TokenScores]:
        return self._map_pairs("score_tokens", sources, targets, language_pair)

    def compute_attention(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[np.ndarray]:
        return self._map_pairs("compute_attention", sources, targets, language_pair)

    def _map_pairs(
        self, method_name: str, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair
    ) -> list[Any]:
        method = getattr(self.backend, method_name)

        def run_method(indices: list[int]) -> list[Any]:
            return method([sources[index] for index in indices], [targets[index] for index in indices], language_pair)

        lengths = [len(source) + len(target) + 1 for source, target in zip(sources, targets, strict=True)]
        return self.map_slices(method_name, run_method, lengths)
