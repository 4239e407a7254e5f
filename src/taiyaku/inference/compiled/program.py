"""A network as a list of instructions. A value holds one vector for each token of a batch."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from taiyaku.utils.cache import load_or_build

PROGRAM_SOURCES = ("models/*.py", "kernels/*.py", "inference/compiled/tracer.py", "inference/compiled/program.py")


class Opcode(IntEnum):
    """The comments name the operands, outputs first. A node is a token's row in the source or target cache."""

    ZERO = 0  # output
    COPY = 1  # output, input
    ADD = 2  # output, left, right
    MULTIPLY = 3  # output, left, right
    RELU = 4  # output, input, as for all up to TANH
    GELU = 5
    GELU_TANH = 6
    SWISH = 7
    SIGMOID = 8
    TANH = 9
    LAYER_NORM = 10  # output, input; `scalar` is epsilon
    RMS_NORM = 11
    ADD_POSITION = 12  # output, input
    LINEAR = 13  # output, input
    LSTM_FORWARD = 14  # output, final h, final c, input gates; the final state is in each sentence's first row
    LSTM_BACKWARD = 15
    STORE = 16  # columns of the token's own node, input
    LOAD_STATE = 17  # output, columns of the previous node, columns of the first source node for position 0
    ATTEND_TO_SOURCE = 18  # output, query, key columns, value columns; `scalar` scales the scores
    ATTEND_TO_PREFIX = 19
    EMBED = 20  # output; `scalar` scales the embedding
    READ_INPUT = 21  # output; the request holds the vectors


CACHE = -1  # the register of an operand that names columns of a node


class Operand(NamedTuple):
    register: int
    column: int
    width: int
    stride: int  # the width of the whole value that this is a part of


class Instruction(NamedTuple):
    opcode: int
    operands: list[Operand]
    parameter_names: list[str]  # keys of the weights or of `Program.buffers`
    scalar: float = 0.0
    head_count: int = 0


@dataclass
class Stage:
    """The encoder or the decoder."""

    instructions: list[Instruction] = field(default_factory=list)
    node_width: int = 0
    outputs: list[Operand] = field(default_factory=list)


@dataclass
class Program:
    """It names weights and holds none. `buffers` are the tables that the modules compute from their config."""

    encoder: Stage
    decoder: Stage
    output_names: list[str]  # the output layer's weight and bias
    weight_shapes: dict[str, tuple[int, ...]]
    buffers: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        description = json.dumps([asdict(self.encoder), asdict(self.decoder), self.output_names, self.weight_shapes])
        return safetensors.numpy.save({"description": np.frombuffer(description.encode(), np.uint8), **self.buffers})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Program":
        buffers = safetensors.numpy.load(content)
        encoder, decoder, output_names, shapes = json.loads(buffers.pop("description").tobytes())
        weight_shapes = {name: tuple(shape) for name, shape in shapes.items()}
        return cls(_parse_stage(encoder), _parse_stage(decoder), output_names, weight_shapes, buffers)


def load_program(key: str, trace_program: Callable[[], Program]) -> Program:
    """`key` describes the network's structure. `trace_program` runs only if the program is not cached."""
    return Program.from_bytes(load_or_build("programs", key, PROGRAM_SOURCES, lambda: trace_program().to_bytes()))


def _parse_stage(fields: dict) -> Stage:
    stage = Stage(**fields)
    stage.instructions = [
        Instruction(opcode, [Operand(*operand) for operand in operands], *rest)
        for opcode, operands, *rest in fields["instructions"]
    ]
    stage.outputs = [Operand(*operand) for operand in fields["outputs"]]
    return stage
