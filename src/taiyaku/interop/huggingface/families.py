"""What differs between the families of checkpoints: the architecture, the vocabulary and the language prompts."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sentencepiece
from torch import Tensor

from taiyaku.config.schema import FlatConfig, ModelConfig
from taiyaku.interop.huggingface.checkpoint import Checkpoint
from taiyaku.interop.huggingface.weights import convert_bart_stacks, convert_t5_stacks
from taiyaku.interop.names import CONFIG_FILENAME
from taiyaku.text.languages import LanguagePair, get_language_name
from taiyaku.utils.errors import UserError

ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "swish": "swish", "silu": "swish"}
T5_DEFAULT_TARGETS = ("de", "fr", "ro")
# In the order of their token ids. A checkpoint that transformers 5 saved does not list them.
M2M100_LANGUAGES = """
    af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy id
    ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si
    sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu
"""
type Json = dict[str, Any]


@dataclass(frozen=True)
class Vocabulary:
    sentencepiece_model: bytes
    ids: Mapping[str, int]


@dataclass(frozen=True)
class Family:
    """`prompts` holds each direction's source prefix and target prefix, as pieces."""

    name: str
    settings: FlatConfig
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    prompts: Mapping[LanguagePair, tuple[list[str], list[str]]]
    convert_stacks: Callable[[Mapping[str, Tensor], ModelConfig], dict[str, Tensor]]
    # The checkpoint's names for each table, in order of preference, because tied copies are often left out.
    source_embedding_names: tuple[str, ...] = ("model.encoder.embed_tokens.weight", "model.shared.weight")
    target_embedding_names: tuple[str, ...] = ("model.decoder.embed_tokens.weight", "model.shared.weight")


def read_family(checkpoint: Checkpoint, config: Json) -> Family:
    readers = {"marian": _read_marian, "m2m_100": _read_m2m_100, "t5": _read_t5, "mt5": _read_t5}
    model_type = config.get("model_type")
    if model_type not in readers:
        raise UserError(
            f"{checkpoint.name} has the unsupported model_type {model_type!r} in {CONFIG_FILENAME}. "
            "The supported architectures are Marian (OPUS-MT), M2M100, NLLB and T5."
        )
    return readers[model_type](checkpoint, config)


def _get_activation(checkpoint: Checkpoint, name: str) -> str:
    if name not in ACTIVATIONS:
        raise UserError(f"{checkpoint.name} uses the unsupported activation {name!r}.")
    return ACTIVATIONS[name]


def _read_sentencepiece(checkpoint: Checkpoint, filename: str) -> sentencepiece.SentencePieceProcessor:
    path = checkpoint.require_file(filename)
    try:
        return sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())
    except RuntimeError as error:
        raise UserError(f"Failed to load {path}: it is not a SentencePiece model.") from error


def _list_pieces(processor: sentencepiece.SentencePieceProcessor) -> list[str]:
    return processor.id_to_piece(list(range(len(processor))))


def _get_bart_settings(checkpoint: Checkpoint, config: Json) -> FlatConfig:
    for key in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{key}"] != config[f"decoder_{key}"]:
            raise UserError(f"{checkpoint.name} is unsupported: encoder_{key} and decoder_{key} differ.")
    return {
        "model.width": config["d_model"],
        "model.layers": config["encoder_layers"],
        "model.decoder_layers": config["decoder_layers"],
        "model.heads": config["encoder_attention_heads"],
        "model.feed_forward_width": config["encoder_ffn_dim"],
        "model.activation": _get_activation(checkpoint, config["activation_function"]),
        "model.scale_embedding": config["scale_embedding"],
        "model.tied_output": config.get("tie_word_embeddings", True),
    }


def _read_marian(checkpoint: Checkpoint, config: Json) -> Family:
    tokenizer_config = checkpoint.read_json("tokenizer_config.json", is_required=False)
    source_ids = checkpoint.read_json("vocab.json")
    target_ids = checkpoint.read_json("target_vocab.json") if tokenizer_config.get("separate_vocabs") else source_ids
    settings = _get_bart_settings(checkpoint, config) | {
        "model.norm_position": "post",
        "model.position_encoding": "marian",
        "model.shared_embeddings": config.get("share_encoder_decoder_embeddings", True),
    }
    return Family(
        name="Marian",
        settings=settings,
        source_vocabulary=Vocabulary(
            _read_sentencepiece(checkpoint, "source.spm").serialized_model_proto(), source_ids
        ),
        target_vocabulary=Vocabulary(
            _read_sentencepiece(checkpoint, "target.spm").serialized_model_proto(), target_ids
        ),
        prompts=_get_marian_prompts(checkpoint, tokenizer_config, source_ids),
        convert_stacks=convert_bart_stacks,
    )


def _get_marian_prompts(
    checkpoint: Checkpoint, tokenizer_config: Json, pieces: Iterable[str]
) -> dict[LanguagePair, tuple[list[str], list[str]]]:
    """A model with several targets has a `>>code<<` token for each. The model card lists a source group's members."""
    source = str(tokenizer_config.get("source_lang") or "")
    target = str(tokenizer_config.get("target_lang") or "")
    if not (source and target):
        raise UserError(f"{checkpoint.name} does not name source_lang and target_lang in tokenizer_config.json.")
    prefixes = {piece[2:-2]: [piece] for piece in pieces if re.fullmatch(r">>[\w-]+<<", piece)} or {target: []}
    sources = source.split("+")
    card_languages = checkpoint.read_model_card().get("language")
    if isinstance(card_languages, list) and not set(sources) <= set(card_languages) - {"mul"}:
        sources += [language for language in map(str, card_languages) if language not in (*sources, target)]
    return {
        LanguagePair(source_language, target_language): (prefix, [])
        for source_language in sources
        for target_language, prefix in prefixes.items()
        if source_language not in prefixes  # each language has either the source or the target tokenizer
    }


