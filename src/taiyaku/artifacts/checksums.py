"""SHA-256 checksums that detect a damaged file, or a file from another model."""

import hashlib
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from taiyaku.tokenizers.base import Tokenizer


class TensorFileChecksums(BaseModel):
    """Stored in a tensor file's metadata: its own checksum, and those of the tokenizers whose ids index it."""

    tensors: str
    tokenizers: dict[str, str]


def compute_tokenizer_checksums(tokenizers: Mapping[str, Tokenizer]) -> dict[str, str]:
    return {language: hashlib.sha256(tokenizer.to_bytes()).hexdigest() for language, tokenizer in tokenizers.items()}


def compute_tensor_checksum(tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()
