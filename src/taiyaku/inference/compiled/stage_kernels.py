"""Executes the instructions of a stage on a batch's rows."""

import numpy as np

from taiyaku.inference.compiled.layout import MAX_POSITIONS, NO_NODE, Batch, BoundStage, NodeCache, Scratch
from taiyaku.inference.compiled.program import Opcode
from taiyaku.kernels.compiled import rows
from taiyaku.kernels.compiled.int8 import RuntimeAddresses
from taiyaku.kernels.compiled.jit import get_address, inline_kernel, kernel, select_max, view_floats, view_range

VECTOR_SIZE = 8  # attention weights are padded to a multiple of this

type Record = np.record


@inline_kernel
def get_row(registers: np.ndarray, operand: Record, row: int) -> np.ndarray:
    start = operand.register * registers.shape[1] + row * operand.stride + operand.column
    return view_range(registers, start, operand.width)


@inline_kernel
def get_columns(values: np.ndarray, operand: Record, node: int) -> np.ndarray:
    return view_range(values, node * values.shape[1] + operand.column, operand.width)


@kernel
def multiply_rows(
    runtime: RuntimeAddresses, scratch: Scratch, session: int, inputs: Record, row_range: tuple[int, int], width: int
) -> int:
    """Quantize and multiply rows of `inputs`, for `dequantize_product`. Return ONNX Runtime's status."""
    row_count = row_range[1] - row_range[0]
    for index in range(row_count):
        input_row = get_row(scratch.registers, inputs, row_range[0] + index)
        rows.quantize_row(input_row, scratch.quantized_inputs[index * inputs.width :], scratch.input_ranges[index])
    shape = (row_count, inputs.width, width)
    return rows.multiply_quantized(
        runtime, session, scratch.quantized_inputs, scratch.products, shape, scratch.tensor_handles
    )


@inline_kernel
def dequantize_product(scratch: Scratch, index: int, coefficients: np.ndarray, outputs: np.ndarray) -> None:
    rows.dequantize_row(scratch.products[index * len(outputs) :], scratch.input_ranges[index], coefficients, outputs)


@kernel
def run_stage(
    runtime: RuntimeAddresses, stage: BoundStage, batch: Batch, cache: NodeCache, scratch: Scratch, row_count: int
) -> int:
    """`cache` holds the rows' nodes. Return ONNX Runtime's status, which is 0 on success."""
    for index in range(len(stage.instructions)):
        instruction = stage.instructions[index]
        opcode = instruction.opcode
        operands = stage.operands[instruction.first_operand :]
        parameters = view_floats(instruction.parameters, instruction.parameter_count)
        status = 0
        if opcode == Opcode.LINEAR:
            output = operands[0]
            status = multiply_rows(runtime, scratch, instruction.session, operands[1], (0, row_count), output.width)
            for row in range(row_count):
                dequantize_product(scratch, row, parameters, get_row(scratch.registers, output, row))
        elif opcode in (Opcode.LSTM_FORWARD, Opcode.LSTM_BACKWARD):
            status = _run_lstm(runtime, instruction, operands, parameters, batch, scratch, row_count)
        elif opcode in (Opcode.ATTEND_TO_SOURCE, Opcode.ATTEND_TO_PREFIX):
            _run_attention(instruction, operands, parameters, batch, cache, scratch, row_count)
        elif opcode <= Opcode.RMS_NORM:
            _run_on_registers(instruction, operands, parameters, scratch.registers, row_count)
        else:
            _run_on_nodes(instruction, operands, parameters, batch, cache, scratch.registers, row_count)
        if status:
            return status
    return 0


@kernel
def _run_on_registers(
    instruction: Record, operands: np.ndarray, parameters: np.ndarray, registers: np.ndarray, row_count: int
) -> None:
    opcode = instruction.opcode
    for row in range(row_count):
        outputs = get_row(registers, operands[0], row)
        if opcode == Opcode.ZERO:
            rows.fill_row(outputs, rows.ZERO)
            continue
        inputs = get_row(registers, operands[1], row)
        indices = range(len(outputs))
        if opcode == Opcode.ADD:
            addends = get_row(registers, operands[2], row)
            for index in indices:
                outputs[index] = inputs[index] + addends[index]
        elif opcode == Opcode.MULTIPLY:
            factors = get_row(registers, operands[2], row)
            for index in indices:
                outputs[index] = inputs[index] * factors[index]
        elif opcode in (Opcode.LAYER_NORM, Opcode.RMS_NORM):
            rows.normalize_row(inputs, outputs, parameters, instruction.scalar, opcode == Opcode.LAYER_NORM)
        elif opcode == Opcode.RELU:
            for index in indices:
                outputs[index] = select_max(inputs[index], rows.ZERO)
        elif opcode == Opcode.GELU:
            for index in indices:
                outputs[index] = rows.gelu(inputs[index])
        elif opcode == Opcode.GELU_TANH:
            for index in indices:
                outputs[index] = rows.gelu_tanh(inputs[index])
        elif opcode == Opcode.SWISH:
            for index in indices:
                outputs[index] = inputs[index] * rows.sigmoid(inputs[index])
        elif opcode == Opcode.SIGMOID:
            for index in indices:
                outputs[index] = rows.sigmoid(inputs[index])
        elif opcode == Opcode.TANH:
            for index in indices:
                outputs[index] = rows.tanh(inputs[index])
        else:
            rows.copy_row(inputs, outputs)