def _read_m2m_100(checkpoint: Checkpoint, config: Json) -> Family:
    """NLLB has the same architecture. In both, the language tokens follow the pieces in the order listed."""
    processor = _read_sentencepiece(checkpoint, "sentencepiece.bpe.model")
    special_pieces = _read_special_pieces(checkpoint)
    language_tokens = {piece[2:-2]: piece for piece in special_pieces if re.fullmatch(r"__\w+__", piece)}
    if checkpoint.find_file("vocab.json"):
        name = "M2M100"
        language_tokens = language_tokens or {code: f"__{code}__" for code in M2M100_LANGUAGES.split()}
        ids = checkpoint.read_json("vocab.json")
    else:
        name = "NLLB"
        language_tokens = {piece: piece for piece in special_pieces if re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", piece)}
        ids = {
            piece: index for index, piece in enumerate(["<s>", "<pad>", "</s>", "<unk>", *_list_pieces(processor)[3:]])
        }
    if not language_tokens:
        raise UserError(f"{checkpoint.name} lists no language tokens in tokenizer_config.json.")
    ids = ids | {piece: len(ids) + index for index, piece in enumerate(language_tokens.values())}
    ids |= _read_added_token_ids(checkpoint)
    vocabulary = Vocabulary(processor.serialized_model_proto(), ids)
    return Family(
        name=name,
        settings=_get_bart_settings(checkpoint, config) | {"model.position_offset": config["pad_token_id"] + 1},
        source_vocabulary=vocabulary,
        target_vocabulary=vocabulary,
        prompts={
            LanguagePair(source, target): ([source_token], [target_token])
            for source, source_token in language_tokens.items()
            for target, target_token in language_tokens.items()
            if source != target
        },
        convert_stacks=convert_bart_stacks,
    )


def _read_special_pieces(checkpoint: Checkpoint) -> list[str]:
    for filename in ("tokenizer_config.json", "special_tokens_map.json"):
        content = checkpoint.read_json(filename, is_required=False)
        tokens = content.get("additional_special_tokens") or content.get("extra_special_tokens")
        if tokens:
            return [token if isinstance(token, str) else token["content"] for token in tokens]
    return []


def _read_added_token_ids(checkpoint: Checkpoint) -> dict[str, int]:
    """A checkpoint that was saved again records these ids, and may have renumbered them."""
    added_tokens = checkpoint.read_json("tokenizer_config.json", is_required=False).get("added_tokens_decoder", {})
    ids = {token["content"]: int(token_id) for token_id, token in added_tokens.items()}
    added_tokens = checkpoint.read_json("tokenizer.json", is_required=False).get("added_tokens", [])
    return ids | {token["content"]: token["id"] for token in added_tokens}


def _read_t5(checkpoint: Checkpoint, config: Json) -> Family:
    processor = _read_sentencepiece(checkpoint, "spiece.model")
    vocabulary = Vocabulary(
        processor.serialized_model_proto(), {piece: index for index, piece in enumerate(_list_pieces(processor))}
    )
    feed_forward_kind = config.get("feed_forward_proj", "relu")
    activation = "gelu_new" if feed_forward_kind == "gated-gelu" else feed_forward_kind.removeprefix("gated-")
    # transformers 5 saves `tie_word_embeddings` as true for every T5, and keeps its meaning in the other key.
    is_tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", config["model_type"] == "t5"))
    settings = {
        "model.width": config["d_model"],
        "model.layers": config["num_layers"],
        "model.decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "model.heads": config["num_heads"],
        "model.head_width": config["d_kv"],
        "model.feed_forward_width": config["d_ff"],
        "model.gated_feed_forward": feed_forward_kind.startswith("gated-"),
        "model.activation": _get_activation(checkpoint, activation),
        "model.norm": "rms",
        "model.bias": False,
        "model.position_encoding": "relative",
        "model.relative_buckets": config.get("relative_attention_num_buckets", 32),
        "model.relative_max_distance": config.get("relative_attention_max_distance", 128),
        "model.scale_embedding": False,
        "model.tied_output": is_tied,
    }
    prefixes = {}
    for task, parameters in (config.get("task_specific_params") or {}).items():
        if match := re.fullmatch(r"translation_(\w+?)_to_(\w+)", task):
            prefixes[LanguagePair(*match.groups())] = parameters["prefix"]
    default_prefixes = {
        LanguagePair("en", target): f"translate English to {get_language_name(target)}: "
        for target in T5_DEFAULT_TARGETS
    }
    return Family(
        name="T5",
        settings=settings,
        source_vocabulary=vocabulary,
        target_vocabulary=vocabulary,
        prompts={
            language_pair: (processor.encode(prefix, out_type=str), [])
            for language_pair, prefix in (prefixes or default_prefixes).items()
        },
        convert_stacks=convert_t5_stacks,
        source_embedding_names=("shared.weight", "encoder.embed_tokens.weight"),
        target_embedding_names=("shared.weight", "encoder.embed_tokens.weight"),
    )
