from collections import Counter

import pytest
import torch
from model_support import LANGUAGE_PAIR, make_small_batch, make_small_model
from torch.testing import assert_close
from training_support import compute_logits

from taiyaku.training.objectives import build_objective
from taiyaku.training.objectives.reward import compute_gleu


def count_ngrams(ids):
    tokens = [token for token in ids.tolist() if token]
    return Counter(tuple(tokens[start : start + n]) for n in (1, 2, 3, 4) for start in range(len(tokens) - n + 1))


def test_gleu_equals_clipped_ngram_counts():
    ids, reference_ids = (
        torch.randint(1, 4, (200, width)) * (torch.arange(width) < torch.randint(1, width + 1, (200, 1)))
        for width in (9, 7)
    )
    counts = [(count_ngrams(row), count_ngrams(reference)) for row, reference in zip(ids, reference_ids, strict=True)]
    expected = [(row & reference).total() / max(row.total(), reference.total()) for row, reference in counts]
    assert compute_gleu(ids, reference_ids, pad_id=0).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_generator_gradient_is_reinforce_with_mean_reward_as_baseline(architecture):
    config, model = make_small_model(
        "reward", model__architecture=architecture, adversarial__likelihood_weight=0, adversarial__gleu_share=0.2
    )
    objective = build_objective(model, config)
    batch = make_small_batch()
    _, loss = objective.compute_losses(batch)

    source_ids, reference_ids = batch.ids.values()
    sample_count = config.adversarial.samples
    sampled_ids, masks = objective._sample_translations(batch, source_ids, reference_ids.size(1))
    rewards = []
    log_probs = []
    for ids, mask in zip(sampled_ids.chunk(sample_count), masks.chunk(sample_count), strict=True):
        embeddings = model.discriminator.embed_tokens(source_ids, ids)
        probabilities = model.discriminator(source_ids, embeddings, mask).sigmoid().detach()
        rewards.append(0.8 * probabilities + 0.2 * compute_gleu(ids, reference_ids, model.special_tokens.pad_id))
        logits = compute_logits(model, LANGUAGE_PAIR, source_ids, ids) / config.adversarial.sampling_temperature
        log_probs.append((logits.log_softmax(2).gather(2, ids[..., None])[..., 0] * mask).sum(1))
    advantages = torch.stack(rewards) - torch.stack(rewards).mean(0)
    assert advantages.abs().max() > 1e-3
    expected = -config.adversarial.weight * (advantages * torch.stack(log_probs)).mean()
    parameters = list(model.get_generator_parameters().values())
    assert_close(*(torch.autograd.grad(value, parameters, materialize_grads=True) for value in (loss.value, expected)))
