import pytest
import torch
from kernel_support import assert_values_and_gradients_close, force_onednn, make_leaf_tensors
from support import DEVICES
from torch.testing import assert_close

from taiyaku.kernels.linear import defer_weight_grad, embedding, linear, matmul


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("batch_shape", [(), (3,)])
@pytest.mark.parametrize("use_onednn", [False, True])
def test_deferred_weight_receives_gradient_of_every_step(device, batch_shape, use_onednn, monkeypatch):
    force_onednn(monkeypatch, use_onednn)
    inputs = make_leaf_tensors(device, (*batch_shape, 20, 4), (*batch_shape, 4, 4), (4,))
    initial_state, weight, bias = inputs
    deferred_weight = defer_weight_grad(weight)
    actual = expected = initial_state
    for _ in range(3):
        actual = linear(actual, deferred_weight, bias).tanh()
        expected = (expected @ weight.mT + bias).tanh()
    assert_values_and_gradients_close(actual + deferred_weight.sum(), expected + weight.sum(), inputs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_deferred", [False, True])
def test_embedding_matches_indexing(device, is_deferred):
    [weight] = make_leaf_tensors(device, (6, 3))
    ids = torch.tensor([[1, 1, 4], [0, 1, 5]], device=device)
    table = defer_weight_grad(weight) if is_deferred else weight
    assert_values_and_gradients_close(torch.stack([embedding(table, row) for row in ids]), weight[ids], [weight])


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
@pytest.mark.parametrize("strided_operand", ["inputs", "weight", "addend"])
@pytest.mark.parametrize("addend_shape", [(8,), (20, 8)])
def test_onednn_matmul_accepts_non_contiguous_operands(strided_operand, addend_shape, monkeypatch):
    force_onednn(monkeypatch, True)
    operands = {"inputs": torch.randn(20, 6), "weight": torch.randn(6, 8), "addend": torch.randn(addend_shape)}
    operands[strided_operand] = operands[strided_operand].repeat_interleave(2, dim=-1)[..., ::2]
    inputs, weight, addend = operands.values()
    assert_close(matmul(inputs, weight, addend), inputs @ weight + addend)
