"""Runs the layers of a Transformer encoder in int8, on vectors that the caller has embedded."""

from collections.abc import Mapping, Sequence

import numpy as np

from taiyaku.config.schema import ModelConfig
from taiyaku.inference.compiled.job import Job
from taiyaku.inference.compiled.layout import MAX_ROWS
from taiyaku.inference.compiled.network import WeightBinder, make_empty_output_layer
from taiyaku.inference.compiled.program import Program, load_program
from taiyaku.inference.compiled.scheduler import Scheduler


class CompiledEncoder:
    """`weights` has the names of `TransformerEncoder`. Position encodings and the final norm are not applied."""

    def __init__(self, config: ModelConfig, weights: Mapping[str, np.ndarray]) -> None:
        def trace_program() -> Program:
            from taiyaku.inference.compiled.tracer import trace_encoder_layers

            return trace_encoder_layers(config)

        self.config = config
        program = load_program(repr(config), trace_program)
        self._scheduler = Scheduler(program, WeightBinder(weights), make_empty_output_layer(), target_node_count=0)

    def encode(self, inputs_TD: np.ndarray, lengths: Sequence[int]) -> list[np.ndarray]:
        """Return each layer's outputs. T counts the tokens of all sentences, which follow each other."""
        inputs_TD = np.ascontiguousarray(inputs_TD, np.float32).reshape(sum(lengths), self.config.width)
        lengths = [length for length in lengths if length]
        job = Job(len(lengths))
        job.set_sequences("source_ids", [[0] * length for length in lengths], 1, MAX_ROWS)
        job.set_buffers("input_vectors", np.split(inputs_TD, np.cumsum(lengths, dtype=int))[:-1])
        outputs = [np.empty((self.config.layers, length, self.config.width), np.float32) for length in lengths]
        job.set_buffers("layer_outputs", outputs)
        self._scheduler.run_job(job)
        return list(np.concatenate(outputs, axis=1)) if outputs else [inputs_TD] * self.config.layers
