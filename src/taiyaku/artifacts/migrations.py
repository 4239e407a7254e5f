"""Converts the contents of format 1 files to format 2, in memory. No other module knows format 1.

The user's files are never rewritten: a fine-tuning run's fingerprint holds the hash of its pretrained weights file.
Every table here describes format 1 as it was released, so none may be derived from the current classes.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

if TYPE_CHECKING:
    from torch import Tensor

UNVERSIONED_FORMAT = 1  # of a file that stores no version

# Applied in order, as (pattern, replacement). The prefixes keep a language code from matching as a module name.
_STACK_PREFIX = r"^((?:encoders|decoders)\.[^.]+\."
_LAYER_PREFIX = _STACK_PREFIX + r"layers\.\d+\."
_TENSOR_NAME_RULES = [
    (_LAYER_PREFIX + r")own\.", r"\1self_attention."),
    (_LAYER_PREFIX + r")across\.", r"\1cross_attention."),
    (_LAYER_PREFIX + r"self_attention\.)inward\.", r"\1qkv_proj."),
    (_LAYER_PREFIX + r"cross_attention\.)inward\.", r"\1q_proj."),
    (_LAYER_PREFIX + r"cross_attention\.)source\.", r"\1kv_proj."),
    (_LAYER_PREFIX + r"(?:self|cross)_attention\.)outward\.", r"\1out_proj."),
    (_LAYER_PREFIX + r"feed_forward\.)inward\.", r"\1up_proj."),
    (_LAYER_PREFIX + r"feed_forward\.)outward\.", r"\1down_proj."),
    (_STACK_PREFIX + r")stacks\.", r"\1layers."),
    (_STACK_PREFIX + r")keys\.", r"\1key_proj."),
    (_STACK_PREFIX + r")combine\.", r"\1attention_output_proj."),
    (r"(\.\d+|_reader)\.input\.(weight|bias)$", r"\1.input_proj.\2"),
    (r"\.recurrent$", ".weight_hh"),
    (r"^discriminator\.(source|target)\.", r"discriminator.\1_embedding."),
    (r"^discriminator\.(source|target)_reader\.", r"discriminator.\1_lstm."),
    (r"^discriminator\.readers\.", "discriminator.token_encoders."),
    (r"^discriminator\.lengths\.", "discriminator.length_heads."),
    (r"^discriminator\.verdict\.", "discriminator.classifier."),
]
# The order in which format 1 registered sibling modules and parameters. Numbered siblings are in numeric order.
_REGISTRATION_ORDER = [
    *("encoders", "decoders"),
    *("stacks", "layers", "keys", "combine"),
    *("own", "feed_forward", "across"),
    *("inward", "outward", "source"),
    *("recurrent", "input", "weight"),
]
_ADAM_STATE_NAMES = {"mean": "exp_avg", "square": "exp_avg_sq", "steps": "step"}
_LEXICON_TABLE_NAMES = {"translations": "candidate_ids", "shares": "probabilities", "by_frequency": "ids_by_frequency"}
_CORPUS_NAMES = {"corpus": "parallel", "mono": "mono"}
_RERANK_FEATURE_NAMES = {
    "reverse": "reverse",
    "length": "length",
    "coverage": "coverage",
    "variety": "negative_repeat_count",
}
_DETECTOR_WEIGHT_NAMES = {
    "centre": "feature_mean",
    "spread": "feature_std",
    "inner": "hidden_weight",
    "bias": "hidden_bias",
    "outer": "output_weight",
    "offset": "output_bias",
}
_TRAINER_STATE_NAMES = {
    "position": "batch_index",
    "time_spent": "time_budget_fraction",
    "rate_scale": "lr_scale",
    "best": "best_metric",
    "best_metric": "metric_name",
    "stale": "validations_without_improvement",
    "tuned_step": "calibrated_step",
}


class _Format1Calibration(BaseModel):
    source: str
    shortlist: int = 0
    rerank: dict[str, float] = {}
    reach: float = 0
    detector: dict[str, list[Any]] = {}
    threshold: float = 0.5


class _Format1Metadata(BaseModel):
    source: str
    target: str
    recipe: dict[str, Any]
    tunings: list[_Format1Calibration]
    tokenizer_checksums: dict[str, str] = {}


def migrate_model_metadata(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the contents of model.json."""
    metadata = _Format1Metadata.model_validate(stored)
    other_language = {metadata.source: metadata.target, metadata.target: metadata.source}
    return {
        "format": 2,
        "source": metadata.source,
        "target": metadata.target,
        "config": metadata.recipe,
        "has_lexicon": True,
        "tokenizer_checksums": metadata.tokenizer_checksums,
        "calibrations": [
            {"source": entry.source, "target": other_language[entry.source], "calibration": _migrate_calibration(entry)}
            for entry in metadata.tunings
        ],
    }


def _migrate_calibration(calibration: _Format1Calibration) -> dict[str, Any]:
    detector_weights = {}
    for key, values in calibration.detector.items():
        side, name = key.split(".")
        detector_weights[f"{side}.{_DETECTOR_WEIGHT_NAMES[name]}"] = values
    return {
        "shortlist_size": calibration.shortlist,
        "rerank_weights": {_RERANK_FEATURE_NAMES[name]: weight for name, weight in calibration.rerank.items()},
        "length_ratio": calibration.reach,
        "detector_weights": detector_weights,
        "detector_threshold": calibration.threshold,
    }


