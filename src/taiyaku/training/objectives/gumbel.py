"""Algorithm 1 of Shirai et al. (2018): the discriminator receives Gumbel-softmax samples of a greedy rollout.

A sample is softmax((log π + g) / τ), with g = -log(-log u) for each token. At a low τ only its few largest entries
matter, and they can be drawn without any noise for the other tokens. With E = -log u, log π + g = -log(E / π), and
E / π is that token's first arrival time in a Poisson process of rate 1 whose events are tokens drawn from π. The first
K events of that process therefore give the sample's largest entries, with exactly the distribution of the formula.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from taiyaku.data.batching import Batch
from taiyaku.kernels.linear import embedding
from taiyaku.kernels.output_layer import sample_categorical
from taiyaku.models.interfaces import EncoderOutput
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair
from taiyaku.training.objectives.adversarial import ARRIVAL_NOISE_STREAM, TOKEN_NOISE_STREAM, AdversarialObjective
from taiyaku.training.objectives.base import LossOutput
from taiyaku.training.objectives.rollout import run_rollout, select_greedy_ids

EXTRA_ROLLOUT_STEPS = 2  # beyond the reference's length


class GumbelObjective(AdversarialObjective):
    def compute_adversarial_losses(
        self, batch: Batch, source_ids: Tensor, reference_ids: Tensor
    ) -> Iterator[LossOutput]:
        config = self.config
        language_pair = self.model.language_pairs[0]
        # G is updated last, so one rollout serves both losses.
        encoder_output = self.model.encode(language_pair, source_ids)
        max_length = reference_ids.size(1) + EXTRA_ROLLOUT_STEPS
        token_noise = batch.sample_uniform(TOKEN_NOISE_STREAM, max_length, config.draws)
        rollout = run_greedy_rollout(self.model, language_pair, encoder_output, token_noise)
        sampled_ids = rollout.sampled_ids_BTK
        arrival_noise = batch.sample_uniform(ARRIVAL_NOISE_STREAM, *sampled_ids.shape[1:])
        soft_tokens = compute_sparse_gumbel_softmax(
            sampled_ids, rollout.sampled_logits_BTK, arrival_noise, config.temperature, config.straight_through
        )

        generated = self.discriminator.embed_soft_tokens(source_ids, sampled_ids, soft_tokens.detach())
        yield self.compute_discriminator_loss(batch, source_ids, reference_ids, generated, rollout.mask_BT)

        # Against the updated D, G maximizes log D(s, t').
        self.discriminator.requires_grad_(False)
        generated = self.discriminator.embed_soft_tokens(source_ids, sampled_ids, soft_tokens)
        logits = self.discriminator(source_ids, generated, rollout.mask_BT)
        self.discriminator.requires_grad_(True)
        yield self.compute_generator_loss(batch, encoder_output, -logsigmoid(logits).sum() * batch.sentence_normalizer)


class GreedyRollout(NamedTuple):
    greedy_ids_BT: Tensor
    mask_BT: Tensor  # true up to and including the first EOS
    sampled_ids_BTK: Tensor  # K draws from each step's π
    sampled_logits_BTK: Tensor  # these carry the gradient


def run_greedy_rollout(
    model: Seq2SeqModel, language_pair: LanguagePair, encoder_output: EncoderOutput, uniform_BTK: Tensor
) -> GreedyRollout:
    """Feed the generator its own argmax, without noise, for at most T steps."""
    sampled_ids = []

    def sample_and_select_ids(logits_BV: Tensor, step: int) -> Tensor:
        sampled_ids.append(sample_categorical(logits_BV, uniform_BTK[:, step]))
        return select_greedy_ids(logits_BV, step)

    rollout = run_rollout(model, language_pair, encoder_output, uniform_BTK.size(1), sample_and_select_ids)
    weight, bias = model.get_output_projection(language_pair.target)
    sampled_ids_BTK = torch.stack(sampled_ids, dim=1).clamp_max(len(weight) - 1)
    products_BTK1 = embedding(weight, sampled_ids_BTK) @ rollout.hidden_states_BTD[..., None]
    logits_BTK1 = products_BTK1 + embedding(bias[:, None], sampled_ids_BTK)
    return GreedyRollout(rollout.ids_BT, rollout.mask_BT, sampled_ids_BTK, logits_BTK1[..., 0].float())


def compute_sparse_gumbel_softmax(
    sampled_ids: Tensor, logits: Tensor, uniform: Tensor, temperature: float, straight_through: bool
) -> Tensor:
    """Return the sample's entries for `sampled_ids`. A repeated id gets 0, since only its first arrival counts."""
    arrival_times = (-uniform.clamp(1e-30, 1 - 1e-7).log()).cumsum(-1)
    is_repeat = (sampled_ids[..., :, None] == sampled_ids[..., None, :]).tril(-1).any(-1)
    # The value is log π + g. Its gradient is the logit's, because the softmax cancels π's normalizer.
    perturbed_logits = -arrival_times.log() + (logits - logits.detach())
    probabilities = (perturbed_logits.masked_fill(is_repeat, -torch.inf) / temperature).softmax(-1)
    if straight_through:
        one_hot = torch.arange(sampled_ids.size(-1), device=sampled_ids.device) == 0
        return probabilities - probabilities.detach() + one_hot
    return probabilities
