"""Scaled dot-product attention. H is the number of heads and C the size of a head.

`attention_mask` is added to the scores. If it is None, attention is causal, and the queries are the last T of the
S positions, where T is 1 or S.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from taiyaku.kernels.tracing import trace_as_leaf


def compute_attention_weights(query_BHTC: Tensor, key_BHSC: Tensor, attention_mask: Tensor | None) -> Tensor:
    scores_BHTS = query_BHTC @ key_BHSC.mT
    if attention_mask is None:
        query_length, key_length = scores_BHTS.shape[2:]
        attention_mask = scores_BHTS.new_full((query_length, key_length), -torch.inf)
        attention_mask.triu_(1 + key_length - query_length)
    return torch.add(attention_mask, scores_BHTS, alpha=query_BHTC.size(3) ** -0.5).softmax(3)


@trace_as_leaf
def attention(query_BHTC: Tensor, key_BHSC: Tensor, value_BHSC: Tensor, attention_mask: Tensor | None) -> Tensor:
    is_single_query = query_BHTC.size(2) == 1
    if query_BHTC.is_cuda:  # on a CPU at sentence lengths, the fused kernel gets slower with a second thread
        is_causal = attention_mask is None and not is_single_query
        with _disable_cudnn_attention():
            return scaled_dot_product_attention(query_BHTC, key_BHSC, value_BHSC, attention_mask, is_causal=is_causal)
    weights_BHTS = compute_attention_weights(query_BHTC, key_BHSC, attention_mask)
    if is_single_query:  # torch multiplies very small matrices in a slow scalar loop
        return (weights_BHTS.mT * value_BHSC).sum(2, keepdim=True)
    return weights_BHTS @ value_BHSC


@contextmanager
def _disable_cudnn_attention() -> Iterator[None]:
    """cuDNN builds a plan for each new shape, which costs more than it saves at sentence lengths.

    Unlike `sdpa_kernel`, this switches one flag only, and concurrent calls cannot leave it disabled.
    """
    if not torch.backends.cuda.cudnn_sdp_enabled():
        yield
        return
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(True)
