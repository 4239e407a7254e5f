import copy

import pytest
import torch
from model_support import make_mono_batch, make_small_batch, make_small_model
from support import DEVICES
from torch.testing import assert_close
from training_support import copy_weights

from taiyaku.training.distributed import DistributedContext
from taiyaku.training.step import TrainStep

ADVERSARIAL = {"adversarial__enabled": True, "adversarial__weight": 1, "adversarial__corrupted_negatives": True}
LEXICAL = ADVERSARIAL | {"adversarial__discriminator": "lexical", "adversarial__span_draws": 3}


@pytest.mark.parametrize("micro_batch_count", [2, 7])
@pytest.mark.parametrize(
    ("recipe", "settings"), [("stepwise", ADVERSARIAL), ("gumbel", LEXICAL), ("default", {}), ("reward", {})]
)
def test_micro_batches_give_same_update_as_whole_batch(recipe, settings, micro_batch_count):
    config, expected_model = make_small_model(recipe, **settings, optimizer__name="sgd")
    model = copy.deepcopy(expected_model)
    TrainStep(expected_model, config, DistributedContext())([make_small_batch()], 1.0, 0)
    micro_batches = [make_small_batch(index, micro_batch_count) for index in range(micro_batch_count)]
    TrainStep(model, config, DistributedContext())(micro_batches, 1.0, 0)
    assert_close(copy_weights(model), copy_weights(expected_model))


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("stepwise", ADVERSARIAL),
        ("gumbel", {}),
        ("gumbel", LEXICAL),
        ("default", {}),
        ("default", ADVERSARIAL),
        ("reward", {}),
    ],
)
def test_cuda_graphs_give_same_updates_as_cpu(device, recipe, settings):
    config, cpu_model = make_small_model(recipe, **settings, optimizer__name="sgd", optimizer__lr=0.1)
    gpu_model = copy.deepcopy(cpu_model).to(device)
    for model in (cpu_model, gpu_model):
        train_step = TrainStep(model, config, DistributedContext())
        for index in (0, 0, 1, 0, 1):
            train_step([make_small_batch(index, 2, use_length_buckets=True)], 0.1, 0)
            if config.tasks.reverse:
                train_step([make_mono_batch("b")], 0.1, 0)
    assert_close(copy_weights(gpu_model.cpu()), copy_weights(cpu_model), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("layers", "lr", "lstm_step"), [(1, 0.1, 0.1), (2, 0.1, 0.4 / 8), (2, 0.01, 0.01)])
def test_adam_applies_lr_multipliers_to_attention_and_stacked_lstms(layers, lr, lstm_step):
    config, model = make_small_model("backward", model__layers=layers, optimizer__lr=lr)
    expected_steps = {
        "decoders.b.key_proj.weight": lr / 8**0.5,
        "decoders.b.layers.0.weight_hh": lstm_step,
        f"encoders.a.layers.{layers - 1}.0.input_proj.weight": lstm_step,
        "decoders.b.layers.0.input_proj.bias": lr,
        "embeddings.a.weight": lr,
    }
    initial_weights = copy_weights(model)
    optimizer = TrainStep(model, config, DistributedContext()).optimizers["generator"]
    optimizer.learning_rate.fill_(lr)
    optimizer.step([torch.ones_like(parameter) for parameter in optimizer.parameters])
    weights = copy_weights(model)
    steps = {name: float((initial_weights[name] - weights[name]).mean()) for name in expected_steps}
    assert steps == pytest.approx(expected_steps, rel=1e-3)


def test_default_recipe_uses_muon_for_hidden_matrices_only():
    config, model = make_small_model("default")
    keys = TrainStep(model, config, DistributedContext()).state_dict().keys()
    assert "momentum.decoders.shared.layers.0.cross_attention.kv_proj.weight" in keys
    for name, parameter in model.named_parameters():
        is_hidden_matrix = parameter.dim() == 2 and not name.startswith("embeddings.")
        assert (f"momentum.{name}" in keys) == is_hidden_matrix
        assert (f"exp_avg.{name}" in keys) != is_hidden_matrix
