"""Reads the lower layers of a BERT checkpoint as those of our Transformer encoder, without torch."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer, normalizers

from taiyaku.artifacts.storage import wrap_load_errors
from taiyaku.config.schema import ModelConfig
from taiyaku.inference.token_encoder import PretrainedEncoder
from taiyaku.interop.huggingface.checkpoint import Checkpoint
from taiyaku.interop.names import CONFIG_FILENAME, is_checkpoint
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

WEIGHTS_FILENAME = "model.safetensors"
TOKENIZER_FILENAME = "tokenizer.json"
_WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
# Each of our modules is the concatenation of the listed modules of a BERT layer.
_LAYER_MODULES = {
    "self_attention.qkv_proj": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "self_attention.out_proj": ["attention.output.dense"],
    "self_attention.norm": ["attention.output.LayerNorm"],
    "feed_forward.up_proj": ["intermediate.dense"],
    "feed_forward.down_proj": ["output.dense"],
    "feed_forward.norm": ["output.LayerNorm"],
}


def read_bert_encoder(name: str, layer_count: int) -> PretrainedEncoder:
    """Our layers' LayerNorm has an epsilon of 1e-5 for BERT's 1e-12, which is negligible beside their variances."""
    checkpoint = _open_checkpoint(name)
    settings = checkpoint.read_json(CONFIG_FILENAME)
    if settings.get("model_type") != "bert" or settings.get("hidden_act") != "gelu":
        raise UserError(
            f"The encoder must be a BERT such as LaBSE, but {checkpoint.name} has type {settings.get('model_type')!r}."
        )
    with wrap_load_errors(checkpoint.require_file(CONFIG_FILENAME)):
        if settings["num_hidden_layers"] < layer_count:
            raise UserError(f"The encoder needs {layer_count} layers, got {settings['num_hidden_layers']}.")
        config = ModelConfig(
            architecture="transformer",
            width=settings["hidden_size"],
            layers=layer_count,
            heads=settings["num_attention_heads"],
            feed_forward_width=settings["intermediate_size"],
            norm_position="post",
            activation="gelu",
            dropout=0,
        )
        epsilon = settings["layer_norm_eps"]
    tokenizer = _read_tokenizer(checkpoint.require_file(TOKENIZER_FILENAME))
    first_id, last_id = map(tokenizer.token_to_id, ("[CLS]", "[SEP]"))
    if first_id is None or last_id is None:
        raise UserError(f"The encoder must be a BERT such as LaBSE, but {name} has no [CLS] or [SEP] token.")
    path = checkpoint.require_file(WEIGHTS_FILENAME)
    embedding = _BertEmbedding(path, epsilon)
    layer_weights = _LayerWeights(path, layer_count)
    return PretrainedEncoder(config, layer_weights, embedding.embed_tokens, tokenizer, (first_id, last_id))


def _open_checkpoint(name: str) -> Checkpoint:
    if not is_checkpoint(name):
        raise UserError(f"The encoder {name} is neither hf:OWNER/NAME nor a directory with a {CONFIG_FILENAME}.")
    checkpoint = Checkpoint(name)
    if not checkpoint.is_available_offline(WEIGHTS_FILENAME):
        logger.warning(f"Downloading {name} into the Hugging Face cache (1.9 GB for LaBSE). No text is uploaded.")
    return checkpoint


def _read_tokenizer(path: Path) -> Tokenizer:
    with wrap_load_errors(path):
        tokenizer = Tokenizer.from_buffer(path.read_bytes())
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # "[SEP]" in a text is text
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), tokenizer.normalizer])
    return tokenizer


def _read_tensors(path: Path, names: list[str]) -> list[np.ndarray]:
    with wrap_load_errors(path), safe_open(path, "np") as file:
        return [file.get_tensor(name).astype(np.float32, copy=False) for name in names]


class _BertEmbedding:
    """The table, which is most of a multilingual checkpoint, stays on disk and is mapped only during a lookup."""

    def __init__(self, path: Path, epsilon: float) -> None:
        self._path = path
        self._epsilon = epsilon
        names = ["position_embeddings.weight", "token_type_embeddings.weight", "LayerNorm.weight", "LayerNorm.bias"]
        positions, token_types, self._scale, self._bias = _read_tensors(path, [f"embeddings.{name}" for name in names])
        self._positions = positions + token_types[0]

    def embed_tokens(self, ids_T: np.ndarray, positions_T: np.ndarray) -> np.ndarray:
        distinct_ids, row_indices = np.unique(ids_T, return_inverse=True)
        with wrap_load_errors(self._path), safe_open(self._path, "np") as file:
            table = file.get_slice(_WORD_EMBEDDINGS)
            rows = np.concatenate([table[token_id : token_id + 1] for token_id in distinct_ids.tolist()])
        sums_TD = rows[row_indices] + self._positions[positions_T]
        sums_TD -= sums_TD.mean(1, keepdims=True)
        sums_TD /= np.sqrt(sums_TD.var(1, keepdims=True) + self._epsilon)
        return sums_TD * self._scale + self._bias


class _LayerWeights(Mapping[str, np.ndarray]):
    """Reads a tensor when it is requested, so that no float32 copy outlives its quantization."""

    def __init__(self, path: Path, layer_count: int) -> None:
        self._path = path
        self._checkpoint_names = {
            f"layers.{index}.{module}.{suffix}": [f"encoder.layer.{index}.{part}.{suffix}" for part in parts]
            for index in range(layer_count)
            for module, parts in _LAYER_MODULES.items()
            for suffix in ("weight", "bias")
        }

    def __getitem__(self, name: str) -> np.ndarray:
        return np.concatenate(_read_tensors(self._path, self._checkpoint_names[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._checkpoint_names)

    def __len__(self) -> int:
        return len(self._checkpoint_names)
