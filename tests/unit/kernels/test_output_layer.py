import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernel_support import assert_values_and_gradients_close, force_onednn, make_leaf_tensors
from support import DEVICES
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from taiyaku.kernels import output_layer
from taiyaku.kernels.output_layer import compute_log_probs, linear_cross_entropy, logsumexp_, sample_categorical, top_k


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("label_smoothing", [0.0, 0.2])
@pytest.mark.parametrize("use_onednn", [False, True])
def test_linear_cross_entropy_matches_torch_on_unmasked_tokens(device, label_smoothing, use_onednn, monkeypatch):
    force_onednn(monkeypatch, use_onednn)
    monkeypatch.setattr(output_layer, "_get_chunk_size", lambda weight: 30)
    inputs = make_leaf_tensors(device, (3, 25, 6), (21, 6), (21,))
    hidden_states, weight, bias = inputs
    target_ids = torch.randint(21, (3, 25), device=device)
    mask = torch.rand(3, 25, device=device) < 0.7
    logits = hidden_states @ weight.T + bias
    expected = cross_entropy(logits[mask], target_ids[mask], reduction="sum", label_smoothing=label_smoothing)
    actual = linear_cross_entropy(hidden_states, weight, bias, target_ids, mask, label_smoothing)
    assert_values_and_gradients_close(actual, expected, inputs)


@pytest.mark.parametrize("scale", [1, 0])
def test_linear_cross_entropy_applies_signed_loss_weights(scale):
    inputs = make_leaf_tensors("cpu", (40, 6), (21, 6), (21,))
    hidden_states, weight, bias = inputs
    target_ids = torch.randint(21, (40,))
    loss_weights = scale * torch.randn(40)
    token_losses = cross_entropy(hidden_states @ weight.T + bias, target_ids, reduction="none", label_smoothing=0.1)
    actual = linear_cross_entropy(hidden_states, weight, bias, target_ids, loss_weights, 0.1)
    assert_values_and_gradients_close(actual, token_losses @ loss_weights, inputs)


def test_sampled_softmax_estimates_normalizer_without_bias_from_few_tokens():
    hidden_states, weight, bias = make_leaf_tensors("cpu", (1, 2), (300, 2), (300,))
    arguments = (hidden_states / 4, weight, bias, torch.tensor([250]), torch.ones(1), 0)
    losses = [linear_cross_entropy(*arguments, sample_count=60) for _ in range(300)]
    inverse_probabilities = torch.stack(losses).exp()
    assert inverse_probabilities.mean().item() == pytest.approx(linear_cross_entropy(*arguments).exp().item(), rel=0.03)
    [gradient] = torch.autograd.grad(losses[0], bias)
    assert gradient.argmin() == 250
    assert 30 < gradient.count_nonzero() < 90


def test_log_probs_match_log_softmax():
    hidden_states = torch.randn(40, 6)
    weight = torch.randn(21, 6)
    bias = torch.randn(21)
    target_ids = torch.randint(21, (40,))
    expected = (hidden_states @ weight.T + bias).log_softmax(1)
    log_probs, max_log_probs = compute_log_probs(hidden_states, weight, bias, target_ids)
    assert_close(log_probs, expected[torch.arange(40), target_ids])
    assert_close(max_log_probs, expected.amax(1))


@given(st.integers(1, 40), st.integers(7, 3000), st.integers(1, 7))
def test_top_k_matches_torch(row_count, column_count, k):
    scores = torch.randperm(row_count * column_count).float().view(row_count, column_count)
    scores[0, -1] = 1e9
    assert_close(top_k(scores, k), tuple(scores.topk(k)))


def test_top_k_returns_each_finite_score_once():
    scores = torch.full((40, 3000), -torch.inf)
    scores[:, [3, 5, 2999]] = torch.tensor([2.0, 1.0, 3.0])
    values, columns = top_k(scores, 6)
    assert_close(values, scores.topk(6).values)
    assert (columns[:, :3] == torch.tensor([2999, 3, 5])).all()


@pytest.mark.parametrize("device", DEVICES)
def test_logsumexp_handles_large_and_infinite_logits(device):
    logits = torch.randn(5, 300, device=device) * torch.tensor([0, 1, 10, 100, 1000], device=device)[:, None]
    logits[:, 7] = -torch.inf
    expected = logits.logsumexp(1, keepdim=True)
    assert_close(logsumexp_(logits, logits.amax(1, keepdim=True)), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_sample_categorical_inverts_cdf(device):
    logits = 3 * torch.randn(4, 1024, device=device)
    logits[:, 1000:] = -torch.inf
    uniform = torch.rand(4, 500, device=device)
    expected = torch.searchsorted(logits.double().softmax(1).cumsum(1), uniform.double())
    assert (sample_categorical(logits, uniform) == expected).float().mean() > 0.995
    boundary_samples = sample_categorical(logits, torch.tensor([[0.0, 1.0]] * 4, device=device))
    assert 0 <= boundary_samples.min() <= boundary_samples.max() < 1000