@kernel
def _run_on_nodes(
    instruction: Record,
    operands: np.ndarray,
    parameters: np.ndarray,
    batch: Batch,
    cache: NodeCache,
    registers: np.ndarray,
    row_count: int,
) -> None:
    opcode = instruction.opcode
    width = operands[0].width
    for row in range(row_count):
        if opcode == Opcode.STORE:
            rows.copy_row(
                get_row(registers, operands[1], row), get_columns(cache.values, operands[0], batch.nodes[row])
            )
            continue
        node = cache.nodes[batch.nodes[row]]
        outputs = get_row(registers, operands[0], row)
        if opcode == Opcode.EMBED:
            embedding = parameters[node.token * width :]
            for index in range(width):
                outputs[index] = embedding[index] * instruction.scalar
        elif opcode == Opcode.ADD_POSITION:
            inputs = get_row(registers, operands[1], row)
            encoding = parameters[node.position * width :]
            for index in range(width):
                outputs[index] = inputs[index] + encoding[index]
        elif opcode == Opcode.READ_INPUT:
            vectors = view_floats(batch.sentences[batch.slots[row]].input_vectors, (node.position + 1) * width)
            rows.copy_row(vectors[node.position * width :], outputs)
        elif node.parent == NO_NODE:
            source_node = batch.source_nodes[batch.slots[row], 0]
            rows.copy_row(get_columns(batch.source_cache.values, operands[2], source_node), outputs)
        else:
            rows.copy_row(get_columns(cache.values, operands[1], node.parent), outputs)


@kernel
def _run_attention(
    instruction: Record,
    operands: np.ndarray,
    position_biases: np.ndarray,
    batch: Batch,
    cache: NodeCache,
    scratch: Scratch,
    row_count: int,
) -> None:
    """`position_biases` is empty, or by head and by key position minus query position, plus `MAX_POSITIONS`."""
    head_count = instruction.head_count
    for row in range(row_count):
        sentence = batch.sentences[batch.slots[row]]
        position = cache.nodes[batch.nodes[row]].position
        if instruction.opcode == Opcode.ATTEND_TO_SOURCE:
            values = batch.source_cache.values
            nodes = batch.source_nodes[batch.slots[row]][: sentence.source_ids_count]
        else:
            values = cache.values
            nodes = batch.prefix_nodes[row][: position + 1]
        key_count = len(nodes)
        padded_count = (key_count + VECTOR_SIZE - 1) // VECTOR_SIZE * VECTOR_SIZE
        weights = view_floats(get_address(scratch.row_buffer), (head_count, padded_count))
        query = get_row(scratch.registers, operands[1], row)
        rows.compute_attention_scores(query, values, operands[2].column, nodes, instruction.scalar, weights)
        for head in range(head_count):
            head_weights = weights[head]
            if len(position_biases):
                biases = position_biases[(2 * head + 1) * MAX_POSITIONS - position :]
                for index in range(key_count):
                    head_weights[index] += biases[index]
            rows.apply_softmax(head_weights)
        rows.sum_weighted_values(
            weights, values, operands[3].column, nodes, get_row(scratch.registers, operands[0], row)
        )

        # `position` of a sentence is 0 while the encoder runs.
        if sentence.attention and sentence.position and instruction.opcode == Opcode.ATTEND_TO_SOURCE:
            totals = view_floats(sentence.attention, (position + 1) * key_count)[position * key_count :]
            for head in range(head_count):
                for index in range(key_count):
                    totals[index] += weights[head, index]


@kernel
def _run_lstm(
    runtime: RuntimeAddresses,
    instruction: Record,
    operands: np.ndarray,
    coefficients: np.ndarray,
    batch: Batch,
    scratch: Scratch,
    row_count: int,
) -> int:
    """Step through all sentences together. Each one's state is kept in its first row, and its rows are adjacent."""
    registers = scratch.registers
    hidden = operands[1]
    width = hidden.width
    gates = scratch.row_buffer[: 4 * width]
    for step in range(row_count):
        for is_multiplied in (False, True):
            active_count = 0
            first_row = 0
            while first_row < row_count:
                length = batch.sentences[batch.slots[first_row]].source_ids_count
                hidden_row = get_row(registers, hidden, first_row)
                cell_row = get_row(registers, operands[2], first_row)
                if step < length and not is_multiplied:
                    if step == 0:
                        rows.fill_row(hidden_row, rows.ZERO)
                        rows.fill_row(cell_row, rows.ZERO)
                    quantized = scratch.quantized_inputs[active_count * width :]
                    rows.quantize_row(hidden_row, quantized, scratch.input_ranges[active_count])
                elif step < length:
                    row = first_row + (step if instruction.opcode == Opcode.LSTM_FORWARD else length - 1 - step)
                    dequantize_product(scratch, active_count, coefficients, gates)
                    rows.update_lstm_state(get_row(registers, operands[3], row), gates, hidden_row, cell_row)
                    rows.copy_row(hidden_row, get_row(registers, operands[0], row))
                active_count += step < length
                first_row += length
            if not active_count:
                return 0
            if not is_multiplied:
                shape = (active_count, width, 4 * width)
                status = rows.multiply_quantized(
                    runtime,
                    instruction.session,
                    scratch.quantized_inputs,
                    scratch.products,
                    shape,
                    scratch.tensor_handles,
                )
                if status:
                    return status
    return 0
