"""Kernels on one token's vector. None reads another token's, so a result does not depend on the batch."""

import numpy as np

from taiyaku.kernels.compiled.int8 import RuntimeAddresses
from taiyaku.kernels.compiled.jit import (
    call_c_function,
    get_address,
    inline_kernel,
    kernel,
    select_max,
    select_min,
    view_range,
)

ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)
NEGATIVE_INFINITY = np.float32(-np.inf)
MAX_QUANTIZED_INPUT = np.float32(255)
MIN_INPUT_RANGE = np.float32(1e-20)
UINT8_TYPE = 2  # of ONNXTensorElementDataType
INT32_TYPE = 6

LOG2_E = np.float32(np.log2(np.e))
MAX_EXPONENT = np.float32(64)  # results and their products stay above denormal numbers, which are slow
# A Chebyshev fit of 2**x on [-0.5, 0.5], with a relative error under 1e-5.
EXP2_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 4, (-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)
# Abramowitz and Stegun 7.1.26, with an error under 1.5e-7.
ERF_SCALE = np.float32(0.3275911 * 0.5**0.5)
ERF_COEFFICIENTS = tuple(np.array([0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429], np.float32))
GELU_TANH_SCALE = np.float32(2 * (2 / np.pi) ** 0.5)
GELU_TANH_CUBIC = np.float32(0.044715)


@inline_kernel
def _evaluate_quartic(coefficients: tuple, x: np.float32) -> np.float32:
    return coefficients[0] + x * (coefficients[1] + x * (coefficients[2] + x * (coefficients[3] + x * coefficients[4])))


@inline_kernel
def exp(x: np.float32) -> np.float32:
    """Unlike libm's, this is vectorized."""
    exponent = select_min(select_max(x * LOG2_E, -MAX_EXPONENT), MAX_EXPONENT)
    integer_part = np.rint(exponent)
    power_of_two = np.int32((np.int32(integer_part) + 127) << 23).view(np.float32)
    return _evaluate_quartic(EXP2_COEFFICIENTS, exponent - integer_part) * power_of_two


@inline_kernel
def log(x: np.float32) -> np.float32:
    return np.log(x)


@inline_kernel
def sigmoid(x: np.float32) -> np.float32:
    return ONE / (ONE + exp(-x))


@inline_kernel
def tanh(x: np.float32) -> np.float32:
    return np.float32(2) * sigmoid(x + x) - ONE


@inline_kernel
def gelu(x: np.float32) -> np.float32:
    t = ONE / (ONE + ERF_SCALE * abs(x))
    tail_probability = HALF * t * _evaluate_quartic(ERF_COEFFICIENTS, t) * exp(-HALF * x * x)
    return select_max(x, ZERO) - abs(x) * tail_probability


@inline_kernel
def gelu_tanh(x: np.float32) -> np.float32:
    return x * sigmoid(GELU_TANH_SCALE * (x + GELU_TANH_CUBIC * x * x * x))


@inline_kernel
def copy_row(inputs: np.ndarray, outputs: np.ndarray) -> None:
    for index in range(len(outputs)):
        outputs[index] = inputs[index]


@inline_kernel
def fill_row(outputs: np.ndarray, value: np.float32) -> None:
    for index in range(len(outputs)):
        outputs[index] = value


@inline_kernel
def dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = ZERO
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inline_kernel
def find_max(values: np.ndarray) -> np.float32:
    maximum = NEGATIVE_INFINITY
    for index in range(len(values)):
        maximum = select_max(maximum, values[index])
    return maximum


@kernel
def normalize_row(
    inputs: np.ndarray, outputs: np.ndarray, coefficients: np.ndarray, epsilon: np.float32, is_centered: bool
) -> None:
    """Layer normalization, or RMS normalization if not `is_centered`. `coefficients` is the gain and the bias."""
    width = len(inputs)
    mean = ZERO
    if is_centered:
        for index in range(width):
            mean += inputs[index]
        mean /= np.float32(width)
    variance = ZERO
    for index in range(width):
        variance += (inputs[index] - mean) * (inputs[index] - mean)
    scale = ONE / np.sqrt(variance / np.float32(width) + epsilon)
    bias = coefficients[width:]
    for index in range(width):
        outputs[index] = (inputs[index] - mean) * scale * coefficients[index] + bias[index]


@kernel
def quantize_row(inputs: np.ndarray, outputs: np.ndarray, input_range: np.ndarray) -> None:
    """Write uint8 `outputs`, and to `input_range` the step and the minimum that restore `inputs` from them."""
    minimum = inputs[0]
    maximum = inputs[0]
    for index in range(len(inputs)):
        minimum = select_min(minimum, inputs[index])
        maximum = select_max(maximum, inputs[index])
    step = max(maximum - minimum, MIN_INPUT_RANGE) / MAX_QUANTIZED_INPUT
    inverse_step = ONE / step
    for index in range(len(inputs)):
        outputs[index] = np.int32((inputs[index] - minimum) * inverse_step + HALF)
    input_range[0] = step
    input_range[1] = minimum


@kernel
def dequantize_row(
    products: np.ndarray, input_range: np.ndarray, coefficients: np.ndarray, outputs: np.ndarray
) -> None:
    """`coefficients` is `Int8Matrix.coefficients`, flattened."""
    width = len(outputs)
    step = input_range[0]
    minimum = input_range[1]
    weight_sums = coefficients[width:]
    biases = coefficients[2 * width :]
    for index in range(width):
        scale = step * coefficients[index]
        outputs[index] = np.float32(products[index]) * scale + (minimum * weight_sums[index] + biases[index])


