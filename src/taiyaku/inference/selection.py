"""Selects the backend for a device and a precision."""

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import check_tensor_shapes
from taiyaku.artifacts.weights import ModelWeights
from taiyaku.inference.backend import InferenceBackend
from taiyaku.inference.precision import resolve_precision


def select_backend(artifacts: ModelArtifacts, weights: ModelWeights, precision: str | None = None) -> InferenceBackend:
    """`precision` defaults to the fastest on the device of `weights`."""
    precision = resolve_precision(precision, weights.device)
    if precision == "int8":
        from taiyaku.inference.compiled.backend import CompiledBackend

        backend = CompiledBackend(artifacts, weights.arrays, weights.get_network)
        expected_shapes = backend.get_program(artifacts.language_pairs[0]).weight_shapes
        check_tensor_shapes(weights.path, weights.arrays, expected_shapes)
        return backend

    import torch

    from taiyaku.inference.torch_backend import TorchBackend

    return TorchBackend(weights.get_network(), artifacts, getattr(torch, precision) if precision else None)
