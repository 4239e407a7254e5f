"""Runs a whole optimizer step as one CUDA graph per batch shape: launching its kernels takes longer than they run."""

import gc
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch

from taiyaku.data.batching import Batch
from taiyaku.training.objectives.base import Metrics


class CapturedStep(NamedTuple):
    graph: torch.cuda.CUDAGraph
    static_batches: list[Batch]
    static_metrics: Metrics


class CudaGraphRunner:
    def __init__(self, update_weights: Callable[[list[Batch]], Metrics], device: torch.device) -> None:
        gc.collect()  # an earlier run's graphs must not be freed during a capture
        self.update_weights = update_weights
        self.device = device
        self.stream = torch.cuda.Stream()
        self.memory_pool = torch.cuda.graph_pool_handle()
        self.captured_steps: dict[Hashable, CapturedStep] = {}
        self.warmed_up_languages: set[tuple[str, ...]] = set()

    def run(self, micro_batches: list[Batch]) -> Metrics:
        # Libraries initialize on first use, which a capture forbids, so the first step runs eagerly.
        languages = tuple(micro_batches[0].ids)
        if languages not in self.warmed_up_languages:
            self.warmed_up_languages.add(languages)
            return self._run_on_capture_stream(self._warm_up, micro_batches)

        shape_key = tuple(map(_get_shape_key, micro_batches))
        if shape_key not in self.captured_steps:
            self.captured_steps[shape_key] = self._run_on_capture_stream(self._capture_step, micro_batches)
        captured_step = self.captured_steps[shape_key]
        for static_batch, batch in zip(captured_step.static_batches, micro_batches, strict=True):
            for static_tensor, tensor in zip(static_batch.get_tensors(), batch.get_tensors(), strict=True):
                static_tensor.copy_(tensor, non_blocking=True)
        captured_step.graph.replay()
        return captured_step.static_metrics

    def _run_on_capture_stream[Result](
        self, function: Callable[[list[Batch]], Result], micro_batches: list[Batch]
    ) -> Result:
        device_batches = [batch.to(self.device) for batch in micro_batches]
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = function(device_batches)
        torch.cuda.current_stream().wait_stream(self.stream)
        return result

    def _warm_up(self, micro_batches: list[Batch]) -> Metrics:
        metrics = self.update_weights(micro_batches)
        self.stream.synchronize()
        return metrics

    def _capture_step(self, micro_batches: list[Batch]) -> CapturedStep:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.memory_pool)
        try:
            return CapturedStep(graph, micro_batches, self.update_weights(micro_batches))
        finally:
            graph.capture_end()


def _get_shape_key(batch: Batch) -> Hashable:
    return batch.row_indices, tuple((language, ids.shape) for language, ids in batch.ids.items())
