"""Runs the layers of a Transformer encoder in float32: the GPU path, and the oracle of `CompiledEncoder`."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from taiyaku.config.schema import ModelConfig
from taiyaku.models.layers import TypedModuleList, make_attention_mask
from taiyaku.models.transformer import TransformerEncoderLayer


class TorchEncoder:
    """`weights` has the names of `TransformerEncoder`. Position encodings and the final norm are not applied."""

    def __init__(self, config: ModelConfig, weights: Mapping[str, np.ndarray], device: str) -> None:
        with torch.device("meta"):
            self.layers = TypedModuleList(TransformerEncoderLayer(config) for _ in range(config.layers))
        state = {name: torch.tensor(weights[f"layers.{name}"], device=device) for name in self.layers.state_dict()}
        self.layers.load_state_dict(state, assign=True)
        self.layers.eval()
        self.device = device

    @torch.inference_mode()
    def encode(self, inputs_TD: np.ndarray, lengths: Sequence[int]) -> list[np.ndarray]:
        """Return each layer's outputs. T counts the tokens of all sequences, which follow each other."""
        sequences = torch.tensor(inputs_TD, device=self.device).split(list(lengths))
        hidden_states_BSD = pad_sequence(list(sequences), batch_first=True)
        mask_BS = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(self.device)
        attention_mask = make_attention_mask(mask_BS[:, None, None], hidden_states_BSD.dtype)
        outputs = []
        for layer in self.layers:
            hidden_states_BSD = layer(hidden_states_BSD, attention_mask)
            outputs.append(hidden_states_BSD[mask_BS].cpu().numpy())
        return outputs
