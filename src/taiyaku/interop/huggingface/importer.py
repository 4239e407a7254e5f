"""Builds a model and its artifacts from a checkpoint."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from taiyaku.artifacts.loading import build_model_with_weights
from taiyaku.artifacts.model import ModelArtifacts, Origin
from taiyaku.config.loader import build_config
from taiyaku.config.schema import FlatConfig, ModelConfig
from taiyaku.interop.huggingface.checkpoint import Checkpoint
from taiyaku.interop.huggingface.families import Family, Vocabulary, read_family
from taiyaku.interop.names import CONFIG_FILENAME
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.directions import resolve_language_pair
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholders import SENTINEL_CHARACTERS
from taiyaku.tokenizers.base import Prompt, SpecialTokens
from taiyaku.tokenizers.pretrained import SPACE_MARKER, PretrainedTokenizer
from taiyaku.utils.errors import UserError

BASE_SETTINGS: FlatConfig = {
    "data.tokenizer": "pretrained",
    "data.max_length": 128,
    "model.architecture": "transformer",
    "model.shared_layers": True,
    "model.shared_embeddings": True,
    "model.dropout": 0.0,
    "search.shortlist": False,
}
_CONTROL_PIECE = re.compile(r"<(?:/?s|pad|unk|mask|extra_id_\d+)>|>>[\w-]+<<|__\w+__|[a-z]{3}_[A-Z][a-z]{3}")
_ACRONYM_PIECE = re.compile(f"{SPACE_MARKER}[A-Z]{{3,4}}")
# Models copy these acronyms into any language, and treat them as nouns.
PREFERRED_DONORS = "ERP CRM SAP GPS CSS PHP DVD LCD HDMI SSL SSD VPN CMS CAD GPU SEO MBA PVC DNA SUV ATM USB"


def import_checkpoint(
    checkpoint: Checkpoint, language_pair: LanguagePair | None = None
) -> tuple[ModelArtifacts, Seq2SeqModel]:
    """With `language_pair`, the model has only that direction, under those codes."""
    try:
        return _import_checkpoint(checkpoint, language_pair)
    except KeyError as error:
        raise UserError(f"The checkpoint {checkpoint.name} is incomplete: it lacks {error}.") from error


def _import_checkpoint(
    checkpoint: Checkpoint, language_pair: LanguagePair | None
) -> tuple[ModelArtifacts, Seq2SeqModel]:
    checkpoint_config = checkpoint.read_json(CONFIG_FILENAME)
    family = read_family(checkpoint, checkpoint_config)
    config = build_config(BASE_SETTINGS | family.settings)
    prompt_pieces = family.prompts
    if language_pair:  # resolved first, so that an unsupported language costs no download
        prompt_pieces = {language_pair: prompt_pieces[resolve_language_pair(list(prompt_pieces), *language_pair)]}
    if not prompt_pieces or (len(prompt_pieces) > 1 and not config.model.shared_embeddings):
        raise UserError(f"{checkpoint.name} is unsupported: its source and target languages cannot be told apart.")
    language_pair = next(iter(prompt_pieces))

    checkpoint_weights = {name: tensor.float() for name, tensor in checkpoint.read_weights().items()}
    tables = _read_tables(checkpoint_weights, family, config.model)
    row_count = max(map(len, tables.values()))
    special_tokens = SpecialTokens(
        pad_id=checkpoint_config["pad_token_id"],
        unk_id=family.target_vocabulary.ids["<unk>"],
        bos_id=checkpoint_config.get("decoder_start_token_id", checkpoint_config["pad_token_id"]),
        eos_id=checkpoint_config["eos_token_id"],
        placeholder_ids={sentinel: row_count + index for index, sentinel in enumerate(SENTINEL_CHARACTERS)},
    )
    source_tokenizer = _build_tokenizer(checkpoint, family.source_vocabulary, row_count, special_tokens)
    target_tokenizer = source_tokenizer
    if family.target_vocabulary is not family.source_vocabulary:
        target_tokenizer = _build_tokenizer(checkpoint, family.target_vocabulary, row_count, special_tokens)
    tokenizers = {pair.source: source_tokenizer for pair in prompt_pieces}
    tokenizers |= {pair.target: target_tokenizer for pair in prompt_pieces}

    prompts = {
        pair: Prompt(
            source_ids=tuple(family.source_vocabulary.ids.get(piece, special_tokens.unk_id) for piece in source_pieces),
            target_ids=tuple(family.target_vocabulary.ids[piece] for piece in target_pieces),
        )
        for pair, (source_pieces, target_pieces) in prompt_pieces.items()
    }
    license_name = checkpoint.read_model_card().get("license")
    origin = Origin(name=checkpoint.name, architecture=family.name, license=str(license_name or "unknown"))
    artifacts = ModelArtifacts(config, language_pair, tokenizers, None, {}, prompts, origin)

    weights = family.convert_stacks(checkpoint_weights, config.model)
    weights |= _convert_tables(tables, family, config.model, language_pair)
    return artifacts, build_model_with_weights(artifacts, weights, Path(checkpoint.name))


def _read_tables(weights: Mapping[str, Tensor], family: Family, config: ModelConfig) -> dict[str, Tensor]:
    """Return the tensors that have one row per token."""

    def get_first(names: tuple[str, ...]) -> Tensor:
        return weights[next((name for name in (*names, "lm_head.weight") if name in weights), names[0])]

    tables = {"source": get_first(family.source_embedding_names), "target": get_first(family.target_embedding_names)}
    tables["bias"] = weights.get("final_logits_bias", torch.zeros(len(tables["target"]))).flatten()
    if not config.tied_output:
        tables["output"] = get_first(("lm_head.weight", *family.target_embedding_names))
    return tables


def _convert_tables(
    tables: Mapping[str, Tensor], family: Family, config: ModelConfig, language_pair: LanguagePair
) -> dict[str, Tensor]:
    """Pad the tables to one size, and append a row for each sentinel.

    A sentinel's row is a copy of a donor token's, so the model carries placeholders without any training.
    """
    source_key, target_key = ("shared", "shared") if config.shared_embeddings else language_pair
    names = {
        "source": f"embeddings.{source_key}.weight",
        "target": f"embeddings.{target_key}.weight",
        "output": f"outputs.{target_key}.weight",
        "bias": f"outputs.{target_key}.bias",
    }
    row_count = max(map(len, tables.values()))
    weights = {}
    for role, table in tables.items():
        vocabulary = family.source_vocabulary if role == "source" else family.target_vocabulary
        padding = row_count - len(table)
        table = pad(table, (0, padding), value=-1e4) if role == "bias" else pad(table, (0, 0, 0, padding))
        weights[names[role]] = torch.cat([table, table[_select_donor_ids(vocabulary, family)]])
    return weights


def _select_donor_ids(vocabulary: Vocabulary, family: Family) -> list[int]:
    """Return a token per sentinel: the preferred acronyms that both vocabularies have, and then other rare pieces."""
    rare_pieces = [piece for piece in reversed(list(vocabulary.ids)) if not _CONTROL_PIECE.fullmatch(piece)]
    acronyms = [SPACE_MARKER + word for word in PREFERRED_DONORS.split()] + sorted(
        filter(_ACRONYM_PIECE.fullmatch, rare_pieces)
    )
    shared_acronyms = [
        piece for piece in acronyms if piece in family.source_vocabulary.ids and piece in family.target_vocabulary.ids
    ]
    donors = list(dict.fromkeys(shared_acronyms + rare_pieces))[: len(SENTINEL_CHARACTERS)]
    return [vocabulary.ids[piece] for piece in donors]


def _build_tokenizer(
    checkpoint: Checkpoint, vocabulary: Vocabulary, row_count: int, special_tokens: SpecialTokens
) -> PretrainedTokenizer:
    pieces = [""] * row_count
    for piece, token_id in vocabulary.ids.items():
        if _CONTROL_PIECE.fullmatch(piece):
            continue
        if token_id >= row_count:
            raise UserError(
                f"{checkpoint.name} is inconsistent: token id {token_id} is past its {row_count} embeddings."
            )
        pieces[token_id] = piece
    pieces += SENTINEL_CHARACTERS
    return PretrainedTokenizer(vocabulary.sentencepiece_model, pieces, special_tokens, SENTINEL_CHARACTERS)
