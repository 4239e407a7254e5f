"""Records a `Program` by running the torch modules on one token, so that each network is defined only there.

With one token, every activation is a single vector, and any view of it is a range of columns in the same storage.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from taiyaku.config.schema import ModelConfig
from taiyaku.inference.compiled.program import CACHE, Instruction, Opcode, Operand, Program, Stage
from taiyaku.kernels.attention import attention
from taiyaku.models.interfaces import DecoderState
from taiyaku.models.layers import Embedding
from taiyaku.models.lstm import AttentionMemory, LstmDecoderState, LstmLayer, attend_to_memory, run_lstm_layer
from taiyaku.models.positions import RelativePositionBias, SinusoidalPositionalEncoding
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.models.transformer import TransformerEncoder
from taiyaku.text.languages import LanguagePair

# Functions by name, so that a method and the function of the same name share an entry.
ELEMENTWISE_OPCODES = {
    "add": Opcode.ADD,
    "mul": Opcode.MULTIPLY,
    "relu": Opcode.RELU,
    "gelu": Opcode.GELU,
    "silu": Opcode.SWISH,
    "sigmoid": Opcode.SIGMOID,
    "tanh": Opcode.TANH,
}


@torch.no_grad()
def trace_model(model: Seq2SeqModel, language_pair: LanguagePair) -> Program:
    tensors = [*model.parameters(), *model.buffers()]
    model = copy.deepcopy(model, {id(tensor): tensor for tensor in tensors}).eval()  # hooks go on a copy
    source_embedding, target_embedding = map(model.get_embedding, language_pair)
    decoder = model.get_decoder(language_pair.target)
    with Tracer(model) as tracer:
        inputs = tracer.begin_stage(tracer.program.encoder, source_embedding)
        encoder_output = model.get_encoder(language_pair.source)(inputs, torch.ones(1, 1, dtype=torch.bool))
        encoder_cache, state = decoder.init_state(encoder_output, use_attention=language_pair.is_translation)
        inputs = tracer.begin_stage(tracer.program.decoder, target_embedding)
        state_columns = [tracer.load_state(tensor) for tensor in _list_recurrent_state(state)]
        output = decoder(inputs, encoder_cache, state)
        for columns, tensor in zip(state_columns, _list_recurrent_state(output.state), strict=True):
            tracer.emit_instruction(Opcode.STORE, [columns, tracer.get_operand(tensor)])
        tracer.program.decoder.outputs = [tracer.get_operand(output.hidden_states_NTD)]

    program = tracer.program
    _allocate_registers(program.encoder)
    _allocate_registers(program.decoder)
    program.output_names = list(map(tracer.get_parameter_name, model.get_output_projection(language_pair.target)))
    return program


@torch.no_grad()
def trace_encoder_layers(config: ModelConfig) -> Program:
    """Trace a Transformer encoder's layers alone. The program keeps each one's output in the source cache."""
    with torch.random.fork_rng(devices=[]):
        encoder = TransformerEncoder(config).eval()
    with Tracer(encoder) as tracer:
        stage = tracer.program.encoder
        hidden_states = torch.ones(1, 1, config.width)
        tracer.emit_instruction(Opcode.READ_INPUT, [tracer.define_value(hidden_states)])
        for layer in encoder.layers:
            hidden_states = layer(hidden_states, torch.zeros(1, 1, 1, 1))
            stage.outputs.append(tracer.store_in_source_cache(hidden_states))
    _allocate_registers(stage)
    return tracer.program


class Tracer(TorchFunctionMode):
    """An operation without a kernel is not recorded, and the first use of its result raises NotImplementedError."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        weight_shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
        self.program = Program(Stage(), Stage(), [], weight_shapes, {})
        self.parameter_names = {tensor.data_ptr(): name for name, tensor in model.named_parameters()}
        self.stage = self.program.encoder
        self.values: dict[int, tuple[Stage, Operand, Tensor]] = {}  # by storage, which the tensor keeps allocated
        self.value_count = 0
        self.position_bias_names: list[str] = []
        self.encoder_key_value_columns: list[Operand] = []
        self.handlers: dict[Callable, Callable] = {
            torch.mm: self._record_mm,
            torch.addmm: self._record_addmm,
            torch.addcmul: self._record_addcmul,
            torch.cat: self._record_concatenation,
            torch.stack: self._record_concatenation,
            torch.zeros_like: self._record_zeros,
            functional.layer_norm: self._record_layer_norm,
            functional.rms_norm: self._record_rms_norm,
            attention: self._record_attention,
            attend_to_memory: self._record_memory_attention,
            run_lstm_layer: self._record_lstm_layer,
        }
        for module in model.modules():
            if isinstance(module, SinusoidalPositionalEncoding):
                module.register_forward_hook(self._record_positional_encoding)
            elif isinstance(module, RelativePositionBias):
                module.register_forward_hook(self._record_position_bias)

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if not any(map(self._is_traced, _list_tensors(args))):
            return result
        name = func.__name__
        if func in self.handlers:
            self.handlers[func](result, *args, **kwargs)
        elif name in ELEMENTWISE_OPCODES and all(map(self._is_traced, args)):
            opcode = Opcode.GELU_TANH if kwargs.get("approximate") == "tanh" else ELEMENTWISE_OPCODES[name]
            self.emit_instruction(opcode, [self.define_value(result), *map(self.get_operand, args)])
        elif name.endswith("_") and not name.endswith("__"):
            raise NotImplementedError(f"The in-place operation {name} has no compiled kernel.")
        return result

    def begin_stage(self, stage: Stage, embedding: Embedding) -> Tensor:
        """Return the stage's embedded token."""
        self.stage = stage
        self.position_bias_names = []
        inputs = torch.ones(1, 1, embedding.weight.size(1))
        names = [self.get_parameter_name(embedding.weight)]
        self.emit_instruction(Opcode.EMBED, [self.define_value(inputs)], names, scalar=embedding.scale)
        return inputs

    def emit_instruction(
        self, opcode: Opcode, operands: list[Operand], parameter_names: Sequence[str] = (), **fields: Any
    ) -> None:
        self.stage.instructions.append(Instruction(opcode, operands, list(parameter_names), **fields))

    def get_operand(self, tensor: Tensor, stage: Stage | None = None) -> Operand:
        value_stage, value, _ = self.values.get(tensor.untyped_storage().data_ptr(), (None, None, None))
        if value is None or value_stage is not (stage or self.stage):
            raise NotImplementedError(f"A tensor of shape {tuple(tensor.shape)} has no compiled kernel.")
        return value._replace(column=int(tensor.storage_offset()), width=tensor.numel())

    def get_parameter_name(self, tensor: Tensor) -> str:
        return self.parameter_names[tensor.data_ptr()]

    def store_in_source_cache(self, tensor: Tensor) -> Operand:
        """Keep a value of the encoder for the decoder."""
        encoder = self.program.encoder
        columns = _allocate_columns(encoder, tensor.numel())
        encoder.instructions.append(Instruction(Opcode.STORE, [columns, self.get_operand(tensor, encoder)], []))
        return columns

    def load_state(self, tensor: Tensor) -> Operand:
        """Make the encoder's `tensor` the initial value of a recurrent state, and return that state's columns."""
        initial_columns = self.store_in_source_cache(tensor)
        columns = _allocate_columns(self.stage, tensor.numel())
        tensor.data = tensor.clone()
        self.emit_instruction(Opcode.LOAD_STATE, [self.define_value(tensor), columns, initial_columns])
        return columns

    def _is_traced(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.untyped_storage().data_ptr() in self.values

    def _create_value(self, width: int) -> Operand:
        self.value_count += 1
        return Operand(self.value_count - 1, 0, width, width)

    def define_value(self, tensor: Tensor) -> Operand:
        value = self._create_value(tensor.numel())
        self.values[tensor.untyped_storage().data_ptr()] = (self.stage, value, tensor)
        return value

    def _emit_linear(self, output: Operand, inputs: Tensor, *parameters: Tensor) -> None:
        self.emit_instruction(
            Opcode.LINEAR, [output, self.get_operand(inputs)], list(map(self.get_parameter_name, parameters))
        )

    def _record_mm(self, result: Tensor, inputs: Tensor, weight: Tensor) -> None:
        self._emit_linear(self.define_value(result), inputs, weight)

    def _record_addmm(self, result: Tensor, addend: Tensor, inputs: Tensor, weight: Tensor) -> None:
        if not self._is_traced(addend):
            self._emit_linear(self.define_value(result), inputs, weight, addend)
            return
        product = self._create_value(result.numel())
        self._emit_linear(product, inputs, weight)
        self.emit_instruction(Opcode.ADD, [self.define_value(result), product, self.get_operand(addend)])

    def _record_addcmul(self, result: Tensor, addend: Tensor, left: Tensor, right: Tensor) -> None:
        product = self._create_value(result.numel())
        self.emit_instruction(Opcode.MULTIPLY, [product, self.get_operand(left), self.get_operand(right)])
        self.emit_instruction(Opcode.ADD, [self.define_value(result), product, self.get_operand(addend)])

    def _record_concatenation(self, result: Tensor, parts: Sequence[Tensor], dim: int = 0) -> None:
        output = self.define_value(result)
        column = 0
        for part in parts:
            self.emit_instruction(
                Opcode.COPY, [output._replace(column=column, width=part.numel()), self.get_operand(part)]
            )
            column += part.numel()

    def _record_zeros(self, result: Tensor, _: Tensor) -> None:
        self.emit_instruction(Opcode.ZERO, [self.define_value(result)])

    def _record_layer_norm(
        self, result: Tensor, inputs: Tensor, _: Any, weight: Tensor, bias: Tensor, eps: float
    ) -> None:
        names = [self.get_parameter_name(weight), self.get_parameter_name(bias)]
        self.emit_instruction(
            Opcode.LAYER_NORM, [self.define_value(result), self.get_operand(inputs)], names, scalar=eps
        )

    def _record_rms_norm(self, result: Tensor, inputs: Tensor, _: Any, weight: Tensor, eps: float) -> None:
        names = [self.get_parameter_name(weight)]
        self.emit_instruction(Opcode.RMS_NORM, [self.define_value(result), self.get_operand(inputs)], names, scalar=eps)

    def _record_positional_encoding(self, module: Any, arguments: tuple, result: Tensor) -> None:
        self.program.buffers["positions"] = module.table.numpy()
        self.emit_instruction(
            Opcode.ADD_POSITION, [self.define_value(result), self.get_operand(arguments[0])], ["positions"]
        )

    def _record_position_bias(self, module: Any, arguments: tuple, result: Tensor) -> None:
        weight_name = self.get_parameter_name(module.weight)
        self.position_bias_names = [weight_name, f"{weight_name}.buckets"]
        self.program.buffers[f"{weight_name}.buckets"] = module.buckets.numpy()

    def _record_attention(self, result: Tensor, query: Tensor, key: Tensor, value: Tensor, _: Any) -> None:
        key_stage = self.values[key.untyped_storage().data_ptr()][0]
        opcode = Opcode.ATTEND_TO_SOURCE if key_stage is self.program.encoder else Opcode.ATTEND_TO_PREFIX
        if key_stage is not self.stage:
            columns = [self.store_in_source_cache(key), self.store_in_source_cache(value)]
            bias_names = []
        else:
            columns = self._store_keys_and_values(key, value)
            bias_names = self.position_bias_names
        operands = [self.define_value(result), self.get_operand(query), *columns]
        self.emit_instruction(opcode, operands, bias_names, scalar=query.size(3) ** -0.5, head_count=query.size(1))

    def _store_keys_and_values(self, key: Tensor, value: Tensor) -> list[Operand]:
        """An encoder layer needs them only for its own attention, so all layers share the same columns."""
        columns = self.encoder_key_value_columns
        if self.stage is self.program.decoder or not columns:
            columns = [_allocate_columns(self.stage, key.numel()), _allocate_columns(self.stage, value.numel())]
            self.encoder_key_value_columns = columns
        for operand, tensor in zip(columns, (key, value), strict=True):
            self.emit_instruction(Opcode.STORE, [operand, self.get_operand(tensor)])
        return columns

    def _record_memory_attention(self, result: tuple[Tensor, Tensor], query: Tensor, memory: AttentionMemory) -> None:
        columns = [self.store_in_source_cache(memory.keys_BSD), self.store_in_source_cache(memory.values_BDS)]
        operands = [self.define_value(result[0]), self.get_operand(query), *columns]
        self.emit_instruction(Opcode.ATTEND_TO_SOURCE, operands, scalar=1.0, head_count=1)

    def _record_lstm_layer(self, result: Any, layer: LstmLayer, inputs: Tensor, _: Any, order: Tensor | None) -> None:
        gates = self._create_value(4 * layer.width)
        self._emit_linear(gates, inputs, layer.input_proj.weight, layer.input_proj.bias)
        outputs, state = result
        opcode = Opcode.LSTM_FORWARD if order is None else Opcode.LSTM_BACKWARD
        operands = [*map(self.define_value, (outputs, *state)), gates]
        self.emit_instruction(opcode, operands, [self.get_parameter_name(layer.weight_hh)])


def _list_tensors(arguments: Sequence) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _list_tensors(argument)


def _list_recurrent_state(state: DecoderState) -> list[Tensor]:
    return list(_list_tensors([state.layers, state.input_feed])) if isinstance(state, LstmDecoderState) else []


def _allocate_columns(stage: Stage, width: int) -> Operand:
    stage.node_width += width
    return Operand(CACHE, stage.node_width - width, width, 0)


def _allocate_registers(stage: Stage) -> None:
    """Renumber the values so that each reuses the register of one that is no longer needed."""
    operand_lists = [instruction.operands for instruction in stage.instructions] + [stage.outputs]
    last_uses = {operand.register: index for index, operands in enumerate(operand_lists) for operand in operands}
    registers = {CACHE: CACHE}
    free_registers: list[int] = []
    for index, operands in enumerate(operand_lists):
        values = dict.fromkeys(operand.register for operand in operands if operand.register != CACHE)
        for value in values:
            if value not in registers:
                registers[value] = free_registers.pop() if free_registers else max(registers.values()) + 1
        free_registers += [registers[value] for value in values if last_uses[value] == index]
        operands[:] = [operand._replace(register=registers[operand.register]) for operand in operands]
