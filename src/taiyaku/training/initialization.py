"""Initializes a new Transformer with a tied output so that it starts as a bilingual dictionary."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from taiyaku.data.sequences import EncodedCorpus, PackedSequences
from taiyaku.models.lexicon import Lexicon
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.models.transformer import TransformerDecoder

MIXING_ITERATIONS = 2
MIXING_WEIGHT = 1.5  # of the translations' embeddings, relative to a token's own
COPY_GAIN = 0.7
COUNT_SMOOTHING = 5.0


@torch.no_grad()
def initialize_from_lexicon(model: Seq2SeqModel, lexicon: Lexicon, corpus: EncodedCorpus) -> None:
    _mix_embeddings({language: model.get_embedding(language).weight for language in corpus}, lexicon)
    for language in {language_pair.target for language_pair in model.language_pairs}:
        _, bias = model.get_output_projection(language)
        bias.copy_(_compute_unigram_logits(corpus[language], len(bias), model.special_tokens.eos_id))
        decoder = model.get_decoder(language)
        assert isinstance(decoder, TransformerDecoder)
        _initialize_copy_attention(decoder)


def _mix_embeddings(embeddings: dict[str, Tensor], lexicon: Lexicon) -> None:
    """Move each token's embedding towards those of its translations, keeping the table's scale."""
    source, target = embeddings
    for _ in range(MIXING_ITERATIONS):
        translation_embeddings = {
            language: embedding_bag(
                torch.from_numpy(lexicon.candidate_ids[language]),
                embeddings[other_language],
                mode="sum",
                per_sample_weights=torch.from_numpy(lexicon.probabilities[language]),
            )
            for language, other_language in [(source, target), (target, source)]
        }
        for language, weight in embeddings.items():
            initial_std = weight.std()
            weight.add_(translation_embeddings[language], alpha=MIXING_WEIGHT)
            weight.mul_(initial_std / weight.std(1, keepdim=True))


def _compute_unigram_logits(sequences: PackedSequences, vocab_size: int, eos_id: int) -> Tensor:
    counts = np.full(vocab_size, COUNT_SMOOTHING)
    np.add.at(counts, sequences.ids, 1.0)  # bincount would copy the whole corpus as int64
    counts[eos_id] += len(sequences)
    log_counts = np.log(counts)
    return torch.from_numpy(log_counts - log_counts.mean())


def _initialize_copy_attention(decoder: TransformerDecoder) -> None:
    """Make cross-attention output the source states that it attends to, which the tied output reads as tokens."""
    for layer in decoder.layers:
        _, value_weight = layer.cross_attention.kv_proj.weight.chunk(2)
        for weight in (value_weight, layer.cross_attention.out_proj.weight):
            weight.copy_(COPY_GAIN * torch.eye(len(weight)))
