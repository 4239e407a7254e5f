"""Small untrained models and batches over the languages "a" and "b"."""

import random
from dataclasses import replace

import numpy as np
import torch

from taiyaku.config.loader import build_config, load_recipe
from taiyaku.data.batching import Batch
from taiyaku.data.sequences import PackedSequences
from taiyaku.models.lexicon_training import train_lexicon
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS

CPU = torch.device("cpu")
LANGUAGE_PAIR = LanguagePair("a", "b")
FIRST_WORD_ID = len(DEFAULT_SPECIAL_TOKENS.reserved_ids)
VOCAB_SIZE = FIRST_WORD_ID + 9
VOCAB_SIZES = {"a": VOCAB_SIZE, "b": VOCAB_SIZE}
WORD_IDS = range(FIRST_WORD_ID, VOCAB_SIZE)


def make_identity_lexicon():
    """Return a lexicon in which each word of "a" translates to the word of "b" with the same id."""
    words = PackedSequences.from_lists([[token_id] for token_id in WORD_IDS] * 3)
    return train_lexicon({"a": words, "b": words}, VOCAB_SIZES, LANGUAGE_PAIR, DEFAULT_SPECIAL_TOKENS, CPU)


def make_small_config(recipe, **settings):
    """Return the recipe at a small width and without dropout. `model__layers=2` sets `model.layers`."""
    small_settings = {"model.width": 8, "model.dropout": 0.0, "model.heads": 2, "training.precision": "float32"}
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return build_config(load_recipe(recipe) | small_settings | overrides)


def make_small_model(recipe, **settings):
    """Return `make_small_config`'s config and its model from "a" to "b"."""
    config = make_small_config(recipe, **settings)
    return config, Seq2SeqModel(config, LANGUAGE_PAIR, VOCAB_SIZES, DEFAULT_SPECIAL_TOKENS, make_identity_lexicon())


def generate_sentences(lengths, seed=0):
    generator = random.Random(seed)
    return [[generator.randrange(FIRST_WORD_ID, VOCAB_SIZE) for _ in range(length)] for length in lengths]


def make_small_batch(first_row=0, micro_batch_count=1, use_length_buckets=False):
    """Return one micro-batch of a global batch of five pairs."""
    corpus = {
        "a": PackedSequences.from_lists(generate_sentences([3, 1, 5, 2, 4])),
        "b": PackedSequences.from_lists(generate_sentences([2, 4, 3, 1, 4], seed=1)),
    }
    rows = np.arange(5)
    row_indices = range(first_row, len(rows), micro_batch_count)
    return Batch.make_micro_batch(corpus, rows, rows * 7919, row_indices, DEFAULT_SPECIAL_TOKENS, use_length_buckets)


def make_mono_batch(language):
    batch = make_small_batch()
    normalizers = torch.stack([batch.sentence_normalizer, batch.get_token_normalizer(language)])
    return replace(batch, ids={language: batch.ids[language]}, loss_normalizers=normalizers)
