"""Steps a `BeamSearch` to its end. Between steps, it drops finished sentences, grows buffers and reads results."""

import math
from typing import NamedTuple, Protocol

import numpy as np
import torch

from taiyaku.inference.backend import Hypothesis
from taiyaku.inference.beam_search import BeamSearch, FinishedHypotheses
from taiyaku.inference.step_graphs import StepGraphCache

GROWTH_BLOCK_SIZE = 8
MIN_BUCKET_SIZE = 16
MIN_SHRUNK_ROW_COUNT = 64  # on a GPU, a step for fewer sentences is hardly faster


class ShapePolicy(Protocol):
    steps_per_check: int

    def get_row_count(self, active_count: int, row_count: int) -> int: ...

    def get_step_capacity(self, step_count: int) -> int: ...


class ExactShapes:
    """For eager steps, which cost time for every row."""

    steps_per_check = 1

    def get_row_count(self, active_count: int, row_count: int) -> int:
        return active_count

    def get_step_capacity(self, step_count: int) -> int:
        return math.ceil(step_count / GROWTH_BLOCK_SIZE) * GROWTH_BLOCK_SIZE


class BucketedShapes:
    """For CUDA graphs, of which each shape needs its own."""

    steps_per_check = 4

    def get_row_count(self, active_count: int, row_count: int) -> int:
        return round_to_power_of_two(max(active_count, min(row_count, MIN_SHRUNK_ROW_COUNT)), min_size=1)

    def get_step_capacity(self, step_count: int) -> int:
        return round_to_power_of_two(step_count)


def round_to_power_of_two(size: int, min_size: int = MIN_BUCKET_SIZE) -> int:
    return max(min_size, 1 << (size - 1).bit_length())


class _FinishedArrays(NamedTuple):
    """One entry per finished hypothesis, on the host."""

    request_indices: np.ndarray
    lengths: np.ndarray
    log_probs: np.ndarray
    prefixes: np.ndarray


def run_search(search: BeamSearch, graphs: StepGraphCache | None = None) -> list[list[Hypothesis]]:
    """Return each sentence's non-empty hypotheses, in the order in which they finished.

    They number at least `min_hypothesis_count`, and include all that end by the request's `min_search_length`.
    """
    policy: ShapePolicy = BucketedShapes() if graphs else ExactShapes()
    row_count = len(search.beams.log_probs_BK)
    results: list[list[Hypothesis]] = [[] for _ in range(row_count)]
    request_indices = np.arange(row_count)  # of the first rows; any further rows are copies that fill a bucket
    active_rows = np.arange(row_count)
    step_count = 0
    step_capacity = 0
    run_step = search.step
    finished = None
    while len(active_rows):
        new_row_count = policy.get_row_count(len(active_rows), row_count)
        new_step_capacity = policy.get_step_capacity(step_count + policy.steps_per_check)
        if new_row_count != row_count:
            search.select(torch.from_numpy(np.resize(active_rows, new_row_count)).to(search.length_1.device))
            request_indices = request_indices[active_rows]
        if new_step_capacity != step_capacity:
            search.reserve(new_step_capacity)
        if graphs and (new_row_count, new_step_capacity) != (row_count, step_capacity):
            search, run_step = graphs.load_state(search)
        row_count = new_row_count
        step_capacity = new_step_capacity

        outputs = [run_step() for _ in range(policy.steps_per_check)]
        if finished:  # of the previous steps, while a GPU runs these
            _append_hypotheses(results, finished, search.length_penalty)
        finished = _read_finished(outputs, request_indices, step_count)
        step_count += len(outputs)
        active_rows = np.flatnonzero(search.is_active_B.cpu().numpy()[: len(request_indices)])
    if finished:
        _append_hypotheses(results, finished, search.length_penalty)
    return results


def _read_finished(outputs: list[FinishedHypotheses], request_indices: np.ndarray, step_count: int) -> _FinishedArrays:
    """`outputs` are those of the steps that follow the first `step_count`."""
    log_probs_TBK = torch.stack([output.log_probs_BK for output in outputs])[:, : len(request_indices)].cpu().numpy()
    indices = np.nonzero(log_probs_TBK > -np.inf)
    prefixes_TBKL = torch.stack([output.prefixes_BKL for output in outputs])
    prefixes = prefixes_TBKL[*torch.from_numpy(np.stack(indices)).to(prefixes_TBKL.device)].cpu().numpy()
    step_offsets, rows, _ = indices
    return _FinishedArrays(request_indices[rows], step_count + 1 + step_offsets, log_probs_TBK[indices], prefixes)


def _append_hypotheses(results: list[list[Hypothesis]], finished: _FinishedArrays, length_penalty: float) -> None:
    columns = (finished.request_indices.tolist(), finished.lengths.tolist(), finished.log_probs.tolist())
    for request_index, length, log_prob, prefix in zip(*columns, finished.prefixes, strict=True):
        results[request_index].append(
            Hypothesis(prefix[1:length].tolist(), log_prob, log_prob / length**length_penalty)
        )
