import copy
import math

import pytest
import torch
from support import DEVICES, assert_tensors_equal
from torch import nn
from torch.testing import assert_close

from taiyaku.config.schema import OptimizerConfig
from taiyaku.kernels.optimizer import orthogonalize
from taiyaku.training.optimizer import MixedPrecisionOptimizer

SHAPES = {"first": (4, 6), "second": (4, 6), "bias": (4,)}


def make_optimizer(name, parameter_names=SHAPES, device="cpu"):
    parameters = {key: nn.Parameter(torch.ones(SHAPES[key], device=device)) for key in parameter_names}
    optimizer = MixedPrecisionOptimizer(
        parameters, OptimizerConfig(name=name, weight_decay=0.1), {}, {"first", "second"}
    )
    optimizer.learning_rate.fill_(0.1)
    return optimizer


@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_update_equals_torch_optimizer_with_clipping_and_decay(name):
    optimizer = make_optimizer(name, ["first"])
    expected = nn.Parameter(torch.ones(4, 6))
    torch_optimizer = torch.optim.SGD([expected], 0.1, weight_decay=0.1)
    if name == "adam":
        torch_optimizer = torch.optim.AdamW([expected], 0.1, (0.9, 0.99), weight_decay=0.1)
    for scale in (5.0, 0.01, 2.0):
        expected.grad = scale * torch.randn(4, 6)
        optimizer.step([expected.grad.clone()])
        nn.utils.clip_grad_norm_([expected], 1.0)
        torch_optimizer.step()
    assert_close(optimizer.parameters[0], expected)


@pytest.mark.parametrize("shape", [(2, 8, 32), (2, 32, 8)])
def test_orthogonalize_approximates_polar_factor(shape):
    matrices = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    singular_values = left.mT @ orthogonalize(matrices) @ right.mT
    assert_close(singular_values, torch.eye(8).expand(2, 8, 8), atol=0.35, rtol=0)


def test_muon_state_does_not_depend_on_parameter_order():
    gradients = {name: 0.01 * torch.randn(shape) for name, shape in SHAPES.items()}
    optimizer = make_optimizer("muon")
    optimizer.step(list(gradients.values()))
    reordered_optimizer = make_optimizer("muon", reversed(SHAPES))
    reordered_optimizer.load_state_dict(optimizer.state_dict())
    optimizer.step(list(gradients.values()))
    reordered_optimizer.step(list(reversed(gradients.values())))
    assert_close(reordered_optimizer.state_dict(), optimizer.state_dict())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["sgd", "adam", "muon"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_gradient_changes_nothing(device, name, value):
    optimizer = make_optimizer(name, device=device)
    assert optimizer.step([torch.randn_like(parameter) for parameter in optimizer.parameters]) == 0
    expected_state = copy.deepcopy(optimizer.state_dict())
    assert optimizer.step([torch.full_like(parameter, value) for parameter in optimizer.parameters]) == 1
    assert_tensors_equal(optimizer.state_dict(), expected_state)
