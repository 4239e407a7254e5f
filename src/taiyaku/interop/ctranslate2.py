"""Exports one direction of a Transformer as a CTranslate2 model, with its SentencePiece models."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ctranslate2.specs import Activation, TransformerSpec
from torch import nn

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.schema import ModelConfig
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.models.transformer import (
    FeedForward,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import Prompt
from taiyaku.tokenizers.pretrained import PretrainedTokenizer
from taiyaku.tokenizers.sentencepiece import SentencePieceTokenizer
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

ACTIVATIONS = {
    "relu": Activation.RELU,
    "gelu": Activation.GELU,
    "gelu_tanh": Activation.GELUTanh,
    "swish": Activation.SWISH,
}
SUBWORD_TOKENIZERS = (SentencePieceTokenizer, PretrainedTokenizer)
SUPPRESSED_TOKEN_BIAS = -1e4


def export_model(
    artifacts: ModelArtifacts, model: Seq2SeqModel, language_pair: LanguagePair, output_directory: Path
) -> None:
    """`output_directory` must be new or empty."""
    config = artifacts.config
    if config.model.architecture != "transformer":
        raise UserError(
            f"CTranslate2 has no LSTM, and model.architecture is {config.model.architecture!r}. "
            "Train with the default recipe, which builds a Transformer."
        )
    source_tokenizer = artifacts.tokenizers[language_pair.source]
    target_tokenizer = artifacts.tokenizers[language_pair.target]
    if not (isinstance(source_tokenizer, SUBWORD_TOKENIZERS) and isinstance(target_tokenizer, SUBWORD_TOKENIZERS)):
        raise UserError(
            f"Only a subword model can be exported, and data.tokenizer is {config.data.tokenizer!r}. "
            "Train with the default recipe's data.tokenizer."
        )
    if output_directory.exists() and not output_directory.is_dir():
        raise UserError(f"--out must be a directory, but {output_directory} is a file.")
    if output_directory.exists() and any(output_directory.iterdir()):
        raise UserError(f"The output directory {output_directory} is not empty. Use another --out.")

    spec = _build_spec(artifacts, model, language_pair)
    source_pieces = source_tokenizer.get_pieces()
    target_pieces = target_tokenizer.get_pieces()
    spec.register_source_vocabulary(source_pieces)
    spec.register_target_vocabulary(target_pieces)
    spec.config.decoder_start_token = target_pieces[artifacts.special_tokens.bos_id]
    prompt = artifacts.prompts.get(language_pair, Prompt())
    prefixes = {
        "source": [source_pieces[token_id] for token_id in prompt.source_ids],
        "target": [target_pieces[token_id] for token_id in prompt.target_ids],
    }
    spec.validate()
    spec.optimize()
    with _stage_directory(output_directory.resolve()) as staging_directory:
        spec.save(str(staging_directory))
        (staging_directory / "source.model").write_bytes(source_tokenizer.model_proto)
        (staging_directory / "target.model").write_bytes(target_tokenizer.model_proto)
        (staging_directory / "prefixes.json").write_text(json.dumps(prefixes))
    logger.info(f"Wrote the {language_pair.source} to {language_pair.target} model to {output_directory}.")


@contextmanager
def _stage_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files appear in `output_directory` only if the block succeeds.

    An existing directory is filled rather than replaced, because it may be a working directory or a mount point.
    """
    is_existing = output_directory.exists()
    parent_directory = output_directory if is_existing else output_directory.parent
    parent_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent_directory) as temporary_directory:
        # A subdirectory gets its mode from the umask, whereas the temporary directory has mode 0700.
        staging_directory = Path(temporary_directory) / "model"
        staging_directory.mkdir()
        yield staging_directory
        if is_existing:
            for path in list(staging_directory.iterdir()):
                path.replace(output_directory / path.name)
        else:
            staging_directory.replace(output_directory)


