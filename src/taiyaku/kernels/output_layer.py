"""Operations over the whole vocabulary, computed in chunks so that no tokens × vocabulary tensor is kept."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from taiyaku.kernels.linear import addmm_, embedding, matmul

TOP_K_BLOCK_SIZE = 32
MAX_BLOCKWISE_K = 16
MIN_BLOCKWISE_SCORE_COUNT = 2**15
SAMPLING_BLOCK_SIZE = 128
MIN_TOKENS_PER_SAMPLE = 3  # a smaller vocabulary is computed in full
LOG2_E = math.log2(math.e)


def pad_vocabulary(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Append tokens of probability zero up to a multiple of 128. A GPU multiplies unaligned sizes slowly."""
    padding = -len(weight) % SAMPLING_BLOCK_SIZE
    return pad(weight, (0, 0, 0, padding)), pad(bias, (0, padding), value=-torch.inf)


def linear_cross_entropy(
    hidden_states: Tensor,
    weight: Tensor,
    bias: Tensor,
    target_ids: Tensor,
    loss_weights: Tensor,
    label_smoothing: float,
    sample_count: int = 0,
) -> Tensor:
    """Apply the output projection and return the sum of the label-smoothed cross-entropies times `loss_weights`.

    With a `sample_count`, a CPU estimates the softmax's normalizer from about that many tokens besides the targets.
    """
    hidden_states = hidden_states.flatten(0, -2)
    target_ids = target_ids.flatten()
    loss_weights = loss_weights.flatten()
    if hidden_states.is_cpu:  # a GPU keeps the padding and the vocabulary, because CUDA graphs need static shapes
        rows = loss_weights.nonzero()[:, 0]
        if len(rows):
            hidden_states = hidden_states.index_select(0, rows)
            target_ids = target_ids[rows]
            loss_weights = loss_weights[rows]
        if 0 < MIN_TOKENS_PER_SAMPLE * sample_count <= len(weight):
            weight, bias, target_ids = _sample_vocabulary(weight, bias, target_ids, sample_count)
    return _LinearCrossEntropy.apply(hidden_states, weight, bias, target_ids, loss_weights, label_smoothing)


def _sample_vocabulary(weight: Tensor, bias: Tensor, target_ids: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output projection of the targets and of sampled tokens, and the targets' indices in it.

    A token that is kept with probability q counts 1 / q times, so the normalizer is unbiased (Jean et al. 2015).
    `bias` approximates the log of the token frequencies, so q follows their square root.
    """
    keep_probabilities = (count * (bias.detach().float() / 2).softmax(0)).clamp_max(1).index_fill_(0, target_ids, 1)
    is_kept = torch.rand(len(bias)) < keep_probabilities
    kept_ids = is_kept.nonzero()[:, 0]
    kept_bias = bias[kept_ids] - keep_probabilities[kept_ids].log().to(bias.dtype)
    return embedding(weight, kept_ids), kept_bias, is_kept.cumsum(0)[target_ids] - 1


class _LinearCrossEntropy(torch.autograd.Function):
    """Computes the gradients in the forward pass, while each chunk of probabilities is still in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden_states: Tensor,
        weight: Tensor,
        bias: Tensor,
        target_ids: Tensor,
        loss_weights: Tensor,
        smoothing: float,
    ) -> Tensor:
        loss_weights = loss_weights[:, None].to(hidden_states.dtype)
        weighted_states = hidden_states * loss_weights
        vocab_size = len(weight)
        # The smoothing term depends on the mean logit, which is linear and so needs no pass over the vocabulary.
        mean_weight = weight.mean(0) if smoothing else torch.zeros_like(weight[0])
        mean_bias = bias.mean()
        if weight.is_cuda:
            weight, bias = pad_vocabulary(weight, bias)
        grad_weight = (weighted_states.sum(0) * (-smoothing / vocab_size)).repeat(len(weight), 1)
        grad_bias = (loss_weights.sum(dtype=torch.float32) * (-smoothing / vocab_size)).expand_as(bias)

        losses = []
        grad_hidden_chunks = []
        chunk_count = math.ceil(len(hidden_states) / _get_chunk_size(weight))
        tensors = (hidden_states, weighted_states, target_ids[:, None], loss_weights)
        chunks = [tensor.chunk(chunk_count) for tensor in tensors]
        for hidden_chunk, weighted_chunk, target_chunk, loss_weight_chunk in zip(*chunks, strict=True):
            logits = matmul(hidden_chunk, weight.mT, bias)
            target_logits = logits.gather(1, target_chunk).float()
            centered_target_logits = target_logits - (hidden_chunk @ mean_weight + mean_bias)[:, None]
            probabilities = torch.softmax(logits, 1, out=logits)
            target_probabilities = probabilities.gather(1, target_chunk).float()
            token_losses = smoothing * centered_target_logits - target_probabilities.clamp_min(1e-37).log()
            losses.append((token_losses * loss_weight_chunk).sum())

            grad_target_logits = (target_probabilities - (1 - smoothing)).to(probabilities.dtype)
            grad_logits = probabilities.scatter_(1, target_chunk, grad_target_logits)
            grad_hidden_chunks.append(matmul(grad_logits, weight, mean_weight * -smoothing) * loss_weight_chunk)
            addmm_(grad_weight, grad_logits.mT, weighted_chunk)
            grad_bias = grad_bias + (loss_weight_chunk.mT @ grad_logits)[0]
        ctx.gradients = (torch.cat(grad_hidden_chunks), grad_weight[:vocab_size], grad_bias[:vocab_size])
        return torch.stack(losses).sum()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        grad_hidden, grad_weight, grad_bias = (gradient.mul_(grad_output) for gradient in ctx.gradients)
        ctx.gradients = None
        return grad_hidden, grad_weight, grad_bias, None, None, None


