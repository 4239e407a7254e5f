"""Fits the model size and the schedule to the corpus, the device and the time limit. See docs/recipes.md."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch

from taiyaku.config.schema import Config, FlatConfig, ModelConfig
from taiyaku.data.sequences import PackedSequences
from taiyaku.kernels.device import has_bfloat16
from taiyaku.text.languages import TextPair


class ModelPreset(NamedTuple):
    width: int
    layers: int
    decoder_layers: int
    feed_forward: int
    batch_tokens: int
    learning_rate: float
    flops_per_token: float
    min_corpus_tokens: int


MODEL_PRESETS = [
    ModelPreset(512, 6, 3, 4, 12000, 0.003, 300e6, 4_000_000),
    ModelPreset(256, 3, 2, 2, 4000, 0.006, 25e6, 1_000_000),
    ModelPreset(192, 3, 2, 2, 2000, 0.006, 15e6, 200_000),
    ModelPreset(128, 3, 2, 2, 1600, 0.008, 8e6, 0),
]
BYTES_PER_TOKEN = 8.5  # source and target together
VOCAB_SIZE = 8000
SMALL_VOCAB_SIZE = 4000
MAX_SMALL_CORPUS_TOKENS = 200_000
MIN_PRESET_EPOCHS = 3
MIN_EPOCHS = 6
MAX_EPOCHS = 40
DROPOUT_BY_MIN_EPOCHS = {20: 0.3, 13: 0.2, 7: 0.1, 0: 0.0}
MAX_FINE_TUNING_EPOCHS = 12
DEFAULT_BUDGET_MINUTES = 60
MIN_BATCH_TOKENS = 500
MIN_BATCHES_PER_EPOCH = 50
VALIDATION_COUNT = 4
MIN_VALIDATION_INTERVAL = 200
MIN_STEPS_PER_WARMUP_STEP = 10
# Relative to a parallel batch of a run without monolingual text.
BIDIRECTIONAL_BATCH_COST = 1.5
MONO_BATCH_COST = 1.3
MONO_DELAY_SHARE = 0.3  # of the compute budget
MAX_MONO_DELAY = 8
MAX_CHECKPOINT_EPOCHS = 6
CHECKPOINT_BATCH_TOKENS = {"cpu": 800, "cuda": 4000}
CHECKPOINT_VALIDATION_INTERVAL = 1000
MAX_CHECKPOINT_DEV_PAIRS = {"cpu": 200, "cuda": 1000}  # decoding with a large model is slow


def estimate_flops_per_second(device: torch.device) -> float:
    """Return a nominal rate instead of a measurement, so that the same command builds the same model."""
    if device.type == "cuda":
        return 0.75e12 * torch.cuda.get_device_properties(device).multi_processor_count
    flops_per_thread = 120e9 if has_bfloat16(device) else 45e9
    return flops_per_thread * torch.get_num_threads()


def compute_autosize_config(
    pair_count: int,
    sample: Sequence[TextPair],
    device: torch.device,
    max_minutes: float | None,
    pretrained_width: int | None = None,
    is_checkpoint: bool = False,
    mono_ratio: float = 0,
    has_trained_reverse: bool = False,
) -> FlatConfig:
    """`mono_ratio` is the number of monolingual lines that an epoch has for each pair."""
    parallel_cost = BIDIRECTIONAL_BATCH_COST if mono_ratio else 1
    epoch_cost = parallel_cost + MONO_BATCH_COST * mono_ratio
    parallel_token_count = pair_count * fmean(len("".join(pair).encode()) for pair in sample) / BYTES_PER_TOKEN
    token_count = epoch_cost * parallel_token_count
    budget_per_token = estimate_flops_per_second(device) * 60 * (max_minutes or DEFAULT_BUDGET_MINUTES) / token_count
    preset = _select_preset(parallel_token_count, budget_per_token, pretrained_width)
    if is_checkpoint:
        return _compute_checkpoint_schedule(token_count, budget_per_token / preset.flops_per_token, device)

    max_epochs = MAX_FINE_TUNING_EPOCHS if pretrained_width else MAX_EPOCHS
    affordable_epochs = budget_per_token / preset.flops_per_token
    epochs = min(max_epochs, max(MIN_EPOCHS, int(affordable_epochs)))
    expected_epochs = min(epochs, affordable_epochs) if max_minutes else epochs
    batch_tokens = min(preset.batch_tokens, max(MIN_BATCH_TOKENS, int(token_count / MIN_BATCHES_PER_EPOCH)))
    expected_steps = expected_epochs * token_count / batch_tokens
    learning_rate = preset.learning_rate
    if pretrained_width:
        learning_rate *= (batch_tokens / preset.batch_tokens) ** 0.5
    # Back-translation needs a trained model. The epochs that it waits for have no monolingual text, so they cost less.
    delay_share = MONO_DELAY_SHARE if mono_ratio and not has_trained_reverse else 0
    mono_delay = min(MAX_MONO_DELAY, math.ceil(delay_share * expected_epochs * epoch_cost / parallel_cost))
    return {
        "data.vocabulary": VOCAB_SIZE if token_count > MAX_SMALL_CORPUS_TOKENS else SMALL_VOCAB_SIZE,
        "model.width": preset.width,
        "model.heads": max(4, preset.width // 64),
        "model.layers": preset.layers,
        "model.decoder_layers": preset.decoder_layers,
        "model.feed_forward": preset.feed_forward,
        "model.dropout": _select_dropout(max(epochs, mono_delay)),
        "optimizer.lr": learning_rate,
        "training.batch_size": batch_tokens,
        "tasks.mono_delay": mono_delay,
        "training.epochs": (max_epochs if max_minutes else epochs) + mono_delay,
        "training.validate_every": max(MIN_VALIDATION_INTERVAL, int(expected_steps / VALIDATION_COUNT)),
    }


def _compute_checkpoint_schedule(token_count: float, affordable_epochs: float, device: torch.device) -> FlatConfig:
    """Batches stay small on a CPU, where a run has few steps."""
    max_batch_tokens = CHECKPOINT_BATCH_TOKENS[device.type]
    return {
        "training.batch_size": min(max_batch_tokens, max(MIN_BATCH_TOKENS, int(token_count / MIN_BATCHES_PER_EPOCH))),
        "training.epochs": min(MAX_CHECKPOINT_EPOCHS, int(affordable_epochs) + 1),
        "training.validate_every": CHECKPOINT_VALIDATION_INTERVAL,
    }


def get_checkpoint_settings(config: ModelConfig) -> FlatConfig:
    """Return how a pretrained checkpoint is fine-tuned. At its size, Muon would cost more than the gradient."""
    return {
        "data.max_length": 128,
        "model.dropout": 0.0,
        "loss.sampled_softmax": 0,  # `CompactModel` already restricts the vocabulary
        "optimizer.name": "adam",
        "optimizer.lr": 0.006,
        "optimizer.relative_lr": True,
        "optimizer.weight_decay": 0.0,
        "optimizer.warmup": 10,
        "adversarial.lr_scale": 1.0,  # the discriminator's learning rate is not relative
        "fine_tuning.frozen_layers": config.layers // 2,
        "fine_tuning.pretrained_share": 0.45,
    }


def _select_preset(token_count: float, budget_per_token: float, pretrained_width: int | None) -> ModelPreset:
    for preset in MODEL_PRESETS:
        if pretrained_width:
            if pretrained_width >= preset.width:
                return preset
        elif token_count >= preset.min_corpus_tokens and budget_per_token >= MIN_PRESET_EPOCHS * preset.flops_per_token:
            return preset
    return MODEL_PRESETS[-1]


def _select_dropout(epochs: int) -> float:
    return next(dropout for min_epochs, dropout in DROPOUT_BY_MIN_EPOCHS.items() if epochs >= min_epochs)


def limit_warmup(config: Config, targets: PackedSequences, max_steps: int | None) -> Config:
    """Return `config` with `optimizer.warmup` capped at a tenth of the estimated step count."""
    training = config.training
    corpus_size = len(targets)
    if training.batch_unit == "tokens":
        corpus_size += int(targets.lengths.sum())
    step_count = training.epochs * max(1, corpus_size // (training.batch_size * training.accumulate))
    if max_steps and config.optimizer.schedule == "linear":  # a plateau schedule does not depend on max_steps
        step_count = min(step_count, max_steps)
    warmup = min(config.optimizer.warmup, step_count // MIN_STEPS_PER_WARMUP_STEP)
    return config.model_copy(update={"optimizer": config.optimizer.model_copy(update={"warmup": warmup})})
