"""Trains the lexicon: IBM Model 1 in both directions jointly, counting only the alignments on which they agree."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from taiyaku.data.sequences import EncodedCorpus, PackedSequences, group_by_length
from taiyaku.models.lexicon import Lexicon, select_top_candidates
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import SpecialTokens

EM_ITERATIONS = 4
HASH_BUCKET_COUNT = 2**24 - 3  # a prime; hashing token pairs keeps memory independent of the vocabulary size
MAX_TOKEN_PAIRS = {"cpu": 30_000_000, "cuda": 400_000_000}  # per iteration
BATCH_TOKENS = {"cpu": 2**13, "cuda": 2**17}
NULL_ALIGNMENT_SCORE = 0.01  # stands for IBM Model 1's empty word
MIN_POSTERIOR = 0.03  # weaker alignments are left out of the final counts


class _AlignmentBatch(NamedTuple):
    source_ids_BS: Tensor
    target_ids_BT: Tensor


def train_lexicon(
    corpus: EncodedCorpus,
    vocab_sizes: Mapping[str, int],
    language_pair: LanguagePair,
    special_tokens: SpecialTokens,
    device: torch.device,
) -> Lexicon:
    source, target = language_pair
    batches = _sample_batches(corpus[source], corpus[target], special_tokens, device)
    source_counts = _count_tokens([batch.source_ids_BS for batch in batches], vocab_sizes[source])
    target_counts = _count_tokens([batch.target_ids_BT for batch in batches], vocab_sizes[target])
    pair_keys, pair_counts = _run_em(batches, source_counts, target_counts, special_tokens)
    source_ids, target_ids = np.divmod(pair_keys, vocab_sizes[target])

    candidate_ids = {}
    probabilities = {}
    ids_by_frequency = {}
    for language, token_ids, other_ids, token_counts in [
        (source, source_ids, target_ids, source_counts.cpu().numpy()),
        (target, target_ids, source_ids, target_counts.cpu().numpy()),
    ]:
        candidate_ids[language], probabilities[language] = select_top_candidates(
            token_ids, other_ids, pair_counts / token_counts[token_ids], vocab_sizes[language]
        )
        ids_by_frequency[language] = np.argsort(-token_counts, kind="stable").astype(np.int32)
    return Lexicon(candidate_ids, probabilities, ids_by_frequency)


def _run_em(
    batches: list[_AlignmentBatch], source_counts: Tensor, target_counts: Tensor, special_tokens: SpecialTokens
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys `source_id * target_vocab_size + target_id` of the aligned pairs, and their expected counts."""
    device = source_counts.device
    is_alignable = torch.ones(max(len(source_counts), len(target_counts)), dtype=torch.bool, device=device)
    is_alignable[[special_tokens.pad_id, special_tokens.unk_id, special_tokens.bos_id, special_tokens.eos_id]] = False
    hashed_counts = torch.ones(min(HASH_BUCKET_COUNT, len(source_counts) * len(target_counts)), device=device)
    final_keys = []
    final_posteriors = []
    for iteration in range(EM_ITERATIONS):
        next_counts = torch.zeros_like(hashed_counts)
        for source_ids_BS, target_ids_BT in batches:
            keys_BST = source_ids_BS[:, :, None] * len(target_counts) + target_ids_BT[:, None]
            buckets_BST = keys_BST % len(hashed_counts)
            mask_BST = is_alignable[source_ids_BS][:, :, None] & is_alignable[target_ids_BT][:, None]
            joint_counts_BST = hashed_counts.take(buckets_BST) * mask_BST
            posteriors_BST = _compute_posteriors(
                forward_probs_BST=joint_counts_BST / source_counts[source_ids_BS][:, :, None],
                backward_probs_BST=joint_counts_BST / target_counts[target_ids_BT][:, None],
            )
            next_counts.index_add_(0, buckets_BST.flatten(), posteriors_BST.flatten())
            if iteration == EM_ITERATIONS - 1:
                is_aligned_BST = posteriors_BST > MIN_POSTERIOR
                final_keys.append(keys_BST[is_aligned_BST])
                final_posteriors.append(posteriors_BST[is_aligned_BST])
        hashed_counts = next_counts

    pair_keys, key_indices = torch.cat(final_keys).unique(return_inverse=True)
    pair_counts = torch.zeros(len(pair_keys), device=device).index_add_(0, key_indices, torch.cat(final_posteriors))
    return pair_keys.cpu().numpy(), pair_counts.cpu().numpy()


def _compute_posteriors(forward_probs_BST: Tensor, backward_probs_BST: Tensor) -> Tensor:
    """Return the geometric mean of both directions' alignment posteriors."""
    forward_normalizers = forward_probs_BST.sum(1, keepdim=True) + NULL_ALIGNMENT_SCORE
    backward_normalizers = backward_probs_BST.sum(2, keepdim=True) + NULL_ALIGNMENT_SCORE
    products_BST = forward_probs_BST * backward_probs_BST / forward_normalizers / backward_normalizers
    return (products_BST + 1e-30).sqrt_()


def _sample_batches(
    sources: PackedSequences, targets: PackedSequences, special_tokens: SpecialTokens, device: torch.device
) -> list[_AlignmentBatch]:
    rows = np.random.default_rng(0).permutation(len(sources))
    rows = rows[np.cumsum(sources.lengths[rows] * targets.lengths[rows]) <= MAX_TOKEN_PAIRS[device.type]]
    lengths = np.maximum(sources.lengths, targets.lengths)[rows]
    max_tokens = BATCH_TOKENS[device.type]
    batches = []
    for indices in group_by_length(lengths, max_sentences=max_tokens, max_tokens=max_tokens):
        source_ids_BS = torch.from_numpy(sources.to_padded(rows[indices], special_tokens))
        target_ids_BT = torch.from_numpy(targets.to_padded(rows[indices], special_tokens))
        batches.append(_AlignmentBatch(source_ids_BS.to(device), target_ids_BT.to(device)))
    return batches


def _count_tokens(id_batches: list[Tensor], vocab_size: int) -> Tensor:
    """Return add-one smoothed counts, which keep a rare token from aligning to its whole sentence."""
    return torch.cat([ids.flatten() for ids in id_batches]).bincount(minlength=vocab_size).float() + 1
