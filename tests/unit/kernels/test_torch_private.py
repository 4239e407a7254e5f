import pytest
import torch
from support import DEVICES
from torch.testing import assert_close

from taiyaku.kernels import torch_private


@pytest.mark.parametrize("device", DEVICES)
def test_foreach_adapters_match_elementwise_operations(device):
    tensors = [torch.randn(size, device=device) for size in (3, 5)]
    operands = [torch.randn_like(tensor) for tensor in tensors]
    expected = [(tensor + operand) * 3 - operand for tensor, operand in zip(tensors, operands, strict=True)]
    results = torch_private.foreach_add(tensors, operands)
    torch_private.foreach_mul_(results, torch.tensor(3.0, device=device))
    torch_private.foreach_sub_(results, operands)
    copies = [torch.empty_like(result, dtype=torch.float64) for result in results]
    torch_private.foreach_copy_(copies, results)
    assert_close(copies, expected, check_dtype=False, rtol=1e-5, atol=1e-5)
