import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from taiyaku.text.words import (
    count_bigrams,
    count_repeats,
    find_word_spans,
    get_bleu_metric,
    get_mecab_tagger,
    get_segmenter,
    split_words,
)

MOSES = MosesTokenizer("en")
CHUNKS = [
    *["Mr.", "No.", "5", "5,300.", "it's", "'tis", "dogs'", "U.S.", "end.", "The", "the", "(a),", '"So,"', "é."],
    *["...", "a-b", "1990's", ",", "3,"],
]


@given(st.lists(st.sampled_from(CHUNKS), min_size=1, max_size=6).map(" ".join))
def test_cached_split_equals_moses(text):
    assert get_segmenter("en", pretokenized=False).split(text) == MOSES.tokenize(text, escape=False)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "It's \"ours\" & Mr. Li's (really), isn't it?"),
        ("en", "Pay $5 and/or 10% [in 2.5 days]; it’s “free”..."),
        ("fr", "C'est l'eau qu'il boit, n'est-ce pas."),
        ("ja", "彼はNew Yorkへ７０％（２）行った。"),
    ],
)
def test_default_spacing_restores_ordinary_text(language, text):
    segmenter = get_segmenter(language, pretokenized=False)
    words = segmenter.split(text)
    assert len(words) > 8
    assert segmenter.join(words) == text


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [("en", "Yes, a.", "Yes , a ."), ("ja", "猫が寝た。", "猫 が 寝 た 。"), ("zh", "猫睡 ab", "猫 睡 ab")],
)
def test_word_spans_select_metric_words(language, text, expected):
    assert split_words(text, language) == expected.split()
    assert [text[start:end] for start, end in find_word_spans(text, language)] == expected.split()


def test_pretokenized_text_is_split_on_spaces():
    assert split_words("猫が 寝た。", "ja", pretokenized=True) == ["猫が", "寝た。"]


def test_word_spans_account_for_character_references():
    assert find_word_spans("Q&amp;a a", "en") == [(0, 1), (1, 2), (6, 7), (8, 9)]


@given(st.text(), st.sampled_from(["en", "ja", "zh", "th"]))
def test_word_spans_are_ordered_and_in_range(text, language):
    offsets = [0, *(offset for span in find_word_spans(text, language) for offset in span), len(text)]
    assert offsets == sorted(offsets)


def test_count_bigrams():
    assert count_bigrams([1, 2, 1, 2]) == {(1, 2): 2, (2, 1): 1}


@pytest.mark.parametrize(
    ("language", "pieces"),
    [
        ("en", [*"ab12..,,--  \t\n\xa0é٣", "&amp;", "<skipped>", *map(chr, range(33, 127, 3)), *"&'()/:@[`{~"]),
        ("ja", [*"猫がのをは。 \u3000a1", "東京", "です", "ます"]),
    ],
)
def test_words_and_repeat_counts_follow_sacrebleu(language, pieces):
    generator = random.Random(0)
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=generator.randrange(10)))
        words = get_bleu_metric(language).tokenizer(text.rstrip()).split()
        assert split_words(text, language) == words
        bigrams = count_bigrams(words)
        doubled_count = sum(count for (first, second), count in bigrams.items() if first == second)
        assert count_repeats(text, language) == bigrams.total() - len(bigrams) + doubled_count


def test_parse_in_another_thread_leaves_mecab_nodes_intact():
    node = get_mecab_tagger().parseToNode("東京に行く").next
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(split_words, "猫が好き", "ja").result() == ["猫", "が", "好き"]
    assert [node.surface, node.next.surface] == ["東京", "に"]
