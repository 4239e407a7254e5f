"""A Transformer's position information: sinusoids added to its inputs, or a bias on its self-attention."""

import math

import torch
from torch import Tensor, nn

from taiyaku.config.schema import MAX_POSITIONS, ModelConfig
from taiyaku.kernels.linear import embedding
from taiyaku.models.kv_cache import BeamKVCache, KVCache

MAX_TIMESCALE = 10000


class SinusoidalPositionalEncoding(nn.Module):
    """Section 3.5, with all sines before all cosines. Stored models depend on these formulas."""

    table: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        frequency_count = config.width // 2
        if config.position_encoding == "marian":
            exponents = torch.arange(frequency_count, dtype=torch.float64) / frequency_count
        else:
            exponents = torch.linspace(0, 1, frequency_count)
        positions = torch.arange(MAX_POSITIONS) + config.position_offset
        angles = positions[:, None] / MAX_TIMESCALE**exponents
        self.register_buffer("table", torch.cat([angles.sin(), angles.cos()], dim=1).float(), persistent=False)

    def forward(self, inputs_NLD: Tensor, cache: KVCache | BeamKVCache | None = None) -> Tensor:
        """The inputs follow the positions that `cache` holds."""
        if isinstance(cache, BeamKVCache):
            return inputs_NLD + self.table.index_select(0, cache.position_1)
        start = 0 if cache is None else cache.length
        return inputs_NLD + self.table[start : start + inputs_NLD.size(1)]


class RelativePositionBias(nn.Module):
    """T5's bias per head and distance (Raffel et al. 2020). Long distances share logarithmic buckets."""

    buckets: Tensor  # by key position minus query position, plus MAX_POSITIONS

    def __init__(self, config: ModelConfig, is_causal: bool) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.weight = nn.Parameter(0.02 * torch.randn(config.relative_buckets, config.heads))
        offsets = torch.arange(-MAX_POSITIONS, MAX_POSITIONS)
        bucket_count = config.relative_buckets if is_causal else config.relative_buckets // 2
        exact_count = bucket_count // 2
        distances = offsets.abs()
        log_fractions = torch.log(distances.clamp_min(1) / exact_count) / math.log(
            config.relative_max_distance / exact_count
        )
        log_buckets = (exact_count + (log_fractions * (bucket_count - exact_count)).long()).clamp_max(bucket_count - 1)
        buckets = torch.where(distances < exact_count, distances, log_buckets)
        if not is_causal:
            buckets += bucket_count * (offsets > 0)
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self, query_count: int, cache: KVCache | BeamKVCache | None = None) -> Tensor:
        """Return an additive attention mask for queries that follow the positions in `cache`."""
        if isinstance(cache, BeamKVCache):
            bias_1H1M = self._look_up_bias(cache.compute_key_offsets()[None])
            return cache.make_attention_mask(self.weight.dtype) + bias_1H1M
        start = 0 if cache is None else cache.length
        key_positions_L = torch.arange(start + query_count, device=self.weight.device)
        offsets_TL = key_positions_L - key_positions_L[start:, None]
        bias_1HTL = self._look_up_bias(offsets_TL)
        return bias_1HTL.masked_fill(offsets_TL > 0, -torch.inf) if self.is_causal else bias_1HTL

    def _look_up_bias(self, offsets_TL: Tensor) -> Tensor:
        return embedding(self.weight, self.buckets[offsets_TL + MAX_POSITIONS]).permute(2, 0, 1)[None].contiguous()
