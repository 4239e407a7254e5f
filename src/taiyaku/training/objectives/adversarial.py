"""What the adversarial methods share: the discriminator's training, and the generator's loss (Shirai et al. 2018).

G is the generator and D the discriminator; s is a source, t its reference and t' the generator's translation.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from taiyaku.config.schema import Config
from taiyaku.data.batching import Batch
from taiyaku.data.corruption import corrupt_spans, get_max_corrupted_length, select_phrase_span
from taiyaku.models.interfaces import EncoderOutput
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.training.objectives.base import LossOutput, ParameterGroup
from taiyaku.training.objectives.cross_entropy import CrossEntropyObjective

# Independent streams of a batch's per-row noise.
TOKEN_NOISE_STREAM = 0
ARRIVAL_NOISE_STREAM = 1
CORRUPTION_NOISE_STREAM = 2


class AdversarialObjective(ABC):
    def __init__(self, model: Seq2SeqModel, config: Config) -> None:
        assert model.discriminator is not None
        self.model = model
        self.discriminator = model.discriminator
        self.config = config.adversarial
        self.base_learning_rate = config.optimizer.lr
        self.cross_entropy = CrossEntropyObjective(model, config)
        self.pad_id = model.special_tokens.pad_id

    def get_parameter_groups(self) -> dict[str, ParameterGroup]:
        group = ParameterGroup(self.model.get_discriminator_parameters(), self._get_discriminator_lr)
        return self.cross_entropy.get_parameter_groups() | {"discriminator": group}

    def _get_discriminator_lr(self, scheduled_lr: float, epoch: int) -> float:
        decay_count = max(epoch, 0) // self.config.lr_decay_epochs
        return self.base_learning_rate * self.config.lr_scale * self.config.lr_decay**decay_count

    def compute_losses(self, batch: Batch) -> Iterator[LossOutput]:
        if len(batch.ids) == 1:  # a monolingual batch has no translations to discriminate
            yield from self.cross_entropy.compute_losses(batch)
            return
        source, target = self.model.language_pairs[0]
        yield from self.compute_adversarial_losses(batch, batch.ids[source], batch.ids[target])

    @abstractmethod
    def compute_adversarial_losses(
        self, batch: Batch, source_ids: Tensor, reference_ids: Tensor
    ) -> Iterator[LossOutput]:
        """Yield D's loss and then G's."""

    def compute_generator_loss(
        self, batch: Batch, encoder_output: EncoderOutput, adversarial_loss: Tensor
    ) -> LossOutput:
        """Eq. 5: λ1 · cross-entropy + λ2 · `adversarial_loss`."""
        cross_entropy = self.cross_entropy.compute_loss(batch, {self.model.language_pairs[0].source: encoder_output})
        loss = self.config.likelihood_weight * cross_entropy.value + self.config.weight * adversarial_loss
        return LossOutput(
            "generator", loss, cross_entropy.metrics | {"loss": loss, "adversarial_loss": adversarial_loss}
        )

    def compute_discriminator_loss(
        self, batch: Batch, source_ids: Tensor, reference_ids: Tensor, generated_BTD: Tensor, generated_mask_BT: Tensor
    ) -> LossOutput:
        """Eq. 6: maximize log D(s, t) + log(1 - D(s, t')). Corrupted references share the second term."""
        discriminator_inputs = [self._embed_targets(source_ids, reference_ids), (generated_BTD, generated_mask_BT)]
        if self.config.corrupted_negatives:
            discriminator_inputs.append(self._embed_targets(source_ids, self._corrupt_references(batch, reference_ids)))
        max_length = max(mask.size(1) for _, mask in discriminator_inputs)
        embeddings = torch.cat(
            [pad(embedded, (0, 0, 0, max_length - embedded.size(1))) for embedded, _ in discriminator_inputs]
        )
        masks = torch.cat([pad(mask, (0, max_length - mask.size(1))) for _, mask in discriminator_inputs])
        logits = self.discriminator(source_ids, embeddings, masks).view(len(discriminator_inputs), -1)

        # Row 0 holds the references, row 1 the generated and row -1 the corrupted translations, if there are any.
        negative_term = logsigmoid(-logits[1]).lerp(logsigmoid(-logits[-1]), self.config.corrupted_share)
        loss = -(logsigmoid(logits[0]) + negative_term).sum() * batch.sentence_normalizer
        correct_count = (logits[0] > 0).sum() + (logits[1] < 0).sum()
        accuracy = correct_count * batch.sentence_normalizer / 2
        return LossOutput("discriminator", loss, {"discriminator_loss": loss, "discriminator_accuracy": accuracy})

    def _embed_targets(self, source_ids: Tensor, target_ids: Tensor) -> tuple[Tensor, Tensor]:
        return self.discriminator.embed_tokens(source_ids, target_ids), target_ids != self.pad_id

    def _corrupt_references(self, batch: Batch, reference_ids: Tensor) -> Tensor:
        noise = batch.sample_uniform(CORRUPTION_NOISE_STREAM, 2 * self.config.span_draws + 1)
        candidate_noise = noise[:, :-1].unflatten(1, (-1, 2))
        span_noise = select_phrase_span(reference_ids, self.discriminator.frequency_ranks, candidate_noise, self.pad_id)
        is_repeated = noise[:, -1] < 0.5
        max_length = get_max_corrupted_length(reference_ids.size(1))
        return corrupt_spans(reference_ids, is_repeated, span_noise, max_length, self.pad_id)
