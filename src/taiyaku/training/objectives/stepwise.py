"""The stepwise autoencoder loss of Neishi and Yoshinaga (2018)."""

from torch import Tensor

from taiyaku.models.interfaces import EncoderOutput


def compute_stepwise_loss(encoder_output: EncoderOutput, decoder_states_BLD: Tensor) -> Tensor:
    """Return 1/(L-1) · Σ_{i=1..L-1} (E_i - D_(L-i))² for each sentence, as a mean over the width.

    The encoder reads in reverse, so E_i is at source position L-i, counting from 0. D_j emitted token j and is at
    position j-1. Each term therefore pairs decoder position p with encoder position p+1: both represent the tokens
    after token p.
    """
    mask = encoder_output.mask_BS[:, 1:]
    differences = encoder_output.hidden_states_BSD[:, 1:] - decoder_states_BLD[:, :-1]
    squared_errors = differences.float().square().mean(2)
    return (squared_errors * mask).sum(1) / mask.sum(1).clamp_min(1)
