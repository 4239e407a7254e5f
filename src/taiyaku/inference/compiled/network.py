"""Binds a program to a model's weights, and allocates the memory to run it."""

from collections.abc import Mapping, Sequence

import numpy as np

from taiyaku.config.schema import MAX_BEAM_SIZE
from taiyaku.inference.compiled import layout
from taiyaku.inference.compiled.layout import MAX_POSITIONS, MAX_ROWS, MAX_SENTENCES
from taiyaku.inference.compiled.program import CACHE, Instruction, Opcode, Program, Stage
from taiyaku.kernels.compiled.int8 import Int8Matrix, load_runtime

MATRIX_OPCODES = (Opcode.LINEAR, Opcode.LSTM_FORWARD, Opcode.LSTM_BACKWARD)
SOURCE_NODE_COUNT = 4096


class WeightBinder:
    """Prepares each weight once for all the programs of a model, and keeps the arrays that they address alive."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = weights
        self._matrices: dict[tuple, Int8Matrix] = {}
        self._parameters: dict[tuple[str, ...], np.ndarray] = {}

    def bind_network(self, program: Program, output_layer: layout.OutputLayer) -> layout.Network:
        is_recurrent = any(instruction.opcode == Opcode.LOAD_STATE for instruction in program.decoder.instructions)
        encoder = self._bind_stage(program.encoder, program.buffers)
        decoder = self._bind_stage(program.decoder, program.buffers)
        return layout.Network(load_runtime().addresses, encoder, decoder, output_layer, int(is_recurrent))

    def bind_output_layer(
        self, program: Program, common_ids: np.ndarray, reserved_ids: Sequence[int], offered_ids: Sequence[int]
    ) -> layout.OutputLayer:
        weight, bias = map(self._get_weight, program.output_names)
        key = (*program.output_names, common_ids.tobytes())
        if key not in self._matrices:
            selection = common_ids if len(common_ids) < len(weight) else slice(None)
            self._matrices[key] = Int8Matrix(weight[selection], bias[selection])
        matrix = self._matrices[key]
        columns = np.full(len(weight), -1, np.int32)
        columns[common_ids] = np.arange(len(common_ids))
        return layout.OutputLayer(
            session=matrix.session,
            coefficients=matrix.coefficients.ravel(),
            common_ids=common_ids.astype(np.int32),
            columns=columns,
            weight=weight,
            bias=bias,
            reserved_ids=np.array(reserved_ids, np.int32),
            offered_ids=np.array(offered_ids, np.int32),
        )

    def _get_weight(self, name: str) -> np.ndarray:
        return np.ascontiguousarray(self._weights[name], np.float32)

    def _bind_stage(self, stage: Stage, buffers: Mapping[str, np.ndarray]) -> layout.BoundStage:
        instructions = []
        operands: list[tuple[int, ...]] = []
        for instruction in stage.instructions:
            key = tuple(instruction.parameter_names)
            session = 0
            if instruction.opcode in MATRIX_OPCODES:
                if key not in self._matrices:
                    self._matrices[key] = Int8Matrix(*map(self._get_weight, key))
                session = self._matrices[key].session
                parameters = self._matrices[key].coefficients
            else:
                if key not in self._parameters:
                    self._parameters[key] = self._build_parameters(instruction, buffers)
                parameters = self._parameters[key]
            instructions.append(
                (
                    instruction.opcode,
                    len(operands),
                    parameters.ctypes.data,
                    parameters.size,
                    session,
                    instruction.head_count,
                    instruction.scalar,
                )
            )
            operands += map(tuple, instruction.operands)
        return layout.BoundStage(
            instructions=np.array(instructions, layout.INSTRUCTION),
            operands=np.array(operands, layout.OPERAND),
            outputs=np.array(list(map(tuple, stage.outputs)), layout.OPERAND),
        )

    def _build_parameters(self, instruction: Instruction, buffers: Mapping[str, np.ndarray]) -> np.ndarray:
        arrays = [buffers[name] if name in buffers else self._get_weight(name) for name in instruction.parameter_names]
        match instruction.opcode, arrays:
            case Opcode.LAYER_NORM, _:
                return np.concatenate(arrays)
            case Opcode.RMS_NORM, [gain]:
                return np.concatenate([gain, np.zeros_like(gain)])
            case Opcode.ATTEND_TO_SOURCE | Opcode.ATTEND_TO_PREFIX, [biases_by_bucket, buckets]:
                return np.ascontiguousarray(biases_by_bucket[buckets].T)
            case _, [table]:
                return table
        return np.zeros(0, np.float32)


def make_empty_output_layer() -> layout.OutputLayer:
    """For a program that has only an encoder."""
    no_ids = np.zeros(0, np.int32)
    no_floats = np.zeros(0, np.float32)
    return layout.OutputLayer(0, no_floats, no_ids, no_ids, np.zeros((0, 0), np.float32), no_floats, no_ids, no_ids)


def allocate_workspace(program: Program, network: layout.Network, target_node_count: int) -> layout.Workspace:
    """The arrays are sized for the worst case, and the operating system backs only the pages that are used."""
    instructions = program.encoder.instructions + program.decoder.instructions
    operands = [operand for instruction in instructions for operand in instruction.operands]
    register_count = 1 + max(operand.register for operand in operands)
    max_width = max(operand.stride for operand in operands if operand.register != CACHE)
    max_head_count = max(instruction.head_count for instruction in instructions)
    logit_count = len(network.output_layer.columns) + layout.LANE_COUNT
    product_count = max(MAX_ROWS * max_width, layout.OUTPUT_TILE_ROWS * len(network.output_layer.common_ids))
    return layout.Workspace(
        status=np.zeros(1, layout.STATUS),
        waiting=np.zeros(MAX_SENTENCES, layout.SENTENCE),
        slot_order=np.arange(MAX_SENTENCES),
        beams=np.empty((MAX_SENTENCES, MAX_BEAM_SIZE), np.int64),
        # One step fills at most half of each.
        results=np.empty(2 * (MAX_ROWS + MAX_SENTENCES), layout.RESULT),
        result_tokens=np.empty(2 * MAX_ROWS * MAX_POSITIONS, np.int32),
        batch=layout.Batch(
            sentences=np.zeros(MAX_SENTENCES, layout.SENTENCE),
            slots=np.empty(MAX_ROWS, np.int64),
            nodes=np.empty(MAX_ROWS, np.int64),
            prefix_nodes=np.empty((MAX_ROWS, MAX_POSITIONS), np.int32),
            source_nodes=np.empty((MAX_SENTENCES, MAX_ROWS), np.int32),
            source_cache=_allocate_cache(SOURCE_NODE_COUNT, program.encoder.node_width),
            target_cache=_allocate_cache(target_node_count, program.decoder.node_width),
        ),
        scratch=layout.Scratch(
            registers=np.zeros((register_count, MAX_ROWS * max_width), np.float32),
            quantized_inputs=np.empty(MAX_ROWS * max_width, np.uint8),
            input_ranges=np.empty((MAX_ROWS, 2), np.float32),
            products=np.empty(product_count, np.int32),
            row_buffer=np.empty(max(max_head_count * MAX_POSITIONS, max_width, logit_count), np.float32),
            tensor_handles=np.empty(6, np.int64),
        ),
        search_scratch=layout.SearchScratch(
            prefix_ids=np.empty(MAX_POSITIONS, np.int32),
            logit_biases=np.zeros(logit_count, np.float32),
            lane_maxima=np.empty(layout.LANE_COUNT, np.float32),
            candidates=np.empty(2 * MAX_BEAM_SIZE, layout.CANDIDATE),
        ),
    )


def _allocate_cache(node_count: int, node_width: int) -> layout.NodeCache:
    counters = np.array([(layout.NO_NODE, 0, 0)], layout.CACHE_COUNTERS)
    return layout.NodeCache(np.empty((node_count, node_width), np.float32), np.empty(node_count, layout.NODE), counters)
