import pytest
import torch

from taiyaku.kernels import device
from taiyaku.utils.errors import UserError


@pytest.mark.parametrize(
    ("capabilities", "expected"), [({"avx2": True}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)]
)
def test_auto_precision_uses_bfloat16_only_with_hardware_support(capabilities, expected, monkeypatch):
    monkeypatch.setattr(device, "_get_cpu_capabilities", lambda: capabilities)
    assert device.resolve_training_dtype("auto", torch.device("cpu")) == expected


@pytest.mark.parametrize(("name", "message"), [("tpu", "cpu or cuda, got 'tpu'"), ("cuda", "no CUDA device")])
def test_unavailable_device_raises_user_error(name, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=message):
        device.resolve_device(name)


def test_default_device_without_a_driver_does_not_query_torch(monkeypatch, tmp_path):
    monkeypatch.setattr("taiyaku.kernels.device_name.CUDA_DRIVER_LIBRARY", str(tmp_path / "libcuda.so.1"))
    monkeypatch.setattr("taiyaku.kernels.device_name.ROCM_DEVICE_PATH", tmp_path / "kfd")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert device.resolve_device(None).type == "cpu"
    (tmp_path / "kfd").touch()
    assert device.resolve_device(None).type == "cuda"