def compute_log_probs(hidden_states: Tensor, weight: Tensor, bias: Tensor, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's log-probability of its target, and its maximum log-probability."""
    chunk_size = _get_chunk_size(weight)
    chunks = []
    for hidden_chunk, target_chunk in zip(hidden_states.split(chunk_size), target_ids.split(chunk_size), strict=True):
        logits = matmul(hidden_chunk, weight.mT, bias).float()
        max_logits = logits.amax(1, keepdim=True)
        selected_logits = torch.cat([logits.gather(1, target_chunk[:, None]), max_logits], dim=1)
        chunks.append(selected_logits - logsumexp_(logits, max_logits))
    log_probs, max_log_probs = torch.cat(chunks).T
    return log_probs, max_log_probs


def _get_chunk_size(weight: Tensor) -> int:
    """Return how many rows of logits fit in a CPU's last-level cache, or saturate a GPU."""
    logit_count = 2**28 if weight.is_cuda else 2**22
    return max(256, logit_count // len(weight))


def logsumexp_(logits: Tensor, max_logits: Tensor) -> Tensor:
    """Return each row's logsumexp as a column, given the column of row maxima. This overwrites `logits`."""
    # On a CPU, exp2 takes half the time of exp.
    exponentials = torch.add(max_logits * -LOG2_E, logits, alpha=LOG2_E, out=logits).exp2_()
    return max_logits + exponentials.sum(1, keepdim=True).log()


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `scores.topk(k)` of a matrix.

    The k largest scores lie in the k blocks with the largest maxima, or in the remainder after the last whole block.
    """
    row_count, column_count = scores.shape
    is_small = column_count < 4 * k * TOP_K_BLOCK_SIZE or row_count * column_count < MIN_BLOCKWISE_SCORE_COUNT
    if scores.is_cuda or is_small or k > MAX_BLOCKWISE_K:
        return scores.topk(k)
    remainder_start = column_count - column_count % TOP_K_BLOCK_SIZE
    blocks = scores[:, :remainder_start].float().view(row_count, -1, TOP_K_BLOCK_SIZE)
    remainder = scores[:, remainder_start:].float()
    block_maxima = blocks.amax(2).nan_to_num_()  # finite, so that no block is selected twice
    _, block_indices = _extract_top_k(block_maxima.numpy(), k)

    rows = np.arange(row_count)[:, None]
    candidates = np.hstack([blocks.numpy()[rows, block_indices].reshape(row_count, -1), remainder.numpy()])
    values, candidate_indices = _extract_top_k(candidates, k)
    block_starts = np.pad(block_indices * TOP_K_BLOCK_SIZE, ((0, 0), (0, 1)), constant_values=remainder_start)
    columns = block_starts[rows, candidate_indices // TOP_K_BLOCK_SIZE] + candidate_indices % TOP_K_BLOCK_SIZE
    return torch.from_numpy(values), torch.from_numpy(columns)


def _extract_top_k(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Overwrites `scores`. NumPy's argmax is vectorized, so k passes of it are faster than one partial sort."""
    rows = np.arange(len(scores))
    values = []
    columns = []
    for _ in range(k):
        best_columns = scores.argmax(1)
        columns.append(best_columns)
        values.append(scores[rows, best_columns])
        scores[rows, best_columns] = -np.inf
    return np.stack(values, 1), np.stack(columns, 1)


def sample_categorical(logits: Tensor, uniform: Tensor) -> Tensor:
    """Sample from each row's softmax by its inverse CDF, once for each of the row's `uniform` numbers in [0, 1].

    `logits` must come from an output projection that `pad_vocabulary` has padded.
    """
    # A block is sampled first and then a token in it, because a cumulative sum over the vocabulary is slow.
    blocks = logits.softmax(1, dtype=torch.float32).view(len(logits), -1, SAMPLING_BLOCK_SIZE)
    block_probabilities = blocks.sum(2)
    block_cdf = block_probabilities.cumsum(1)
    quantiles = uniform.clamp(1e-9, 1 - 1e-6) * block_cdf[:, -1:]
    block_indices = torch.searchsorted(block_cdf, quantiles).clamp_max(block_cdf.size(1) - 1)  # in range even for NaN
    token_cdf = blocks.gather(1, block_indices[:, :, None].expand(-1, -1, SAMPLING_BLOCK_SIZE)).cumsum(2)
    residuals = quantiles - (block_cdf - block_probabilities).gather(1, block_indices)
    # Rounding must not move a sample past the last token of non-zero probability in its block.
    residuals = torch.minimum(residuals[:, :, None], token_cdf[:, :, -1:] * (1 - 1e-6))
    return block_indices * SAMPLING_BLOCK_SIZE + (token_cdf < residuals).sum(2)
