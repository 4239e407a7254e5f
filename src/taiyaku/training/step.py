"""One optimizer step: each of the objective's losses in turn, summed over micro-batches and ranks."""

from collections.abc import Iterable, Mapping
from itertools import chain

import torch
from torch import Tensor

from taiyaku.config.schema import Config
from taiyaku.data.batching import Batch
from taiyaku.kernels.device import resolve_training_dtype
from taiyaku.kernels.torch_private import foreach_add, foreach_copy_
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.training.cuda_graphs import CudaGraphRunner
from taiyaku.training.distributed import DistributedContext
from taiyaku.training.objectives import build_objective
from taiyaku.training.objectives.base import LossOutput, Metrics, ObjectiveFactory
from taiyaku.training.optimizer import MixedPrecisionOptimizer


class TrainStep:
    """Owns the optimizers, and casts `model` to the compute dtype."""

    def __init__(
        self,
        model: Seq2SeqModel,
        config: Config,
        context: DistributedContext,
        custom_objective: ObjectiveFactory | None = None,
    ) -> None:
        self.context = context
        self.device = model.device
        self.objective = build_objective(model, config, custom_objective)
        self.parameter_groups = self.objective.get_parameter_groups()
        lr_multipliers = model.get_lr_multipliers(config)
        hidden_matrix_names = model.get_hidden_matrix_names()
        self.optimizers = {
            name: MixedPrecisionOptimizer(group.parameters, config.optimizer, lr_multipliers, hidden_matrix_names)
            for name, group in self.parameter_groups.items()
        }
        dtype = resolve_training_dtype(config.training.precision, self.device)
        # Ranks that round differently diverge, so bfloat16 is used only if every rank selects it.
        model.to(dtype if context.is_true_on_all_ranks(dtype != torch.float32) else torch.float32)
        self.graph_runner = None
        # A replayed graph skips the objective's Python code, which would silently freeze a user's schedule or branch.
        supports_cuda_graphs = not custom_objective or getattr(self.objective, "supports_cuda_graphs", False)
        if self.device.type == "cuda" and context.world_size == 1 and supports_cuda_graphs:
            self.graph_runner = CudaGraphRunner(self.update_weights, self.device)

    @property
    def uses_cuda_graphs(self) -> bool:
        return self.graph_runner is not None

    def get_master_weights(self) -> dict[str, Tensor]:
        weights: dict[str, Tensor] = {}
        for optimizer in self.optimizers.values():
            weights |= optimizer.master_weights
        return weights

    def state_dict(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for optimizer in self.optimizers.values():
            tensors |= optimizer.state_dict()
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for optimizer in self.optimizers.values():
            optimizer.load_state_dict(tensors)

    def __call__(self, micro_batches: list[Batch], scheduled_lr: float, epoch: int) -> Metrics:
        for name, optimizer in self.optimizers.items():
            optimizer.learning_rate.fill_(self.parameter_groups[name].get_learning_rate(scheduled_lr, epoch))
        if self.graph_runner:
            return self.graph_runner.run(micro_batches)
        return self.update_weights([batch.to(self.device) for batch in micro_batches])

    def update_weights(self, micro_batches: list[Batch]) -> Metrics:
        """Update each parameter group once. The metric "skipped" is 1 if any of the updates was skipped."""
        metrics: Metrics = {}
        first_losses, *other_losses = [self.objective.compute_losses(batch) for batch in micro_batches]
        for first_loss in first_losses:
            optimizer = self.optimizers[first_loss.group_name]
            # `map` is lazy, so each micro-batch's backward pass runs before the next one's forward pass.
            losses = chain([first_loss], map(next, other_losses))
            gradients, loss_metrics = self._accumulate_gradients(losses, optimizer.parameters)
            metrics |= loss_metrics
            skipped = optimizer.step(gradients)
            metrics["skipped"] = torch.maximum(skipped, metrics.get("skipped", skipped))
        return metrics

    def _accumulate_gradients(
        self, losses: Iterable[LossOutput], parameters: list[Tensor]
    ) -> tuple[list[Tensor], Metrics]:
        """Return the float32 gradients and the metrics, summed over `losses` and, in one all-reduce, over ranks."""
        sums: list[Tensor] = []
        metric_names: list[str] = []
        for loss in losses:
            gradients = list(torch.autograd.grad(loss.value, parameters, materialize_grads=True))
            # 0 * NaN is NaN, so a non-finite loss skips the step as a non-finite gradient does.
            gradients[0] = gradients[0] + 0 * loss.value.detach()
            metric_names = metric_names or list(loss.metrics)
            terms = _convert_to_float32(gradients) + [loss.metrics[name].detach() for name in metric_names]
            sums = foreach_add(sums, terms) if sums else terms
        sums = self.context.all_reduce_sum(sums)
        return sums[: len(parameters)], dict(zip(metric_names, sums[len(parameters) :], strict=True))


def _convert_to_float32(tensors: list[Tensor]) -> list[Tensor]:
    if tensors[0].dtype == torch.float32:
        return [tensor.contiguous() for tensor in tensors]
    copies = [torch.empty(tensor.shape, device=tensor.device) for tensor in tensors]
    foreach_copy_(copies, tensors)
    return copies
