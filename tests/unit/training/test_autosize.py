import pytest
import torch

from taiyaku.config.loader import build_config
from taiyaku.data.sequences import PackedSequences
from taiyaku.training.autosize import compute_autosize_config, limit_warmup

FLOPS_PER_SECOND = 90e9
SAMPLE = [("a" * 85, "b" * 85)]  # 20 tokens
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _fix_device_speed(monkeypatch):
    monkeypatch.setattr("taiyaku.training.autosize.estimate_flops_per_second", lambda device: FLOPS_PER_SECOND)


@pytest.mark.parametrize(
    ("pair_count", "max_minutes", "expected_width"),
    [
        (5_000, 600, 128),
        (50_000, 5, 128),
        (50_000, 10, 192),
        (20_000, 600, 192),
        (50_000, 60, 256),
        (500_000, 4000, 512),
    ],
)
def test_selects_largest_preset_that_corpus_and_time_allow(pair_count, max_minutes, expected_width):
    assert compute_autosize_config(pair_count, SAMPLE, CPU, max_minutes)["model.width"] == expected_width


def test_run_shorter_than_one_epoch_validates_four_times():
    settings = compute_autosize_config(1_000_000, SAMPLE, CPU, 20)
    token_count = FLOPS_PER_SECOND * 20 * 60 / 8e6
    assert token_count < 1_000_000 * 20
    step_count = token_count / settings["training.batch_size"]
    assert step_count / settings["training.validate_every"] == pytest.approx(4, abs=0.01)


def test_monolingual_text_waits_for_trained_model_and_does_not_widen_it():
    settings = compute_autosize_config(5_000, SAMPLE, CPU, 10, mono_ratio=2)
    assert (settings["model.width"], settings["data.vocabulary"], settings["tasks.mono_delay"]) == (128, 8000, 8)
    assert compute_autosize_config(5_000, SAMPLE, CPU, 1, mono_ratio=2)["tasks.mono_delay"] == 2
    assert (
        compute_autosize_config(5_000, SAMPLE, CPU, 10, 128, mono_ratio=2, has_trained_reverse=True)["tasks.mono_delay"]
        == 0
    )
    assert compute_autosize_config(5_000, SAMPLE, CPU, 10)["data.vocabulary"] == 4000


def test_fine_tuning_scales_learning_rate_of_pretrained_width():
    settings = compute_autosize_config(2500, SAMPLE, CPU, None, pretrained_width=256)
    assert settings["training.batch_size"] == 1000
    assert settings["optimizer.lr"] == pytest.approx(0.006 / 2)
    assert settings["training.epochs"] == 12


@pytest.mark.parametrize(
    ("schedule", "epochs", "max_steps", "expected_warmup"),
    [("linear", 100, None, 50), ("linear", 20, None, 20), ("linear", 20, 70, 7), ("plateau", 20, 70, 20)],
)
def test_warmup_is_at_most_tenth_of_run(schedule, epochs, max_steps, expected_warmup):
    config = build_config(
        {"optimizer.warmup": 50, "optimizer.schedule": schedule, "training.epochs": epochs, "training.batch_size": 10}
    )
    targets = PackedSequences.from_lists([[30, 31]] * 100)
    assert limit_warmup(config, targets, max_steps).optimizer.warmup == expected_warmup
