"""The sum of all language pairs' cross-entropies, plus the autoencoders' stepwise loss."""

from collections.abc import Iterator, Mapping

from torch import Tensor

from taiyaku.config.schema import Config
from taiyaku.data.batching import Batch
from taiyaku.kernels.output_layer import linear_cross_entropy
from taiyaku.models.interfaces import EncoderOutput
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair
from taiyaku.training.objectives.base import LossOutput, ParameterGroup
from taiyaku.training.objectives.monolingual import back_translate, get_mono_language_pair, mask_tokens
from taiyaku.training.objectives.stepwise import compute_stepwise_loss

MASKING_NOISE_STREAM = 0


class CrossEntropyObjective:
    def __init__(self, model: Seq2SeqModel, config: Config) -> None:
        self.model = model
        self.config = config

    def get_parameter_groups(self) -> dict[str, ParameterGroup]:
        all_parameters = self.model.get_generator_parameters()
        parameters = {name: parameter for name, parameter in all_parameters.items() if parameter.requires_grad}
        return {"generator": ParameterGroup(parameters, lambda scheduled_lr, epoch: scheduled_lr)}

    def compute_losses(self, batch: Batch) -> Iterator[LossOutput]:
        yield self.compute_loss(batch, {})

    def compute_loss(self, batch: Batch, precomputed_outputs: Mapping[str, EncoderOutput]) -> LossOutput:
        """Each language is encoded once. `precomputed_outputs` holds those that the caller has already encoded."""
        encoder_outputs = dict(precomputed_outputs)
        cross_entropy = batch.sentence_normalizer * 0
        stepwise_losses = []
        # Autoencoders use every row, so they run first and the translation pairs reuse their encoder outputs.
        for language_pair in sorted(self.model.language_pairs, key=lambda pair: pair.is_translation):
            source, target = language_pair
            row_count = self._count_rows(batch, language_pair)
            if not row_count:
                continue
            target_ids_BT = batch.ids[target][:row_count]
            mask_BT = target_ids_BT != self.model.special_tokens.pad_id
            if len(batch.ids) == 1:
                source_ids_BS, mask_BT = self._make_mono_sources(batch, language_pair, mask_BT)
                encoder_outputs[source] = self.model.encode(language_pair, source_ids_BS)
            elif source not in encoder_outputs:
                encoder_outputs[source] = self.model.encode(language_pair, batch.ids[source][:row_count])
            encoder_output = encoder_outputs[source]
            if row_count < len(encoder_output.mask_BS):
                encoder_output = encoder_output.slice_batch(row_count)
            decoder_output = self.model.decode_teacher_forced(language_pair, encoder_output, target_ids_BT)

            normalizer = batch.sentence_normalizer
            if self.config.loss.per == "token":
                normalizer = batch.get_token_normalizer(target)
            loss_sum = self._sum_cross_entropy(target, decoder_output.hidden_states_NTD, target_ids_BT, mask_BT)
            cross_entropy = cross_entropy + normalizer * loss_sum
            if self.config.tasks.stepwise and not language_pair.is_translation:
                assert decoder_output.recurrent_states_NTD is not None
                sentence_losses = compute_stepwise_loss(encoder_output, decoder_output.recurrent_states_NTD)
                stepwise_losses.append(batch.sentence_normalizer * sentence_losses.sum())

        if not stepwise_losses:
            return LossOutput("generator", cross_entropy, {"loss": cross_entropy})
        stepwise_loss = sum(stepwise_losses[1:], stepwise_losses[0])
        loss = cross_entropy + self.config.tasks.stepwise * stepwise_loss
        return LossOutput("generator", loss, {"loss": loss, "stepwise_loss": stepwise_loss})

    def _make_mono_sources(self, batch: Batch, language_pair: LanguagePair, mask_BT: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sources, and the part of `mask_BT` that trains on them."""
        ids_BT = batch.ids[language_pair.target]
        if language_pair.is_translation:
            source_ids_BS, is_usable_B1 = back_translate(self.model, language_pair, ids_BT)
            return source_ids_BS, mask_BT & is_usable_B1
        if self.config.tasks.mono_epochs:  # the poster's pre-training has no noise
            return ids_BT, mask_BT
        uniform_BT = batch.sample_uniform(MASKING_NOISE_STREAM, ids_BT.size(1))
        return mask_tokens(ids_BT, uniform_BT, self.config.tasks.mono_noise, self.model.special_tokens), mask_BT

    def _count_rows(self, batch: Batch, language_pair: LanguagePair) -> int:
        """Return how many leading rows of `batch` train `language_pair`."""
        if len(batch.ids) == 1:
            is_trained = language_pair == get_mono_language_pair(self.model.language_pairs, *batch.ids)
            return len(batch.row_seeds) if is_trained else 0
        if language_pair.is_translation and language_pair != self.model.language_pairs[0]:
            return batch.count_rows_in_fraction(self.config.tasks.reverse)
        return len(batch.row_seeds)

    def _sum_cross_entropy(self, language: str, states_BTD: Tensor, target_ids_BT: Tensor, mask_BT: Tensor) -> Tensor:
        weight, bias = self.model.get_output_projection(language)
        config = self.config.loss
        return linear_cross_entropy(
            states_BTD, weight, bias, target_ids_BT, mask_BT, config.label_smoothing, config.sampled_softmax
        )
