"""The options of sampling. This module does not import torch."""

import math
from dataclasses import dataclass

from taiyaku.config.schema import MAX_BEAM_SIZE
from taiyaku.utils.errors import UserError


@dataclass(frozen=True)
class SamplingOptions:
    """Draw `sample_count` independent samples per request, instead of searching.

    Each token is drawn from the constrained distribution raised to the power 1 / `temperature`, and cut to its
    smallest set of most probable tokens with a mass of at least `top_p` (Holtzman et al. 2020). A request's random
    numbers depend only on `seed`, its source ids and the sample's index.
    """

    sample_count: int = 1
    temperature: float = 1.0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.sample_count <= MAX_BEAM_SIZE:
            raise UserError(f"The sample count must be from 1 to {MAX_BEAM_SIZE}, got {self.sample_count}.")
        if not 0 < self.temperature < math.inf:
            raise UserError(f"temperature must be positive and finite, got {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise UserError(f"top_p must be above 0 and at most 1, got {self.top_p}.")
        if self.seed < 0:
            raise UserError(f"seed must be at least 0, got {self.seed}.")
