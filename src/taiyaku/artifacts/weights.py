"""A model's weights as NumPy arrays, from which the torch module is built only when it is needed."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import WEIGHTS_FILENAME, convert_to_arrays, load_weights

if TYPE_CHECKING:
    from taiyaku.models.seq2seq import Seq2SeqModel


class ModelWeights:
    """`path` is the file that errors name. `arrays` is empty once the weights are on a GPU."""

    def __init__(self, artifacts: ModelArtifacts, arrays: Mapping[str, np.ndarray], path: Path, device: str) -> None:
        self.artifacts = artifacts
        self.arrays = arrays
        self.path = path
        self.device = device
        self._network: Seq2SeqModel | None = None
        self._lock = threading.Lock()

    @classmethod
    def from_directory(cls, artifacts: ModelArtifacts, directory: Path, device: str) -> Self:
        return cls(artifacts, load_weights(directory, artifacts), directory / WEIGHTS_FILENAME, device)

    @classmethod
    def from_network(cls, artifacts: ModelArtifacts, network: "Seq2SeqModel") -> Self:
        weights = cls(artifacts, {}, Path(WEIGHTS_FILENAME), network.device.type)
        weights._set_network(network)
        return weights

    def get_network(self) -> "Seq2SeqModel":
        from taiyaku.artifacts.loading import build_model_with_weights

        with self._lock:
            if self._network is None:
                network = build_model_with_weights(self.artifacts, self.arrays, self.path)
                self._set_network(network.to(self.device).eval())
        assert self._network is not None
        return self._network

    def _set_network(self, network: "Seq2SeqModel") -> None:
        """Replace `arrays` by views of the module's parameters, so that the weights are not held twice."""
        self._network = network
        self.arrays = convert_to_arrays(network.state_dict()) if self.device == "cpu" else {}
