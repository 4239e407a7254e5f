"""The weights that turn LaBSE's token vectors into risks. benchmarks/fit_checker.py fits them, and names its data."""

from dataclasses import fields
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from taiyaku.inference.token_encoder import PretrainedEncoder
from taiyaku.quality.alignment_features import Projection
from taiyaku.utils.errors import UserError

DEFAULT_ENCODER = "hf:sentence-transformers/LaBSE"
WEIGHTS_PATH = Path(__file__).with_name("labse_checker.safetensors")
ENCODER_VOCAB_SIZE = 501_153
ENCODER_WIDTH = 768

type Weights = dict[str, np.ndarray]


@cache
def load_checker_weights() -> Weights:
    return {name: array.astype(np.float32) for name, array in load_file(WEIGHTS_PATH).items()}


def get_projection(weights: Weights) -> Projection:
    return Projection(*(weights[f"projection.{field.name}"] for field in fields(Projection)))


def check_encoder_is_supported(name: str, pretrained: PretrainedEncoder) -> None:
    """With another encoder's vectors, the risks would be meaningless."""
    if (pretrained.tokenizer.get_vocab_size(), pretrained.config.width) != (ENCODER_VOCAB_SIZE, ENCODER_WIDTH):
        raise UserError(f"{name} is not a copy of {DEFAULT_ENCODER}, the encoder that `check` is calibrated for.")
