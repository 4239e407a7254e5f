"""Autoregressive decoding inside a training step. On a GPU its shapes are static, so a CUDA graph can capture it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from taiyaku.kernels.linear import defer_weight_grad, matmul
from taiyaku.kernels.output_layer import pad_vocabulary, top_k
from taiyaku.models.interfaces import EncoderOutput
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair

type TokenSelector = Callable[[Tensor, int], Tensor]  # from a step's padded logits and its index to a column of ids


class Rollout(NamedTuple):
    ids_BT: Tensor
    mask_BT: Tensor  # true up to and including the first EOS
    hidden_states_BTD: Tensor  # these carry the gradient


def select_greedy_ids(logits_BV: Tensor, step: int) -> Tensor:
    return logits_BV.argmax(1, keepdim=True) if logits_BV.is_cuda else top_k(logits_BV, 1)[1]


def run_rollout(
    model: Seq2SeqModel,
    language_pair: LanguagePair,
    encoder_output: EncoderOutput,
    max_length: int,
    select_ids: TokenSelector,
    min_finished_fraction: float = 1,
) -> Rollout:
    """Decode `max_length` steps. A CPU stops as soon as `min_finished_fraction` of the rows have reached EOS."""
    eos_id = model.special_tokens.eos_id
    target_embedding = model.get_embedding(language_pair.target)
    decoder = model.get_decoder(language_pair.target)
    weight, bias = model.get_output_projection(language_pair.target)
    embedding_weight = defer_weight_grad(target_embedding.weight)
    padded_weight, padded_bias = pad_vocabulary(weight.detach(), bias.detach())
    encoder_cache, state = model.init_decoder_state(language_pair, encoder_output)

    row_count = len(encoder_output.mask_BS)
    token_ids_B1 = torch.full((row_count, 1), model.get_start_id(language_pair), device=weight.device)
    is_finished_B1 = torch.zeros_like(token_ids_B1, dtype=torch.bool)
    steps = []
    for step in range(max_length):
        output = decoder(target_embedding(token_ids_B1, embedding_weight), encoder_cache, state)
        state = output.state
        with torch.no_grad():
            token_ids_B1 = select_ids(matmul(output.hidden_states_NTD[:, 0], padded_weight.mT, padded_bias), step)
        steps.append((token_ids_B1, ~is_finished_B1, output.hidden_states_NTD))
        is_finished_B1 = is_finished_B1 | (token_ids_B1 == eos_id)
        if is_finished_B1.is_cpu and is_finished_B1.sum() >= min_finished_fraction * row_count:
            break
    return Rollout(*(torch.cat(columns, dim=1) for columns in zip(*steps, strict=True)))


@torch.no_grad()
def generate_ids(
    model: Seq2SeqModel,
    language_pair: LanguagePair,
    source_ids_BS: Tensor,
    max_length: int,
    select_ids: TokenSelector,
    min_finished_fraction: float = 1,
    copy_count: int = 1,
) -> tuple[Tensor, Tensor]:
    """Return the padded ids and the mask of a rollout without dropout, for `copy_count` copies of the batch."""
    was_training = model.training
    model.eval()
    encoder_output = model.encode(language_pair, source_ids_BS).repeat_batch(copy_count)
    rollout = run_rollout(model, language_pair, encoder_output, max_length, select_ids, min_finished_fraction)
    model.train(was_training)
    return rollout.ids_BT.masked_fill(~rollout.mask_BT, model.special_tokens.pad_id), rollout.mask_BT
