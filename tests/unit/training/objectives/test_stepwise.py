import torch

from taiyaku.models.interfaces import EncoderOutput
from taiyaku.training.objectives.stepwise import compute_stepwise_loss


def test_loss_matches_posters_figure():
    # The encoder reads C B A into E1, E2, E3, which are at the positions of C, B and A. The second sentence has L = 1.
    e1, e2, e3 = [1.0, 1.0], [2.0, 0.0], [50.0, 50.0]
    d1, d2, d3 = [3.0, 2.0], [1.0, 5.0], [70.0, 70.0]
    mask = torch.tensor([[True, True, True], [True, False, False]])
    encoder_output = EncoderOutput(torch.tensor([[e3, e2, e1]] * 2), mask, [])
    e1_d2_error = (0**2 + 4**2) / 2
    e2_d1_error = (1**2 + 2**2) / 2
    losses = compute_stepwise_loss(encoder_output, torch.tensor([[d1, d2, d3]] * 2))
    assert losses.tolist() == [(e1_d2_error + e2_d1_error) / 2, 0]
