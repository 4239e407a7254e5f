"""The configuration's types, defaults and constraints. Field names are the documented `--set` keys."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

MAX_BEAM_SIZE = 1000
MAX_SEQUENCE_LENGTH = 500
OBJECTIVE_KEY = "training.objective"
MAX_POSITIONS = 2048  # of a Transformer; a translation may be three times as long as its source

Fraction = Annotated[float, Field(ge=0, lt=1)]
FlatConfig = dict[str, Any]  # values by dotted key, such as "model.width"


def get_max_input_length(max_length: int) -> int:
    """Return the token limit at inference for a model that was trained with `data.max_length` = `max_length`."""
    return min(MAX_SEQUENCE_LENGTH, max(100, 2 * max_length))


class BaseConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataConfig(BaseConfig):
    tokenizer: Literal["words", "unigram", "bpe", "pretrained"] = "unigram"
    pretokenized: bool = False
    vocabulary: Annotated[int, Field(ge=8)] = 8000
    joint_vocabulary: bool = False
    within_words: bool = False
    max_length: Annotated[int, Field(ge=1, le=MAX_SEQUENCE_LENGTH)] = 100
    max_pairs: NonNegativeInt = 0
    cleaning: Literal["none", "untranslated", "full"] = "untranslated"
    slot_examples: Fraction = 0.0


class ModelConfig(BaseConfig):
    architecture: Literal["lstm", "transformer"] = "lstm"
    width: PositiveInt = 256
    layers: PositiveInt = 1
    decoder_layers: NonNegativeInt = 0
    dropout: Fraction = 0.2
    tied_output: bool = False
    shared_layers: bool = False
    encoder: Literal["forward", "backward", "bidirectional"] = "forward"
    attention: Literal["dot", "general"] = "dot"
    input_feeding: bool = True
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 2
    norm_position: Literal["pre", "post"] = "pre"
    activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = "relu"
    position_encoding: Literal["sinusoidal", "marian", "relative"] = "sinusoidal"
    # The rest describe pretrained checkpoints. A width of 0 follows from `width`.
    position_offset: Annotated[int, Field(ge=0, le=16)] = 0
    relative_buckets: Annotated[int, Field(ge=4)] = 32
    relative_max_distance: PositiveInt = 128
    head_width: NonNegativeInt = 0
    feed_forward_width: NonNegativeInt = 0
    gated_feed_forward: bool = False
    norm: Literal["layer", "rms"] = "layer"
    bias: bool = True
    scale_embedding: bool = True
    shared_embeddings: bool = False


class TaskConfig(BaseConfig):
    translate: bool = True
    reverse: Annotated[float, Field(ge=0, le=1)] = 0.0
    autoencode: Literal["none", "target", "both"] = "none"
    stepwise: NonNegativeFloat = 0.0
    mono_epochs: NonNegativeInt = 0
    mono_delay: NonNegativeInt = 5
    mono_noise: Fraction = 0.15
    mono_ratio: PositiveFloat = 2.0


class LossConfig(BaseConfig):
    per: Literal["token", "sentence"] = "token"
    label_smoothing: Fraction = 0.0
    sampled_softmax: NonNegativeInt = 0


class OptimizerConfig(BaseConfig):
    name: Literal["sgd", "adam", "muon"] = "adam"
    lr: PositiveFloat = 0.001
    clip: PositiveFloat = 1.0
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["plateau", "linear"] = "plateau"
    warmup: NonNegativeInt = 0
    slow_attention: bool = True
    relative_lr: bool = False


class AdversarialConfig(BaseConfig):
    enabled: bool = False
    method: Literal["gumbel", "reward"] = "gumbel"
    likelihood_weight: NonNegativeFloat = 1.0
    weight: NonNegativeFloat = 0.001
    temperature: PositiveFloat = 0.1
    draws: PositiveInt = 16
    straight_through: bool = False
    samples: Annotated[int, Field(ge=2)] = 4
    sampling_temperature: PositiveFloat = 0.6
    gleu_share: Annotated[float, Field(ge=0, le=1)] = 0.3
    discriminator: Literal["lstm", "convolutional", "lexical"] = "lstm"
    corrupted_negatives: bool = False
    corrupted_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    span_draws: PositiveInt = 1
    lr_scale: PositiveFloat = 1.0
    lr_decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    lr_decay_epochs: PositiveInt = 5


class TrainingConfig(BaseConfig):
    batch_size: PositiveInt = 64
    batch_unit: Literal["sentences", "tokens"] = "sentences"
    accumulate: PositiveInt = 1
    epochs: PositiveInt = 30
    patience: PositiveInt = 5
    validate_every: NonNegativeInt = 0
    keep_best_by: Literal["perplexity", "bleu", "last"] = "perplexity"
    checkpoint_seconds: NonNegativeFloat = 120
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    objective: str = ""  # only a record, without its directory; training imports `ConfigLayers.objective_reference`

    @field_validator("objective")
    @classmethod
    def _remove_objective_directory(cls, reference: str) -> str:
        if not reference:
            return reference
        location, _, class_name = reference.rpartition(":")
        is_location = location.endswith(".py") or all(map(str.isidentifier, location.split(".")))
        if not (is_location and class_name.isidentifier()):
            raise ValueError("expected MODULE:CLASS or FILE.py:CLASS")
        return f"{PurePath(location).name}:{class_name}"


class FineTuningConfig(BaseConfig):
    """These apply to a model that comes from a pretrained checkpoint."""

    frozen_layers: NonNegativeInt = 0
    pretrained_share: Fraction = 0.0


class SearchConfig(BaseConfig):
    beam: Annotated[int, Field(ge=1, le=MAX_BEAM_SIZE)] = 5
    length_exponent: NonNegativeFloat = 1.0
    repeat_penalty: Annotated[float, Field(ge=0, le=1e30)] = 4.0
    free_repeats: NonNegativeInt = 1
    shortlist: bool = True
    rerank: bool = False


class Config(BaseConfig):
    """docs/recipes.md explains every key."""

    autosize: bool = False
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    tasks: TaskConfig = TaskConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    adversarial: AdversarialConfig = AdversarialConfig()
    training: TrainingConfig = TrainingConfig()
    fine_tuning: FineTuningConfig = FineTuningConfig()
    search: SearchConfig = SearchConfig()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.model.architecture == "transformer":
            self._check_transformer()
        if self.model.width % 2:
            raise ValueError(f"model.width must be even, got {self.model.width}")
        self._check_tasks()
        return self

    def _check_transformer(self) -> None:
        if (
            self.model.position_encoding == "relative"
            and self.model.relative_max_distance <= self.model.relative_buckets // 2
        ):
            raise ValueError("model.relative_max_distance must exceed half of model.relative_buckets")
        model = self.model
        if self.tasks.autoencode != "none" or self.tasks.stepwise:
            raise ValueError(
                f"tasks.autoencode={self.tasks.autoencode} and tasks.stepwise={self.tasks.stepwise} need a "
                "recurrent state, which a Transformer lacks; set model.architecture=lstm"
            )
        if model.encoder != "forward":
            raise ValueError(
                f"model.encoder={model.encoder} sets the direction of a recurrent encoder, which a Transformer "
                "lacks; set model.architecture=lstm"
            )
        if model.width % model.heads and not model.head_width:
            raise ValueError(f"model.width must be a multiple of model.heads, got {model.width} and {model.heads}")

    def _check_tasks(self) -> None:
        tasks = self.tasks
        has_autoencoder = tasks.autoencode != "none"
        if tasks.stepwise and not has_autoencoder:
            raise ValueError(f"tasks.stepwise={tasks.stepwise} needs an autoencoder; set tasks.autoencode=both")
        if tasks.stepwise and self.model.encoder != "backward":
            raise ValueError(
                f"tasks.stepwise={tasks.stepwise} needs the states of a backward encoder, got "
                f"model.encoder={self.model.encoder}; set model.encoder=backward, or tasks.stepwise=0"
            )
        if not tasks.translate and not has_autoencoder:
            raise ValueError("there is nothing to train; set tasks.translate or tasks.autoencode")
        if not tasks.translate and (self.adversarial.enabled or tasks.reverse):
            raise ValueError("adversarial.enabled and tasks.reverse need tasks.translate=true")
