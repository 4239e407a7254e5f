"""Every tokenizer of the built-in recipes restores any normalized line."""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from taiyaku.config.loader import RECIPE_DIRECTORY, build_config, load_recipe
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.text.languages import lacks_word_spaces
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholders import TAG_SENTINELS, mask_placeholders, restore_placeholders
from taiyaku.text.words import get_segmenter
from taiyaku.tokenizers.registry import load_tokenizer
from taiyaku.tokenizers.sentencepiece import SentencePieceTokenizer
from taiyaku.tokenizers.word import WordTokenizer

# Recipes that share their data settings are tested once.
RECIPES_BY_DATA_CONFIG = {
    build_config(load_recipe(path.stem)).data: path.stem for path in sorted(RECIPE_DIRECTORY.glob("*.toml"))
}
PIECES = [
    *[" ", " ", "  ", "\u3000", "\xa0", "\u2009", "\t", "\u2028", "\x1f", "\x01", "\0", "▁", "▅", "⁇", "\ufffd"],
    *["Windows", "11", "it", "'s", "'", '"', "l'", "(", ")", ".", "...", ",", "/", "-", "$", "DOTMULTI", "é"],
    *["を使う", "手法", "。", "７０％", "𠮷", "แมว", "🍣", "%s", "{a}", "<b>", "</b>", "<unk>", "\ue001", "<spacing >"],
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)


@cache
def train_subword_tokenizer(data_config, is_japanese):
    pairs = generate_pairs(150, seed=0)
    if data_config.joint_vocabulary:
        lines = [text for pair in pairs for text in pair]
    else:
        lines = [japanese if is_japanese else english for english, japanese in pairs]
    has_word_spaces = data_config.joint_vocabulary or not is_japanese
    if data_config.within_words and not has_word_spaces:
        lines = [word for line in lines for word in get_segmenter("ja", pretokenized=False).split(line)]
    return SentencePieceTokenizer.train(lines, data_config.tokenizer, data_config.vocabulary, has_word_spaces)


def build_tokenizer(data_config, language, line):
    """A word vocabulary is closed, so it is built from `line`. Subwords are trained on unrelated text."""
    if data_config.tokenizer != "words":
        return train_subword_tokenizer(data_config, is_japanese=lacks_word_spaces(language))
    tokenizer = WordTokenizer(language, data_config.pretokenized)
    tokenizer.finalize_vocabulary([np.array(tokenizer.encode([line])[0], np.int32)], data_config.vocabulary)
    return load_tokenizer(tokenizer.to_bytes(), language, data_config)


def remove_spaces_at_tags(masked_text):
    return re.sub(f" *([{TAG_SENTINELS}]) *", r"\1", masked_text)


@pytest.mark.parametrize(
    ("language", "pretokenized"), [("en", False), ("fr", False), ("jpn", False), ("th", False), ("xx", True)]
)
@pytest.mark.parametrize("data_config", RECIPES_BY_DATA_CONFIG, ids=RECIPES_BY_DATA_CONFIG.values())
@settings(max_examples=60)
@given(text=texts)
@example(text="Windows 11 を使う")
@example(text='a  b\u3000c ▁ \ufffd " x" and / or ( %s )')
def test_any_line_round_trips(data_config, language, pretokenized, text):
    data_config = data_config.model_copy(update={"pretokenized": pretokenized})
    line = normalize_line(text)
    masked = mask_placeholders(line)
    tokenizer = build_tokenizer(data_config, language, masked.text)
    [ids] = tokenizer.encode([masked.text])
    decoded_text = tokenizer.decode(ids)
    assert len(tokenizer.tokenize(masked.text)) == len(ids)
    if isinstance(tokenizer, SentencePieceTokenizer) and re.search(rf"(?: |^)[{TAG_SENTINELS}]+\w", masked.text):
        # Subword encoding moves the space before such a tag behind it. The translation pipeline moves it back.
        assert remove_spaces_at_tags(decoded_text) == remove_spaces_at_tags(masked.text)
    else:
        assert restore_placeholders(decoded_text, masked.placeholders) == line
