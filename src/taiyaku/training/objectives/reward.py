"""The discriminator as a reward for sampled translations, after Shirai et al. (2020)."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from taiyaku.data.batching import Batch
from taiyaku.data.corruption import get_max_corrupted_length
from taiyaku.kernels.output_layer import linear_cross_entropy, sample_categorical
from taiyaku.training.objectives.adversarial import TOKEN_NOISE_STREAM, AdversarialObjective
from taiyaku.training.objectives.base import LossOutput
from taiyaku.training.objectives.rollout import generate_ids

GLEU_ORDER = 4


class RewardObjective(AdversarialObjective):
    """REINFORCE with a reward that mixes D(s, t') and GLEU. The baseline is the mean over a sentence's K samples."""

    def compute_adversarial_losses(
        self, batch: Batch, source_ids: Tensor, reference_ids: Tensor
    ) -> Iterator[LossOutput]:
        config = self.config
        language_pair = self.model.language_pairs[0]
        row_count = len(source_ids)
        sampled_ids_NT, mask_NT = self._sample_translations(batch, source_ids, reference_ids.size(1))
        first_samples = self.discriminator.embed_tokens(source_ids, sampled_ids_NT[:row_count])
        yield self.compute_discriminator_loss(batch, source_ids, reference_ids, first_samples, mask_NT[:row_count])

        rewards_KB = self._compute_rewards(source_ids, reference_ids, sampled_ids_NT, mask_NT)
        advantages_N1 = (rewards_KB - rewards_KB.mean(0)).view(-1, 1)
        encoder_output = self.model.encode(language_pair, source_ids)
        repeated_output = encoder_output.repeat_batch(config.samples)
        decoder_output = self.model.decode_teacher_forced(language_pair, repeated_output, sampled_ids_NT)
        loss_sum = self._sum_cross_entropy(decoder_output.hidden_states_NTD, sampled_ids_NT, advantages_N1 * mask_NT)
        adversarial_loss = loss_sum * batch.sentence_normalizer / config.samples
        loss = self.compute_generator_loss(batch, encoder_output, adversarial_loss)
        yield loss._replace(metrics=loss.metrics | {"reward": rewards_KB.mean(0).sum() * batch.sentence_normalizer})

    def _sum_cross_entropy(self, hidden_states_NTD: Tensor, sampled_ids_NT: Tensor, loss_weights_NT: Tensor) -> Tensor:
        """The distribution is the one that was sampled: it has the temperature, and no label smoothing."""
        weight, bias = self.model.get_output_projection(self.model.language_pairs[0].target)
        scale = 1 / self.config.sampling_temperature
        sample_count = self.cross_entropy.config.loss.sampled_softmax
        return linear_cross_entropy(
            hidden_states_NTD * scale, weight, bias * scale, sampled_ids_NT, loss_weights_NT, 0, sample_count
        )

    def _sample_translations(self, batch: Batch, source_ids: Tensor, reference_length: int) -> tuple[Tensor, Tensor]:
        """Return the ids and the mask of K concatenated batches of samples."""
        config = self.config
        language_pair = self.model.language_pairs[0]
        max_length = get_max_corrupted_length(reference_length)
        uniform_NT = batch.sample_uniform(TOKEN_NOISE_STREAM, config.samples, max_length).transpose(0, 1).flatten(0, 1)
        last_id = len(self.model.get_embedding(language_pair.target).weight) - 1

        def sample_ids(logits_NV: Tensor, step: int) -> Tensor:
            logits_NV /= config.sampling_temperature
            return sample_categorical(logits_NV, uniform_NT[:, step, None]).clamp_max(last_id)

        return generate_ids(self.model, language_pair, source_ids, max_length, sample_ids, copy_count=config.samples)

    @torch.no_grad()
    def _compute_rewards(
        self, source_ids: Tensor, reference_ids: Tensor, sampled_ids_NT: Tensor, mask_NT: Tensor
    ) -> Tensor:
        """D rarely sees fluent added words, so on its own it prefers long samples. GLEU penalizes those."""
        source_ids_NS = source_ids.repeat(self.config.samples, 1)
        self.discriminator.eval()
        logits = self.discriminator(source_ids, self.discriminator.embed_tokens(source_ids_NS, sampled_ids_NT), mask_NT)
        self.discriminator.train()
        gleu_scores = compute_gleu(sampled_ids_NT, reference_ids.repeat(self.config.samples, 1), self.pad_id)
        return logits.sigmoid().lerp(gleu_scores, self.config.gleu_share).view(self.config.samples, -1)


def compute_gleu(ids_NT: Tensor, reference_ids_NR: Tensor, pad_id: int) -> Tensor:
    """Return the lower of each row's precision and recall over its n-grams of tokens (Wu et al. 2016)."""
    mask_NT = ids_NT != pad_id
    # Column c holds a token of the reference or, past R, of the row itself. A pad keeps n-grams from crossing over.
    columns_NC = torch.cat([pad(reference_ids_NR, (0, 1), value=pad_id), ids_NT], dim=1)
    is_equal_NTC = (ids_NT[:, :, None] == columns_NC[:, None]) & mask_NT[:, :, None]
    is_match_NTC = is_equal_NTC
    max_lengths_N = torch.maximum(mask_NT.sum(1), (reference_ids_NR != pad_id).sum(1))
    match_counts = []
    ngram_counts = []
    for offset in range(GLEU_ORDER):
        reference_matches, own_matches = is_match_NTC.tensor_split([reference_ids_NR.size(1) + 1], dim=2)
        # An n-gram counts at most as often as the reference has it.
        match_counts.append((own_matches.tril(-1).sum(2) < reference_matches.sum(2)).sum(1))
        ngram_counts.append((max_lengths_N - offset).clamp_min(0))
        is_match_NTC = is_equal_NTC & pad(is_match_NTC, (1, -1, 1, -1))
    return torch.stack(match_counts).sum(0) / torch.stack(ngram_counts).sum(0)
