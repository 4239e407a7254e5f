"""SGD, Adam and Muon on float32 master weights."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from taiyaku.config.schema import OptimizerConfig
from taiyaku.kernels.optimizer import (
    AdamState,
    GradientClipping,
    apply_adam_,
    apply_sgd_,
    compute_clipping,
    init_adam_state,
    orthogonalize,
)
from taiyaku.kernels.torch_private import foreach_copy_, foreach_mul_, foreach_sub_

MUON_MOMENTUM = 0.9
MUON_UPDATE_RMS = 0.2  # matches an Adam update (Liu et al. 2025), so one learning rate serves both


class MixedPrecisionOptimizer:
    """Construct it while `parameters` are float32. They can then be cast to the compute dtype.

    Muon updates `hidden_matrix_names`, and leaves embeddings and vectors to Adam. `lr_multipliers` apply only if
    `config.name` is "adam".
    """

    def __init__(
        self,
        parameters: Mapping[str, nn.Parameter],
        config: OptimizerConfig,
        lr_multipliers: Mapping[str, float],
        hidden_matrix_names: Collection[str],
    ) -> None:
        self.config = config
        self.parameters: list[Tensor] = list(parameters.values())
        self.master_weights = {name: parameter.data for name, parameter in parameters.items()}
        self.learning_rate = torch.zeros((), device=self.parameters[0].device)

        # Matrices of one shape are stacked, so that one batched Newton-Schulz iteration serves them all.
        self._muon_names_by_shape: dict[torch.Size, list[str]] = defaultdict(list)
        self._names_by_lr_multiplier: dict[float, list[str]] = defaultdict(list)
        self._adam_states: dict[str, AdamState] = {}
        for name, weight in self.master_weights.items():
            if config.name == "muon" and name in hidden_matrix_names:
                self._muon_names_by_shape[weight.shape].append(name)
                continue
            lr_multiplier = lr_multipliers.get(name, 1) if config.name == "adam" else 1
            self._names_by_lr_multiplier[lr_multiplier].append(name)
            if config.name != "sgd":
                self._adam_states[name] = init_adam_state(weight)
        self._momentum_by_shape = {
            shape: self.learning_rate.new_zeros(len(names), *shape)
            for shape, names in self._muon_names_by_shape.items()
        }

    def state_dict(self) -> dict[str, Tensor]:
        """Return the master weights and the moments by their checkpoint keys. The tensors are not copies."""
        tensors = dict(self.master_weights)
        for name, state in self._adam_states.items():
            tensors[f"exp_avg.{name}"] = state.exp_avg
            tensors[f"exp_avg_sq.{name}"] = state.exp_avg_sq
            tensors[f"step.{name}"] = state.step
        for shape, names in self._muon_names_by_shape.items():
            for name, momentum in zip(names, self._momentum_by_shape[shape], strict=True):
                tensors[f"momentum.{name}"] = momentum
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(tensors[name])
        self.sync_model_weights()

    @torch.no_grad()
    def step(self, gradients: list[Tensor]) -> Tensor:
        """Clip and apply float32 `gradients`. If any is not finite, change nothing and return 1."""
        clipping = compute_clipping(gradients, self.config.clip)
        gradients_by_name = dict(zip(self.master_weights, gradients, strict=True))
        for lr_multiplier, names in self._names_by_lr_multiplier.items():
            self._step_adam_or_sgd(names, [gradients_by_name[name] for name in names], lr_multiplier, clipping)
        for names in self._muon_names_by_shape.values():
            self._step_muon(names, torch.stack([gradients_by_name[name] for name in names]), clipping)
        self.sync_model_weights()
        return clipping.found_inf

    @torch.no_grad()
    def sync_model_weights(self) -> None:
        """Copy the master weights to lower-precision parameters. Float32 parameters share their memory."""
        if self.parameters[0].dtype != torch.float32:
            foreach_copy_(self.parameters, list(self.master_weights.values()))

    def _step_adam_or_sgd(
        self, names: list[str], gradients: list[Tensor], lr_multiplier: float, clipping: GradientClipping
    ) -> None:
        weights = [self.master_weights[name] for name in names]
        learning_rate = self.learning_rate * lr_multiplier
        if self.config.name == "sgd":
            apply_sgd_(weights, gradients, learning_rate, self.config.weight_decay, clipping)
        else:
            states = [self._adam_states[name] for name in names]
            apply_adam_(weights, gradients, states, learning_rate, self.config.weight_decay, clipping)

    def _step_muon(self, names: list[str], gradients: Tensor, clipping: GradientClipping) -> None:
        shape = gradients.shape[1:]
        is_finite = 1 - clipping.found_inf
        gradients.nan_to_num_(0, 0, 0).div_(clipping.divisor)
        momentum = self._momentum_by_shape[shape].lerp_(gradients, is_finite * (1 - MUON_MOMENTUM))
        nesterov_momentum = gradients.lerp_(momentum, MUON_MOMENTUM)
        directions = orthogonalize(nesterov_momentum.to(self.parameters[0].dtype))

        learning_rate = self.learning_rate * is_finite
        weights = [self.master_weights[name] for name in names]
        foreach_mul_(weights, 1 - learning_rate * self.config.weight_decay)
        step_size = learning_rate * MUON_UPDATE_RMS * max(shape) ** 0.5
        foreach_sub_(weights, (directions.float() * step_size).unbind())