def _build_spec(artifacts: ModelArtifacts, model: Seq2SeqModel, language_pair: LanguagePair) -> TransformerSpec:
    config = artifacts.config.model
    encoder = model.get_encoder(language_pair.source)
    decoder = model.get_decoder(language_pair.target)
    assert isinstance(encoder, TransformerEncoder) and isinstance(decoder, TransformerDecoder)
    spec = TransformerSpec.from_config(
        num_layers=(len(encoder.layers), len(decoder.layers)),
        num_heads=config.heads,
        pre_norm=config.norm_position == "pre",
        activation=ACTIVATIONS[config.activation],
        relative_attention_bias=config.position_encoding == "relative",
        ffn_glu=config.gated_feed_forward,
        rms_norm=config.norm == "rms",
    )
    spec.config.add_source_eos = True
    _set_stack(spec.encoder, encoder, config)
    _set_stack(spec.decoder, decoder, config)
    spec.encoder.embeddings[0].weight = model.get_embedding(language_pair.source).weight.detach()
    spec.decoder.embeddings.weight = model.get_embedding(language_pair.target).weight.detach()

    # Our search generates no reserved token but EOS unless the source requires it, which CTranslate2 cannot know.
    special_tokens = artifacts.special_tokens
    suppressed_ids = [token_id for token_id in special_tokens.reserved_ids if token_id != special_tokens.eos_id]
    weight, bias = model.get_output_projection(language_pair.target)
    exported_bias = bias.detach().clone()
    exported_bias[suppressed_ids] = SUPPRESSED_TOKEN_BIAS
    spec.decoder.projection.weight = weight.detach()
    spec.decoder.projection.bias = exported_bias
    return spec


def _set_stack(spec: Any, stack: TransformerEncoder | TransformerDecoder, config: ModelConfig) -> None:
    spec.scale_embeddings = config.scale_embedding
    if stack.positional_encoding:
        spec.position_encodings.encodings = stack.positional_encoding.table
    if config.norm_position == "pre":
        _set_norm(spec.layer_norm, stack.norm)
    layers: list[TransformerEncoderLayer | TransformerDecoderLayer] = [*stack.layers]
    # CTranslate2's default scale assumes that the heads divide `model.width`, which some T5 checkpoints violate.
    query_scale = np.float32((config.head_width or config.width // config.heads) ** -0.5)
    for layer_spec, layer in zip(spec.layer, layers, strict=True):
        layer_spec.self_attention.queries_scale = query_scale
        _set_norm(layer_spec.self_attention.layer_norm, layer.self_attention.norm)
        _set_linear(layer_spec.self_attention.linear[0], layer.self_attention.qkv_proj)
        _set_linear(layer_spec.self_attention.linear[1], layer.self_attention.out_proj)
        if stack.relative_bias:
            layer_spec.self_attention.relative_attention_bias = stack.relative_bias.weight.detach()
            layer_spec.self_attention.relative_attention_max_distance = np.int32(config.relative_max_distance)
        _set_feed_forward(layer_spec.ffn, layer.feed_forward)
        if isinstance(layer, TransformerDecoderLayer):
            layer_spec.attention.queries_scale = query_scale
            _set_norm(layer_spec.attention.layer_norm, layer.cross_attention.norm)
            _set_linear(layer_spec.attention.linear[0], layer.cross_attention.q_proj)
            _set_linear(layer_spec.attention.linear[1], layer.cross_attention.kv_proj)
            _set_linear(layer_spec.attention.linear[2], layer.cross_attention.out_proj)


def _set_feed_forward(spec: Any, feed_forward: FeedForward) -> None:
    _set_norm(spec.layer_norm, feed_forward.norm)
    _set_linear(spec.linear_1, feed_forward.down_proj)
    parts = [spec.linear_0, spec.linear_0_noact] if feed_forward.is_gated else [spec.linear_0]
    for name, parameter in feed_forward.up_proj.named_parameters():
        for part, values in zip(parts, parameter.detach().chunk(len(parts)), strict=True):
            setattr(part, name, values)


def _set_norm(spec: Any, norm: nn.Module) -> None:
    assert isinstance(norm, nn.LayerNorm | nn.RMSNorm)
    spec.gamma = norm.weight.detach()
    if isinstance(norm, nn.LayerNorm):
        spec.beta = norm.bias.detach()


def _set_linear(spec: Any, linear: nn.Linear) -> None:
    spec.weight = linear.weight.detach()
    if linear.bias is not None:
        spec.bias = linear.bias.detach()
