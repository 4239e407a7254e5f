import json
import pickle

import numpy as np
import pytest

from taiyaku.config.schema import DataConfig
from taiyaku.text.placeholders import SENTINEL_CHARACTERS
from taiyaku.tokenizers.registry import load_tokenizer
from taiyaku.tokenizers.word import WordTokenizer

WORD_CONFIG = DataConfig(tokenizer="words")
RESERVED_TOKENS = ["<pad>", "<unk>", "<s>", "</s>", *SENTINEL_CHARACTERS]
UNK_ID = 1


def build_tokenizer(language, lines, max_word_count=100, pretokenized=False):
    tokenizer = WordTokenizer(language, pretokenized)
    ids = np.concatenate(tokenizer.encode(lines))
    tokenizer.finalize_vocabulary([ids], max_word_count)
    return tokenizer, ids.tolist()


def test_vocabulary_keeps_most_frequent_words_and_control_strings_are_text():
    tokenizer, ids = build_tokenizer("xx", ["rare </s> b", "b </s> b"], 2, pretokenized=True)
    assert ids == [UNK_ID, 21, 20, 20, 21, 20]
    assert tokenizer.decode(tokenizer.encode(["</s> new b"])[0], ["copied"]) == "</s> copied b"


def test_spacing_tokens_occur_only_where_default_spacing_is_wrong():
    tokenizer, ids = build_tokenizer("ja", ["Windows 11 を使う"])
    assert (
        tokenizer.ids_to_tokens(ids)
        == tokenizer.tokenize("Windows 11 を使う")
        == ["Windows", "", "11", "", "を", "使う"]
    )
    assert tokenizer.tokenize("New Yorkを使う") == ["New", "York", "を", "使う"]


def test_spacing_token_is_kept_beyond_vocabulary_limit():
    tokenizer, _ = build_tokenizer("ja", ["猫と猫と猫と猫 と犬"], max_word_count=2)
    [ids] = tokenizer.encode(["犬 と猫"])
    assert ids.count(UNK_ID) == 1
    assert tokenizer.decode(ids, ["dog"]) == "dog と猫"


def test_unseen_spacing_is_omitted_from_ids_and_tokens():
    tokenizer, ids = build_tokenizer("en", ["a b."])
    assert tokenizer.encode(["a   b ."]) == [ids]
    assert tokenizer.tokenize("a   b .") == ["a", "b", "."]


def test_misplaced_spacing_tokens_are_ignored():
    tokenizer, [cat_id, space_id, dog_id] = build_tokenizer("ja", ["猫 犬"])
    assert tokenizer.decode([space_id, cat_id, space_id, space_id, dog_id, space_id]) == "猫 犬"
    assert tokenizer.decode([space_id]) == ""


def test_finalized_tokenizer_can_be_pickled():
    tokenizer, ids = build_tokenizer("ja", ["猫 と犬"])
    assert pickle.loads(pickle.dumps(tokenizer)).encode(["猫 と犬"]) == [ids]


@pytest.mark.parametrize(
    ("language", "text", "words", "expected"),
    [
        ("ja", "Windows 11 を使う", ["Windows", "11", "を", "使う"], "Windows11を使う"),
        ("jpn", "Windows 11 を使う", ["Windows", "11", "を", "使", "う"], "Windows 11 を使う"),
        ("en", "and/or  it's", ["and", "/", "or", "it", "'s"], "and / or it's"),
        ("eng", "it's", ["it", "'", "s"], "it 's"),
    ],
)
def test_format_1_vocabulary_keeps_its_segmentation_and_format(language, text, words, expected):
    content = json.dumps(RESERVED_TOKENS + words, ensure_ascii=False).encode()
    tokenizer = load_tokenizer(content, language, WORD_CONFIG)
    [ids] = tokenizer.encode([text])
    assert ids == list(range(20, 20 + len(words)))
    assert tokenizer.decode(ids) == expected
    assert tokenizer.to_bytes() == content


@pytest.mark.parametrize("content", [b"[", b"1", b'{"format": 3, "tokens": []}'])
def test_invalid_vocabulary_raises_value_error(content):
    with pytest.raises(ValueError):
        load_tokenizer(content, "en", WORD_CONFIG)
