"""Divides `max_minutes` between training and the final passes over the dev set."""

from time import monotonic

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.text.languages import TextPair

MIN_CALIBRATION_PAIRS = 100
MAX_CALIBRATION_PAIRS = 1000
CALIBRATION_PAIRS_PER_MINUTE = 100
MAX_RESERVED_FRACTION = 0.15  # of the remaining time
RESERVED_SECONDS = 6  # for loading and saving
# A pass over a dev pair costs about as much as training on it, plus a constant.
SECONDS_PER_PASS = 0.0008
SCORING_PASSES = 5
CALIBRATION_PASSES_WITH_DETECTOR = 12


class TimeBudget:
    """`deadline` is a `monotonic()` time. Speeds are training speeds in target tokens per second."""

    def __init__(
        self, deadline: float, max_minutes: float, artifacts: ModelArtifacts, dev_pairs: list[TextPair]
    ) -> None:
        self.deadline = deadline
        self.available_seconds = deadline - monotonic()
        target_tokenizer = artifacts.tokenizers[artifacts.language_pair.target]
        target_ids = target_tokenizer.encode([target for _, target in dev_pairs])
        self.tokens_per_pair = sum(map(len, target_ids)) / len(dev_pairs) + 1
        self.calibration_passes = CALIBRATION_PASSES_WITH_DETECTOR if artifacts.config.tasks.reverse else 1
        pair_limit = max(MIN_CALIBRATION_PAIRS, int(CALIBRATION_PAIRS_PER_MINUTE * max_minutes))
        self.calibration_pair_count = min(len(dev_pairs), pair_limit, MAX_CALIBRATION_PAIRS)
        self.pass_count = SCORING_PASSES * len(dev_pairs) + self.calibration_passes * self.calibration_pair_count

    def estimate_training_seconds(self, speed: float) -> float:
        """The reserve is capped, so that a slow machine still spends most of its time on training."""
        reserved_seconds = RESERVED_SECONDS + self.pass_count * self._estimate_pass_seconds(speed)
        return self.available_seconds - min(reserved_seconds, MAX_RESERVED_FRACTION * self.available_seconds)

    def count_calibration_pairs(self, speed: float) -> int:
        """Return how many dev pairs can be calibrated on before the deadline."""
        seconds_per_pair = self.calibration_passes * self._estimate_pass_seconds(speed)
        affordable_count = int((self.deadline - monotonic()) / seconds_per_pair)
        return min(self.calibration_pair_count, max(MIN_CALIBRATION_PAIRS, affordable_count))

    def _estimate_pass_seconds(self, speed: float) -> float:
        return SECONDS_PER_PASS + self.tokens_per_pair / max(speed, 1e-6)
