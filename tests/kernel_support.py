"""Compares a tuned operation with its reference formula, in value and in gradient."""

import torch
from torch.testing import assert_close

from taiyaku.kernels import linear


def make_leaf_tensors(device, *shapes):
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def assert_values_and_gradients_close(actual, expected, inputs):
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    grad_output = torch.randn_like(expected)
    actual_gradients = torch.autograd.grad(actual, inputs, grad_output)
    expected_gradients = torch.autograd.grad(expected, inputs, grad_output)
    assert_close(actual_gradients, expected_gradients, rtol=1e-3, atol=1e-3)


def force_onednn(monkeypatch, use_onednn):
    is_enabled = use_onednn and torch.backends.mkldnn.is_available()
    monkeypatch.setattr(linear, "prefers_onednn", lambda column_count: is_enabled)
