"""Replays a search step as one CUDA graph per shape, because launching its kernels takes longer than they run."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from taiyaku.inference.tensor_tree import is_state_tensor, iterate_leaves, list_tensors, map_tensors

# A capture costs about as much as this many eager steps, so a shape that is used less is never captured.
EAGER_STEP_COUNT = 4
MAX_GRAPH_COUNT = 256
MAX_DEVICE_MEMORY_FRACTION = 1 / 8


class SteppedState(Protocol):
    def step(self) -> Any:
        """Modify or replace the state's tensors, keeping their shapes. This must not synchronize with the host."""


class CudaGraphRecorder:
    """Captures graphs that share one memory pool. The outputs of a replay are valid until the next replay of any."""

    def __init__(self, device: torch.device) -> None:
        # Freeing a graph can free its stream's cuBLAS workspace. torch reuses streams within each priority, so this
        # priority keeps the stream distinct from that of training's graphs.
        self.stream = torch.cuda.Stream(device, priority=-1)
        self.memory_pool = torch.cuda.graph_pool_handle()

    def warm_up[Result](self, function: Callable[[], Result]) -> Result:
        """Libraries initialize on their first use of a stream, which a capture forbids."""
        with self._use_capture_stream():
            return function()

    def capture[Result](self, function: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """Record `function` without running it. Return a function that replays it, and the outputs that this fills."""
        graph = torch.cuda.CUDAGraph()
        with self._use_capture_stream(), _pause_garbage_collection():
            # This can allocate the random generator's state, which training later updates outside inference mode.
            with torch.inference_mode(False):
                graph.capture_begin(self.memory_pool, capture_error_mode="thread_local")
            try:
                return graph.replay, function()
            finally:
                graph.capture_end()

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        current_stream = torch.cuda.current_stream(self.stream.device)
        self.stream.wait_stream(current_stream)
        with torch.cuda.stream(self.stream):
            yield
        current_stream.wait_stream(self.stream)


@dataclass
class StepGraph:
    recorder: CudaGraphRecorder
    static_state: SteppedState
    eager_step_count: int = 0
    replay: Callable[[], None] | None = None
    static_outputs: Any = None

    def run_step(self) -> Any:
        step_in_place = partial(_step_in_place, self.static_state)
        if self.eager_step_count < EAGER_STEP_COUNT:
            self.eager_step_count += 1
            return self.recorder.warm_up(step_in_place)
        if self.replay is None:
            self.replay, self.static_outputs = self.recorder.capture(step_in_place)
        self.replay()
        return map_tensors(Tensor.clone, self.static_outputs)


class StepGraphCache:
    """Holds a graph and static tensors for each combination of tensor shapes and other values in a state."""

    def __init__(self, make_recorder: Callable[[], CudaGraphRecorder], max_bytes: float) -> None:
        self.make_recorder = make_recorder
        self.max_bytes = max_bytes
        self._drop_graphs()

    @classmethod
    def for_device(cls, device: torch.device) -> "StepGraphCache":
        max_bytes = torch.cuda.get_device_properties(device).total_memory * MAX_DEVICE_MEMORY_FRACTION
        return cls(partial(CudaGraphRecorder, device), max_bytes)

    def load_state[State: SteppedState](self, state: State) -> tuple[State, Callable[[], Any]]:
        """Copy `state` into static tensors. Return a state that views them, and the function that steps them."""
        key = tuple(map(_get_leaf_key, iterate_leaves(state)))
        if key in self.graphs:
            _copy_tensors(self.graphs[key].static_state, state)
        else:
            byte_count = sum(tensor.nbytes for tensor in list_tensors(state))
            if len(self.graphs) == MAX_GRAPH_COUNT or self.byte_count + byte_count > self.max_bytes:
                self._drop_graphs()
            self.byte_count += byte_count
            static_state = map_tensors(partial(Tensor.clone, memory_format=torch.contiguous_format), state)
            self.graphs[key] = StepGraph(self.recorder, static_state)
        graph = self.graphs[key]
        return _copy_containers(graph.static_state), graph.run_step

    def _drop_graphs(self) -> None:
        """Drop all graphs at once, because their memory pool is freed only with the last of them."""
        self.graphs: dict[Hashable, StepGraph] = {}
        self.byte_count = 0
        self.recorder = self.make_recorder()


def _get_leaf_key(leaf: Any) -> Hashable:
    if is_state_tensor(leaf):
        return leaf.shape, leaf.dtype
    return id(leaf) if isinstance(leaf, Tensor) else leaf


def _step_in_place(static_state: SteppedState) -> Any:
    state = _copy_containers(static_state)
    outputs = state.step()
    _copy_tensors(static_state, state)
    return outputs


def _copy_containers(state: SteppedState) -> Any:
    return map_tensors(lambda tensor: tensor, state)


def _copy_tensors(destination_state: SteppedState, source_state: SteppedState) -> None:
    for destination, source in zip(list_tensors(destination_state), list_tensors(source_state), strict=True):
        if destination is not source:
            destination.copy_(source)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Freeing another graph during a capture would invalidate the capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
