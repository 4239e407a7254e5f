import pytest
import torch
from kernel_support import assert_values_and_gradients_close, make_leaf_tensors
from support import DEVICES

from taiyaku.kernels.pointwise import dropout, lstm_cell


@pytest.mark.parametrize("device", DEVICES)
def test_lstm_cell_matches_torch(device):
    reference = torch.nn.LSTMCell(3, 5, device=device)
    inputs, hidden, cell = make_leaf_tensors(device, (2, 3), (2, 5), (2, 5))
    input_gates = inputs @ reference.weight_ih.T + reference.bias_ih + reference.bias_hh
    actual = torch.cat(lstm_cell(input_gates, hidden, reference.weight_hh, cell))
    expected = torch.cat(reference(inputs, (hidden, cell)))
    assert_values_and_gradients_close(actual, expected, [inputs, hidden, cell, *reference.parameters()])


def test_dropout_zeroes_given_fraction_and_preserves_mean():
    outputs = dropout(torch.ones(401, 499), 0.2)
    assert outputs.unique().tolist() == [0, 1.25]
    assert (outputs == 0).float().mean() == pytest.approx(0.2, abs=0.005)
