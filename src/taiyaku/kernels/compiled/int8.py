"""Matrices in int8, packed for ONNX Runtime's matrix multiplication.

This uses ONNX Runtime's C API, because a kernel can call that without the GIL.
"""

import ctypes
import os
import weakref
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

MAX_QUANTIZED_WEIGHT = 127
QUANTIZATION_BLOCK_ROWS = 256  # keeps the temporary arrays in the CPU's cache

API_VERSION = 17
# Indices into `struct OrtApi` of onnxruntime_c_api.h. The struct only grows at its end.
FUNCTION_INDICES = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "DisableTelemetryEvents": 6,
    "CreateSessionFromArray": 8,
    "Run": 9,
    "CreateSessionOptions": 10,
    "DisableMemPattern": 17,
    "DisableCpuMemArena": 19,
    "SetSessionGraphOptimizationLevel": 23,
    "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
    "ReleaseSession": 95,
    "ReleaseValue": 96,
}
LOG_LEVEL_ERROR = 3
ONNX_IR_VERSION = 8
ONNX_OPSET_VERSION = 13

_TENSOR_NAMES = (ctypes.c_char_p * 2)(b"inputs", b"products")


class RuntimeAddresses(NamedTuple):
    """What a kernel needs to run a matrix's session."""

    create_tensor: int
    run: int
    release_value: int
    memory_info: int
    input_names: int
    output_names: int


class _Runtime:
    def __init__(self) -> None:
        # Official builds upload telemetry unless this is set before they initialize.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        spec = find_spec("onnxruntime")
        assert spec and spec.origin
        library = ctypes.CDLL(str(next(Path(spec.origin).parent.glob("capi/*onnxruntime.*"))))
        library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.c_void_p)
        get_api = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_uint32)(library.OrtGetApiBase()[0])
        api = get_api(API_VERSION)
        self.functions = {name: api[index] for name, index in FUNCTION_INDICES.items()}

        self.environment = self.create_object("CreateEnv", LOG_LEVEL_ERROR, b"taiyaku")
        self.call_checked("DisableTelemetryEvents", self.environment)
        self.session_options = self.create_object("CreateSessionOptions")
        self.call_checked("SetIntraOpNumThreads", self.session_options, 1)
        self.call_checked("SetSessionGraphOptimizationLevel", self.session_options, 0)
        self.call_checked("DisableMemPattern", self.session_options)
        self.call_checked("DisableCpuMemArena", self.session_options)
        self.addresses = RuntimeAddresses(
            create_tensor=self.functions["CreateTensorWithDataAsOrtValue"],
            run=self.functions["Run"],
            release_value=self.functions["ReleaseValue"],
            memory_info=self.create_object("CreateCpuMemoryInfo", 0, 0),
            input_names=ctypes.addressof(_TENSOR_NAMES),
            output_names=ctypes.addressof(_TENSOR_NAMES) + ctypes.sizeof(ctypes.c_char_p),
        )

    def call_function(self, name: str, *arguments: object) -> int:
        prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
        return prototype(self.functions[name])(*arguments)

    def call_checked(self, name: str, *arguments: object) -> None:
        check_status(self.call_function(name, *arguments))

    def create_object(self, name: str, *arguments: object) -> int:
        handle = ctypes.c_int64()
        self.call_checked(name, *arguments, ctypes.byref(handle))
        return handle.value


@cache
def load_runtime() -> _Runtime:
    return _Runtime()


def check_status(status: int) -> None:
    if status:
        message = ctypes.string_at(load_runtime().call_function("GetErrorMessage", status))
        raise RuntimeError(f"ONNX Runtime failed: {message.decode()}")


class Int8Matrix:
    """A linear layer, quantized per output. `coefficients` holds each output's scale, weight sum and bias."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None = None) -> None:
        output_size, input_size = weight.shape
        quantized = np.empty((input_size, output_size), np.int8)
        self.coefficients = np.zeros((3, output_size), np.float32)
        scales, weight_sums, biases = self.coefficients
        for start in range(0, output_size, QUANTIZATION_BLOCK_ROWS):
            rows = slice(start, start + QUANTIZATION_BLOCK_ROWS)
            scales[rows] = _compute_scales(weight[rows])
            block = np.rint(weight[rows] / scales[rows, None])
            weight_sums[rows] = block.sum(1) * scales[rows]
            quantized[:, rows] = block.astype(np.int8).T
        if bias is not None:
            biases[:] = bias

        runtime = load_runtime()
        model = _serialize_model(quantized)
        self.session = runtime.create_object(
            "CreateSessionFromArray", runtime.environment, model, len(model), runtime.session_options
        )
        weakref.finalize(self, runtime.call_function, "ReleaseSession", self.session).atexit = False


def _compute_scales(weight: np.ndarray) -> np.ndarray:
    """AVX2 adds each two adjacent products in 16 bits, so the weights' sum must fit int8 too, or it would saturate."""
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    max_magnitudes = np.maximum(np.abs(weight).max(1), np.abs(pair_sums).max(1, initial=0))
    return max_magnitudes / MAX_QUANTIZED_WEIGHT + np.finfo(np.float32).tiny


def _serialize_model(quantized: np.ndarray) -> bytes:
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["inputs", "weight"], ["products"])],
        "linear",
        [helper.make_tensor_value_info("inputs", TensorProto.UINT8, ["rows", quantized.shape[0]])],
        [helper.make_tensor_value_info("products", TensorProto.INT32, ["rows", quantized.shape[1]])],
        [numpy_helper.from_array(quantized, "weight")],
    )
    opset = helper.make_opsetid("", ONNX_OPSET_VERSION)
    return helper.make_model(graph, ir_version=ONNX_IR_VERSION, opset_imports=[opset]).SerializeToString()
