import pytest
import torch
from model_support import (
    CPU,
    LANGUAGE_PAIR,
    VOCAB_SIZE,
    generate_sentences,
    make_small_batch,
    make_small_config,
    make_small_model,
)
from torch.testing import assert_close

from taiyaku.data.sequences import PackedSequences
from taiyaku.models.discriminators import DISCRIMINATOR_CLASSES, LexicalDiscriminator
from taiyaku.models.lexicon_training import train_lexicon
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS

PAD_ID = DEFAULT_SPECIAL_TOKENS.pad_id


def compute_logits(discriminator, source_ids, target_ids):
    return discriminator(source_ids, discriminator.embed_tokens(source_ids, target_ids), target_ids != PAD_ID)


def make_dense_table(lexicon, language, other_vocab_size):
    candidate_ids = torch.from_numpy(lexicon.candidate_ids[language]).long()
    probabilities = torch.from_numpy(lexicon.probabilities[language])
    return torch.zeros(len(candidate_ids), other_vocab_size).scatter_add(1, candidate_ids, probabilities)


@pytest.mark.parametrize("kind", DISCRIMINATOR_CLASSES)
def test_one_hot_soft_tokens_equal_token_ids(kind):
    discriminator = make_small_model("gumbel", adversarial__discriminator=kind)[1].discriminator
    sources, targets = make_small_batch().ids.values()
    sampled_ids = torch.stack([targets + 1, targets], dim=2).clamp_max(VOCAB_SIZE - 1)
    embeddings = discriminator.embed_soft_tokens(sources, sampled_ids, torch.tensor([0.0, 1]).expand(5, 5, 2))
    assert_close(discriminator(sources, embeddings, targets != PAD_ID), compute_logits(discriminator, sources, targets))


@pytest.mark.parametrize("kind", DISCRIMINATOR_CLASSES)
def test_padding_does_not_change_logits(kind):
    discriminator = make_small_model("gumbel", adversarial__discriminator=kind)[1].discriminator
    sources, targets = make_small_batch().ids.values()
    expected = compute_logits(discriminator, sources[3:4, :3], targets[3:4, :2])
    assert_close(compute_logits(discriminator, sources, targets)[3:4], expected)


@pytest.mark.parametrize("seed", range(3))
def test_lexical_embeddings_contain_lexicon_probabilities(seed):
    vocab_sizes = {"a": VOCAB_SIZE, "b": VOCAB_SIZE + 5}
    corpus = {
        "a": PackedSequences.from_lists(generate_sentences([1, 2] * 6, seed)),
        "b": PackedSequences.from_lists(generate_sentences([1, 2] * 6, seed + 1)),
    }
    lexicon = train_lexicon(corpus, vocab_sizes, LANGUAGE_PAIR, DEFAULT_SPECIAL_TOKENS, CPU)
    discriminator = LexicalDiscriminator(make_small_config("gumbel").model, LANGUAGE_PAIR, vocab_sizes, PAD_ID, lexicon)
    forward_probs = make_dense_table(lexicon, "a", vocab_sizes["b"]).T
    backward_probs = make_dense_table(lexicon, "b", vocab_sizes["a"])
    assert forward_probs.any()
    assert not torch.equal(forward_probs, backward_probs)
    [embeddings] = discriminator.embed_tokens(
        torch.arange(vocab_sizes["a"])[None], torch.arange(vocab_sizes["b"])[None]
    )
    expected = torch.stack([forward_probs, backward_probs], dim=2).flatten(1)
    assert_close(embeddings[:, discriminator.token_feature_size :], expected)
