"""Draws each row's next token with random numbers that belong to that row alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from taiyaku.inference.backend import GenerationRequest
from taiyaku.inference.logits_processors import TensorFactory
from taiyaku.inference.sampling_options import SamplingOptions


@dataclass
class Sampler:
    temperature: float
    top_p: float
    uniforms_BL: Tensor  # one number in [0, 1) per step

    @classmethod
    def from_requests(
        cls,
        requests: Sequence[GenerationRequest],
        sample_indices: Sequence[int],
        options: SamplingOptions,
        factory: TensorFactory,
    ) -> "Sampler":
        rows = []
        for request, sample_index in zip(requests, sample_indices, strict=True):
            generator = np.random.default_rng(
                [options.seed, sample_index, *request.source_ids, len(request.source_ids)]
            )
            rows.append(generator.random(request.max_length + 1, np.float32))
        return cls(options.temperature, options.top_p, factory.make_padded_tensor(rows, 0, torch.float32))

    def draw_indices(self, scores_BC: Tensor, step_index_1: Tensor) -> Tensor:
        """Return a column of candidate indices, drawn by the inverse CDF."""
        # In float64, so that rounding in the CDF gives no mass to a candidate of probability 0.
        probabilities = ((scores_BC - scores_BC.amax(1, keepdim=True)).double() / self.temperature).softmax(1)
        if self.top_p < 1:
            sorted_probabilities = probabilities.sort(1, descending=True).values
            last_ranks = (sorted_probabilities.cumsum(1)[:, :-1] < self.top_p).sum(1, keepdim=True)
            probabilities.masked_fill_(probabilities < sorted_probabilities.gather(1, last_ranks), 0)
        cdf = probabilities.cumsum(1)
        uniforms_B1 = self.uniforms_BL.index_select(1, step_index_1.clamp_max(self.uniforms_BL.size(1) - 1))
        return (cdf[:, :-1] <= uniforms_B1 * cdf[:, -1:]).sum(1, keepdim=True)
