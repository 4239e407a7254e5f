"""Everything of a model except its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, field_validator

from taiyaku.config.schema import Config
from taiyaku.models.lexicon import Lexicon
from taiyaku.text.languages import LanguagePair, get_language_pairs
from taiyaku.tokenizers.base import Prompt, SpecialTokens, Tokenizer

RERANK_FEATURE_NAMES = ("reverse", "length", "coverage", "negative_repeat_count")
DETECTOR_WEIGHT_NAMES = frozenset(
    f"{side}.{name}"
    for side in ("source", "translation")
    for name in ("feature_mean", "feature_std", "hidden_weight", "hidden_bias", "output_weight", "output_bias")
)


class Calibration(BaseModel):
    """What is fitted on the dev set after training, for one language pair. This is a stored schema."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    shortlist_size: NonNegativeInt = 0  # how many of the most frequent tokens every sentence may use; 0 allows all
    rerank_weights: dict[str, float] = {}
    length_ratio: NonNegativeFloat = 0.0  # reference tokens per source token; reranking gets hypotheses this long
    detector_weights: dict[str, list[Any]] = {}  # tensors as nested lists
    detector_threshold: float = 0.5

    @field_validator("rerank_weights")
    @classmethod
    def _check_rerank_features(cls, weights: dict[str, float]) -> dict[str, float]:
        unknown_names = sorted(weights.keys() - RERANK_FEATURE_NAMES)
        if unknown_names:
            raise ValueError(f"unknown features {unknown_names}")
        return weights

    @field_validator("detector_weights")
    @classmethod
    def _check_detector_names(cls, weights: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if weights and weights.keys() != DETECTOR_WEIGHT_NAMES:
            raise ValueError(f"missing or unknown weights {sorted(weights.keys() ^ DETECTOR_WEIGHT_NAMES)}")
        return weights


class Origin(BaseModel):
    """The pretrained checkpoint that a model was imported or fine-tuned from. This is a stored schema."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    architecture: str
    license: str


@dataclass(frozen=True)
class ModelArtifacts:
    config: Config
    language_pair: LanguagePair  # as given to training
    tokenizers: Mapping[str, Tokenizer]
    lexicon: Lexicon | None
    calibrations: Mapping[LanguagePair, Calibration]
    prompts: Mapping[LanguagePair, Prompt] = field(default_factory=dict)  # one per direction of a pretrained model
    origin: Origin | None = None

    @cached_property
    def language_pairs(self) -> list[LanguagePair]:
        """The pairs that the model can decode, with its primary task first."""
        return list(self.prompts) or get_language_pairs(self.config.tasks, self.language_pair)

    @property
    def special_tokens(self) -> SpecialTokens:
        """Both tokenizers of a model have the same special tokens."""
        return self.tokenizers[self.language_pair.target].special_tokens

    @property
    def vocab_sizes(self) -> dict[str, int]:
        return {language: len(tokenizer) for language, tokenizer in self.tokenizers.items()}

    def get_calibration(self, language_pair: LanguagePair) -> Calibration:
        """Return the default, which enables nothing, for a pair that is not calibrated."""
        return self.calibrations.get(language_pair) or Calibration()
