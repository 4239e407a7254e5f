"""Contextual token vectors from the lower layers of a pretrained BERT."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from taiyaku.config.schema import ModelConfig

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class PretrainedEncoder:
    """`layer_weights` has the names of `TransformerEncoder`. `embed_tokens` maps ids and positions to its inputs."""

    config: ModelConfig
    layer_weights: Mapping[str, np.ndarray]
    embed_tokens: Callable[[np.ndarray, np.ndarray], np.ndarray]
    tokenizer: "Tokenizer"
    boundary_ids: tuple[int, int]  # the tokens that start and end a sequence


class LayerStack(Protocol):
    def encode(self, inputs_TD: np.ndarray, lengths: Sequence[int]) -> list[np.ndarray]:
        """Return each layer's outputs. T counts the tokens of all sequences, which follow each other."""


class TokenEncoder:
    def __init__(self, pretrained: PretrainedEncoder, layer_stack: LayerStack) -> None:
        self.pretrained = pretrained
        self.layer_stack = layer_stack

    def encode_sequences(self, sequences: Sequence[Sequence[int]], layer_numbers: Sequence[int]) -> list[np.ndarray]:
        """Return an array of shape (layer, token, width) per sequence of ids. Layer 0 is the embedding."""
        if not sequences:
            return []
        first_id, last_id = self.pretrained.boundary_ids
        lengths = [len(ids) + 2 for ids in sequences]
        ids_T = np.concatenate([[first_id, *ids, last_id] for ids in sequences])
        positions_T = np.concatenate([np.arange(length) for length in lengths])
        inputs_TD = self.pretrained.embed_tokens(ids_T, positions_T)
        outputs = [inputs_TD, *self.layer_stack.encode(inputs_TD, lengths)]
        vectors_LTD = np.stack([outputs[number] for number in layer_numbers])
        return [vectors[:, 1:-1] for vectors in np.split(vectors_LTD, np.cumsum(lengths)[:-1], axis=1)]


def build_token_encoder(pretrained: PretrainedEncoder, device: str) -> TokenEncoder:
    """The layers run in int8 on a CPU, and in float32 on a GPU."""
    if device == "cpu":
        from taiyaku.inference.compiled.encoder import CompiledEncoder

        return TokenEncoder(pretrained, CompiledEncoder(pretrained.config, pretrained.layer_weights))
    from taiyaku.inference.torch_encoder import TorchEncoder

    return TokenEncoder(pretrained, TorchEncoder(pretrained.config, pretrained.layer_weights, device))
