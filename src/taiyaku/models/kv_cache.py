"""The keys and values that a Transformer decoder keeps between steps. H is the head count and C a head's size."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

MAX_GROUP_SIZE = 16  # attention over a group's slots takes time quadratic in its size, so a wider beam is copied


class KeyValue(NamedTuple):
    key_NHLC: Tensor
    value_NHLC: Tensor

    def select(self, indices: Tensor) -> "KeyValue":
        return KeyValue(self.key_NHLC.index_select(0, indices), self.value_NHLC.index_select(0, indices))


@dataclass(frozen=True)
class CrossAttentionCache:
    """Each decoder layer's projections of the encoder output, with a row per sentence."""

    layers: list[KeyValue]
    attention_mask_B11S: Tensor

    def select(self, sentence_indices: Tensor) -> "CrossAttentionCache":
        layers = [layer.select(sentence_indices) for layer in self.layers]
        return CrossAttentionCache(layers, self.attention_mask_B11S.index_select(0, sentence_indices))


@dataclass
class KVCache:
    """Each decoder layer's self-attention keys and values. It grows by concatenation, as autograd needs."""

    layers: list[KeyValue] = field(default_factory=list)
    length: int = 0

    def update(self, layer_index: int, new: KeyValue) -> KeyValue:
        """Store a layer's keys and values of the current step, and return those of all steps so far."""
        if layer_index == len(self.layers):
            self.layers.append(new)
        else:
            pairs = zip(self.layers[layer_index], new, strict=True)
            self.layers[layer_index] = KeyValue(*(torch.cat(pair, dim=2) for pair in pairs))
        return self.layers[layer_index]

    def advance(self, step_count: int) -> None:
        """Move to the next position, after every layer's `update`."""
        self.length += step_count

    def make_attention_mask(self, dtype: torch.dtype) -> Tensor | None:
        """Return None, which selects causal attention."""
        return None

    def reorder(self, row_indices: Tensor) -> "KVCache":
        return KVCache([layer.select(row_indices) for layer in self.layers], self.length)


@dataclass
class BeamKVCache:
    """A cache of static shape for search, in which reordering hypotheses copies no keys or values.

    The G hypotheses of a sentence form a group, and enter the decoder as G queries of one row. Each step writes G
    slots of that row, and each query is masked to the slots of its own ancestors. R is the number of groups, and M
    the number of slots in a row.
    """

    layers: list[KeyValue]
    attention_mask_R1GM: Tensor
    position_1: Tensor
    slots_G: Tensor  # where the current step writes

    @classmethod
    def from_prompt(cls, prompt: KVCache, encoder_cache: CrossAttentionCache, beam_size: int) -> "BeamKVCache":
        """Give each sentence `beam_size` hypotheses that continue `prompt`. Call `reserve` before the first step."""
        group_size = beam_size if beam_size <= MAX_GROUP_SIZE else 1

        def repeat_slots(tensor_BHLC: Tensor) -> Tensor:
            tensor_RHLC = tensor_BHLC[:, :, : prompt.length].repeat_interleave(beam_size // group_size, dim=0)
            return tensor_RHLC.repeat_interleave(group_size, dim=2)

        # An empty prompt has no tensors. Those of cross-attention, cut to length 0, have the same shape.
        layers = [KeyValue(*map(repeat_slots, layer)) for layer in prompt.layers or encoder_cache.layers]
        keys = layers[0].key_NHLC
        attention_mask = keys.new_full((len(keys), 1, group_size, keys.size(2)), -torch.inf)
        attention_mask[..., ::group_size] = 0
        slots_G = torch.arange(group_size, device=keys.device) + keys.size(2)
        return cls(layers, attention_mask, slots_G.new_full((1,), prompt.length), slots_G)

    @property
    def group_size(self) -> int:
        return len(self.slots_G)

    def reserve(self, position_count: int) -> None:
        """Grow the buffers to `position_count` positions."""
        padding = position_count * self.group_size - self.attention_mask_R1GM.size(3)
        self.layers = [KeyValue(*(pad(tensor, (0, 0, 0, padding)) for tensor in layer)) for layer in self.layers]
        self.attention_mask_R1GM = pad(self.attention_mask_R1GM, (0, padding), value=-torch.inf)

    def update(self, layer_index: int, new: KeyValue) -> KeyValue:
        """Store a layer's keys and values of the current step, and return the whole buffers."""
        for buffer, tensor in zip(self.layers[layer_index], new, strict=True):
            buffer.index_copy_(2, self.slots_G, tensor)
        return self.layers[layer_index]

    def advance(self, query_count: int) -> None:
        """Move to the next position, after every layer's `update`."""
        self.position_1 += 1
        self.slots_G += query_count

    def make_attention_mask(self, dtype: torch.dtype) -> Tensor:
        """Add the current step's slot to each query's ancestors, and return their mask."""
        slots_R1G1 = self.slots_G[:, None].expand(len(self.attention_mask_R1GM), 1, -1, -1)
        return self.attention_mask_R1GM.scatter_(3, slots_R1G1, 0.0).to(dtype)

    def compute_key_offsets(self) -> Tensor:
        """Return each slot's position minus the current one, or 0 for a slot that is still unused."""
        slots_M = torch.arange(self.attention_mask_R1GM.size(3), device=self.slots_G.device)
        return (slots_M // self.group_size - self.position_1).clamp_max(0)

    def reorder(self, row_indices: Tensor) -> "BeamKVCache":
        """Replace each hypothesis by the one at `row_indices`, which must belong to the same sentence."""
        if self.group_size == 1:
            return self.select(row_indices)
        return replace(self, attention_mask_R1GM=self._select_masks(row_indices))

    def select(self, row_indices: Tensor) -> "BeamKVCache":
        """Keep the hypotheses `row_indices`, which must list whole sentences."""
        group_indices = row_indices[:: self.group_size] // self.group_size
        layers = [layer.select(group_indices) for layer in self.layers]
        return replace(self, layers=layers, attention_mask_R1GM=self._select_masks(row_indices))

    def _select_masks(self, row_indices: Tensor) -> Tensor:
        masks_NM = self.attention_mask_R1GM.flatten(0, 2).index_select(0, row_indices)
        return masks_NM.unflatten(0, (-1, 1, self.group_size))
