"""A stand-in for LaBSE whose token vectors are equal for a word and its translation, and random otherwise."""

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from taiyaku.inference.token_encoder import PretrainedEncoder, TokenEncoder
from taiyaku.quality.alignment_features import FIRST_PIECE_ID, LAYER_NUMBERS
from taiyaku.quality.encoder_weights import ENCODER_WIDTH

TEXT = "the cat dog sleeps barks in garden house near old river bridge open file red small children sing songs"
WORDS = TEXT.split()


def translate_words(text):
    """The target language spells each word backwards."""
    return " ".join(word[::-1] if word in WORDS else word for word in text.split())


class IdentityLayers:
    def __init__(self):
        self.lengths = []

    def encode(self, inputs_TD, lengths):
        self.lengths += lengths
        return [inputs_TD] * max(LAYER_NUMBERS)


def create_scripted_encoder():
    tokens = [token for word in WORDS for token in (word, word[::-1])]
    vocabulary = {"[UNK]": 0} | {token: 2 * FIRST_PIECE_ID + index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()

    def embed_tokens(ids_T, positions_T):
        rows = [np.random.default_rng(token_id // 2).standard_normal(ENCODER_WIDTH, np.float32) for token_id in ids_T]
        return np.array(rows)

    return TokenEncoder(PretrainedEncoder(None, {}, embed_tokens, tokenizer, (0, 0)), IdentityLayers())