def migrate_tensor_name(name: str) -> str:
    """Convert the name of a model weight."""
    for pattern, replacement in _TENSOR_NAME_RULES:
        name = re.sub(pattern, replacement, name)
    return name


def migrate_weights[Array](weights: Mapping[str, Array]) -> dict[str, Array]:
    return {migrate_tensor_name(name): weight for name, weight in weights.items()}


def migrate_lexicon_tensors[Array](tensors: Mapping[str, Array]) -> dict[str, Array]:
    migrated = {}
    for key, tensor in tensors.items():
        table_name, language = key.split(".", 1)
        migrated[f"{_LEXICON_TABLE_NAMES[table_name]}.{language}"] = tensor
    return migrated


def migrate_training_data(tensors: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    """Convert the tensors of checkpoint/texts.safetensors."""
    migrated = {}
    for key, tensor in tensors.items():
        corpus_name, language, array_name = key.split(" ")
        migrated[f"{_CORPUS_NAMES[corpus_name]}.{language}.{array_name}"] = tensor
    return migrated


def convert_run_fingerprint_to_format_1(
    fingerprint: Mapping[str, Any], inherited_settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Add the `settings` that format 1 would have stored in checkpoint/run.json for the same command.

    Format 1 merged the built-in recipe with the user's settings, which cannot be undone. So the requested fingerprint
    is converted instead of the stored one, with that release's recipes. `inherited_settings` come from `--from`.
    """
    recipes = json.loads(Path(__file__).with_name("format_1_recipes.json").read_bytes())
    recipe = recipes.get(fingerprint["recipe"], {})
    settings = {key: inherited_settings.get(key, value) for key, value in recipe.items()}
    return {**fingerprint, "settings": settings | fingerprint["user_settings"]}


def migrate_trainer_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {_TRAINER_STATE_NAMES.get(name, name): value for name, value in state.items()}


def migrate_checkpoint_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    """Convert the metadata of checkpoint/state.safetensors."""
    return {"trainer_state": json.dumps(migrate_trainer_state(json.loads(metadata["progress"])))}


def migrate_checkpoint_tensors(tensors: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    """Convert the tensors of checkpoint/state.safetensors: the weights and the optimizer's state."""
    migrated = {}
    weights = {}
    stacked_momenta = {}
    for key, tensor in tensors.items():
        prefix, _, name = key.partition(".")
        if prefix == "muon":
            stacked_momenta[name] = tensor
        elif prefix in _ADAM_STATE_NAMES:
            migrated[f"{_ADAM_STATE_NAMES[prefix]}.{migrate_tensor_name(name)}"] = tensor
        else:
            weights[key] = tensor
    return migrated | migrate_weights(weights) | _unstack_momenta(stacked_momenta, weights)


def _unstack_momenta(stacked_momenta: Mapping[str, "Tensor"], weights: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    """Format 1 stacked Muon's momenta by shape, in registration order, under the first matrix's name."""
    first_languages = _find_first_languages(stacked_momenta)

    def get_registration_key(name: str) -> list[int]:
        container, language, *path = name.split(".")
        if container in first_languages:
            is_second_language = language != first_languages[container]
        else:
            # No stack starts with a decoder matrix, so this is a Transformer. It has no autoencoder, so if it has
            # two decoders, the second is for the first encoder's language.
            is_second_language = language == first_languages["encoders"]
        path_key = [int(part) if part.isdigit() else _REGISTRATION_ORDER.index(part) for part in path]
        return [_REGISTRATION_ORDER.index(container), is_second_language, *path_key]

    names_by_shape = defaultdict(list)
    for name, weight in weights.items():
        if name.startswith(("encoders.", "decoders.")) and weight.dim() == 2:
            names_by_shape[weight.shape].append(name)
    momenta = {}
    for stack in stacked_momenta.values():
        names = sorted(names_by_shape[stack.shape[1:]], key=get_registration_key)
        for name, momentum in zip(names, stack, strict=True):
            momenta[f"momentum.{migrate_tensor_name(name)}"] = momentum
    return momenta


def _find_first_languages(first_matrix_names: Iterable[str]) -> dict[str, str]:
    """Map "encoders" and "decoders" to the language registered first, which alone can start a stack."""
    first_languages = {}
    for name in first_matrix_names:
        container, language, _ = name.split(".", 2)
        first_languages[container] = language
    return first_languages


def migrate_experiment_result(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Convert an experiment's result.json, which recorded only the settings that differed from format 1's defaults."""
    defaults = json.loads(Path(__file__).with_name("format_1_defaults.json").read_bytes())
    recipes = json.loads(Path(__file__).with_name("format_1_recipes.json").read_bytes())
    setup = stored["setup"]
    config = defaults | setup["settings"]
    return {
        **stored,
        "format": 2,
        "seed": setup["seed"],
        "trained_config": None if config["autosize"] else config,
        "setup": {
            "source": setup["source"],
            "target": setup["target"],
            "max_steps": setup["max_steps"],
            "data": setup["data"],
            "recipe": None,
            "user_settings": None,
            "config": config,
            "snapshot": {"defaults": defaults, "recipes": recipes},
        },
    }