@kernel
def _create_tensor(
    runtime: RuntimeAddresses, data: np.ndarray, row_count: int, width: int, data_type: int, scratch: np.ndarray
) -> int:
    """Write the tensor's handle to `scratch[2]`, and return the status."""
    scratch[0] = row_count
    scratch[1] = width
    buffer = (runtime.memory_info, get_address(data), data.size * data.itemsize)
    return call_c_function(
        runtime.create_tensor,
        buffer + (get_address(scratch), 2, data_type, get_address(scratch[2:])),  # noqa: RUF005
    )


@kernel
def multiply_quantized(
    runtime: RuntimeAddresses,
    session: int,
    inputs: np.ndarray,
    products: np.ndarray,
    shape: tuple[int, int, int],
    scratch: np.ndarray,
) -> int:
    """Multiply by an `Int8Matrix`, and return ONNX Runtime's status. `shape` is the rows, inputs and outputs."""
    row_count, input_size, output_size = shape
    fill_row(scratch, 0)
    status = _create_tensor(runtime, inputs, row_count, input_size, UINT8_TYPE, scratch)
    status = status or _create_tensor(runtime, products, row_count, output_size, INT32_TYPE, scratch[3:])
    status = status or call_c_function(
        runtime.run,
        (
            session,
            0,
            runtime.input_names,
            get_address(scratch[2:]),
            1,
            runtime.output_names,
            1,
            get_address(scratch[5:]),
        ),
    )
    call_c_function(runtime.release_value, (scratch[2],))
    call_c_function(runtime.release_value, (scratch[5],))
    return status


@kernel
def apply_softmax(scores: np.ndarray) -> None:
    maximum = find_max(scores)
    total = ZERO
    for index in range(len(scores)):
        scores[index] = exp(scores[index] - maximum)
        total += scores[index]
    for index in range(len(scores)):
        scores[index] /= total


@kernel
def sum_exponentials(values: np.ndarray, maximum: np.float32) -> np.float32:
    total = ZERO
    for index in range(len(values)):
        total += exp(values[index] - maximum)
    return total


@inline_kernel
def _view_four_nodes(cache: np.ndarray, nodes: np.ndarray, first: int, column: int, head_size: int) -> tuple:
    """Return one head of `nodes[first:first + 4]`, repeating the last node. Four nodes share a loop's overhead."""
    last = len(nodes) - 1
    width = cache.shape[1]
    return (
        view_range(cache, nodes[first] * width + column, head_size),
        view_range(cache, nodes[min(first + 1, last)] * width + column, head_size),
        view_range(cache, nodes[min(first + 2, last)] * width + column, head_size),
        view_range(cache, nodes[min(first + 3, last)] * width + column, head_size),
    )


@kernel
def compute_attention_scores(
    query: np.ndarray, cache: np.ndarray, key_column: int, nodes: np.ndarray, scale: np.float32, scores: np.ndarray
) -> None:
    """The keys are in the rows `nodes` of `cache`. `scores` is by head and key, and is padded with -inf."""
    head_count, padded_count = scores.shape
    head_size = len(query) // head_count
    for head in range(head_count):
        head_query = view_range(query, head * head_size, head_size)
        for first in range(0, len(nodes), 4):
            keys = _view_four_nodes(cache, nodes, first, key_column + head * head_size, head_size)
            score_0 = score_1 = score_2 = score_3 = ZERO
            for index in range(head_size):
                score_0 += head_query[index] * keys[0][index]
                score_1 += head_query[index] * keys[1][index]
                score_2 += head_query[index] * keys[2][index]
                score_3 += head_query[index] * keys[3][index]
            head_scores = view_range(scores, head * padded_count + first, 4)
            head_scores[0] = scale * score_0
            head_scores[1] = scale * score_1
            head_scores[2] = scale * score_2
            head_scores[3] = scale * score_3
        fill_row(scores[head][len(nodes) :], NEGATIVE_INFINITY)


@kernel
def sum_weighted_values(
    weights: np.ndarray, cache: np.ndarray, value_column: int, nodes: np.ndarray, outputs: np.ndarray
) -> None:
    """The values are in the rows `nodes` of `cache`. `weights` is by head and value, and is padded with 0."""
    head_count, padded_count = weights.shape
    head_size = len(outputs) // head_count
    fill_row(outputs, ZERO)
    for head in range(head_count):
        head_outputs = view_range(outputs, head * head_size, head_size)
        for first in range(0, len(nodes), 4):
            values = _view_four_nodes(cache, nodes, first, value_column + head * head_size, head_size)
            head_weights = view_range(weights, head * padded_count + first, 4)
            weight_0, weight_1, weight_2, weight_3 = head_weights[0], head_weights[1], head_weights[2], head_weights[3]
            for index in range(head_size):
                head_outputs[index] += (
                    weight_0 * values[0][index]
                    + weight_1 * values[1][index]
                    + weight_2 * values[2][index]
                    + weight_3 * values[3][index]
                )


@kernel
def update_lstm_state(input_gates: np.ndarray, gates: np.ndarray, hidden: np.ndarray, cell: np.ndarray) -> None:
    """`gates` is the projection of `hidden`, and is overwritten. Their order is input, forget, cell, output."""
    width = len(hidden)
    for index in range(len(gates)):
        gates[index] += input_gates[index]
    forget_gate = gates[width:]
    cell_gate = gates[2 * width :]
    output_gate = gates[3 * width :]
    for index in range(width):
        cell[index] = sigmoid(forget_gate[index]) * cell[index] + sigmoid(gates[index]) * tanh(cell_gate[index])
    for index in range(width):
        hidden[index] = sigmoid(output_gate[index]) * tanh(cell[index])
