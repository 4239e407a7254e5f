"""Numba's options for every kernel, and access to memory and C functions by address.

A kernel neither allocates nor raises, and checks no bounds. Its caller validates sizes and ids.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

# Every fast-math flag except "ninf", because -inf marks a banned token.
OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"nnan", "nsz", "arcp", "contract", "afn", "reassoc"},
}

kernel: Any = numba.njit(**OPTIONS)
inline_kernel: Any = numba.njit(forceinline=True, **OPTIONS)
intrinsic: Any = numba.extending.intrinsic


@intrinsic
def _cast_to_pointer(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(numba.int64), generate_code


@intrinsic
def call_c_function(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the function at `address` with a tuple of 64-bit integers, and return its 64-bit result."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        function_type = ir.FunctionType(ir.IntType(64), [word.type for word in words])
        return builder.call(builder.inttoptr(values[0], function_type.as_pointer()), words)

    return numba.int64(numba.int64, arguments), generate_code


def _define_selection(comparison: str) -> Any:
    """Numba's own `min` and `max` handle NaN, which keeps LLVM from vectorizing a loop that reduces with them."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = ("nnan", "nsz")
        return builder.select(builder.fcmp_ordered(comparison, *values, flags=flags), *values, flags=flags)

    signature = numba.float32(numba.float32, numba.float32)
    return intrinsic(lambda typing_context, left, right: (signature, generate_code))


select_min = _define_selection("<")
select_max = _define_selection(">")


@inline_kernel
def view_floats(address: int, shape: int | tuple[int, int]) -> np.ndarray:
    return numba.carray(_cast_to_pointer(address), shape, np.float32)


@inline_kernel
def view_integers(address: int, count: int) -> np.ndarray:
    return numba.carray(_cast_to_pointer(address), count, np.int32)


@inline_kernel
def get_address(array: np.ndarray) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inline_kernel
def view_range(floats: np.ndarray, start: int, count: int) -> np.ndarray:
    """Return `floats[start : start + count]`, without the cost of clipping a slice."""
    return view_floats(get_address(floats) + 4 * start, count)
