"""The learning-rate schedules: linear warm-up, then linear decay or halving on a plateau."""

from taiyaku.config.schema import OptimizerConfig
from taiyaku.training.checkpoint import TrainerState


def compute_learning_rate(config: OptimizerConfig, state: TrainerState, progress_fraction: float) -> float:
    warmup_factor = min(1, (state.step + 1) / max(1, config.warmup))
    decay_factor = max(0, 1 - progress_fraction) if config.schedule == "linear" else state.lr_scale
    return config.lr * warmup_factor * decay_factor


def update_scheduler(config: OptimizerConfig, state: TrainerState, perplexity: float, has_improved: bool) -> None:
    """Update the plateau schedule and the early-stopping counter in `state` after a validation."""
    if state.last_perplexity is not None and perplexity > state.last_perplexity:
        state.lr_scale /= 2
    state.last_perplexity = perplexity
    # A linear schedule gains most at its end, so it never stops early.
    if has_improved or config.schedule == "linear":
        state.validations_without_improvement = 0
    else:
        state.validations_without_improvement += 1
