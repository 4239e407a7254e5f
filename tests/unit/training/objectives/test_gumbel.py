import math

import pytest
import torch
from model_support import make_small_batch, make_small_model
from torch.nn.functional import pad
from torch.testing import assert_close
from training_support import compute_logits

from taiyaku.kernels.output_layer import sample_categorical
from taiyaku.training.objectives.gumbel import compute_sparse_gumbel_softmax, run_greedy_rollout


def test_sparse_sample_equals_dense_gumbel_softmax():
    logits = (2 * torch.randn(200, 512)).requires_grad_()
    embeddings = torch.randn(512, 4)
    sampled_ids = sample_categorical(logits.detach(), torch.rand(200, 16))
    uniform = torch.rand(200, 16)
    probabilities = compute_sparse_gumbel_softmax(sampled_ids, logits.gather(1, sampled_ids), uniform, 0.1, False)
    sparse = (probabilities[:, :, None] * embeddings[sampled_ids]).sum(1)
    # Recover the noise that the draws imply. A token that was not drawn arrives some time after the last draw.
    pi = logits.detach().double().softmax(1)
    arrival_times = (-uniform.double().log()).cumsum(1)
    late_times = arrival_times[:, -1:] - torch.rand(200, 512).log() / pi
    first_arrival_times = late_times.scatter_reduce(1, sampled_ids, arrival_times, "amin")
    gumbel_noise = -(first_arrival_times * pi).log()
    dense = ((logits.log_softmax(1) + gumbel_noise) / 0.1).softmax(1).float() @ embeddings
    assert_close(sparse, dense, atol=1e-4, rtol=0)
    assert_close(torch.autograd.grad(sparse.sum(), logits), torch.autograd.grad(dense.sum(), logits), atol=1e-3, rtol=0)


def test_sparse_samples_have_gumbel_softmax_distribution():
    logits = torch.tensor([2.0, 1.0, 0.0, -1.0]).expand(40000, 4)
    sampled_ids = sample_categorical(pad(logits, (0, 124), value=-math.inf), torch.rand(40000, 16))
    uniform = torch.rand(40000, 16)
    probabilities = compute_sparse_gumbel_softmax(sampled_ids, logits.gather(1, sampled_ids), uniform, 0.1, False)
    sparse = torch.zeros(40000, 4).scatter_add(1, sampled_ids, probabilities)
    dense = ((logits.log_softmax(1) - (-torch.rand(40000, 4).log()).log()) / 0.1).softmax(1)
    assert_close(sparse.mean(0), dense.mean(0), atol=0.01, rtol=0)
    assert_close((sparse * (1 - sparse)).mean(0), (dense * (1 - dense)).mean(0), atol=0.0015, rtol=0)


@pytest.mark.parametrize("noise_value", [0.0, 1.0])
def test_boundary_noise_gives_finite_sample(noise_value):
    logits = torch.zeros(1, 3, requires_grad=True)
    uniform = torch.full((1, 3), noise_value)
    probabilities = compute_sparse_gumbel_softmax(torch.tensor([[0, 1, 0]]), logits, uniform, 0.1, False)
    assert_close(probabilities.sum(), torch.tensor(1.0))
    assert torch.autograd.grad(probabilities[0, 0], logits)[0].isfinite().all()


def test_straight_through_sample_is_one_hot_with_soft_gradient():
    logits = torch.zeros(1, 3, requires_grad=True)
    arguments = (torch.tensor([[0, 1, 2]]), logits, torch.tensor([[0.5, 0.9, 0.9]]), 0.5)
    soft = compute_sparse_gumbel_softmax(*arguments, straight_through=False)
    hard = compute_sparse_gumbel_softmax(*arguments, straight_through=True)
    assert hard.tolist() == [[1, 0, 0]]
    assert_close(torch.autograd.grad(hard[0, 1], logits), torch.autograd.grad(soft[0, 1], logits))


@pytest.mark.parametrize("recipe", ["gumbel", "default"])
def test_rollout_matches_teacher_forcing_on_its_own_argmax(recipe):
    _, model = make_small_model(recipe)
    language_pair = model.language_pairs[0]
    eos_id = model.special_tokens.eos_id
    source_ids = make_small_batch().ids["a"]
    model.get_output_projection("b")[1].data[eos_id] = 0.12
    rollout = run_greedy_rollout(model, language_pair, model.encode(language_pair, source_ids), torch.rand(5, 7, 3))
    logits = compute_logits(model, language_pair, source_ids, rollout.greedy_ids_BT)
    assert torch.equal(logits.argmax(2), rollout.greedy_ids_BT)
    expected_logits = logits.gather(2, rollout.sampled_ids_BTK)
    assert_close(rollout.sampled_logits_BTK, expected_logits)
    parameters = list(model.get_generator_parameters().values())
    assert_close(
        torch.autograd.grad(rollout.sampled_logits_BTK.mean(), parameters, materialize_grads=True),
        torch.autograd.grad(expected_logits.mean(), parameters, materialize_grads=True),
    )
    for ids, mask in zip(rollout.greedy_ids_BT.tolist(), rollout.mask_BT, strict=True):
        assert mask.sum() == (ids.index(eos_id) + 1 if eos_id in ids else 7)
