import pytest
import torch
from kernel_support import assert_values_and_gradients_close, make_leaf_tensors
from support import DEVICES
from torch.nn.functional import scaled_dot_product_attention

from taiyaku.kernels.attention import _disable_cudnn_attention, attention


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("query_length", "has_padding"), [(1, False), (1, True), (6, False), (3, True)])
def test_attention_matches_torch(device, query_length, has_padding):
    inputs = make_leaf_tensors(device, (2, 3, query_length, 8), (2, 3, 6, 8), (2, 3, 6, 8))
    mask = None
    if has_padding:
        mask = torch.tensor([[0.0] * 6, [0] * 4 + [-torch.inf] * 2], device=device)[:, None, None]
    expected = scaled_dot_product_attention(*inputs, mask, is_causal=query_length > 1 and not has_padding)
    assert_values_and_gradients_close(attention(*inputs, mask), expected, inputs)


def test_cudnn_attention_is_disabled_only_within_call():
    assert torch.backends.cuda.cudnn_sdp_enabled()
    with _disable_cudnn_attention():
        with _disable_cudnn_attention():
            pass
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
