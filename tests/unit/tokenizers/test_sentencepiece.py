import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import STORED_MODEL_DIRECTORY

from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.text.placeholders import TAG_SENTINELS
from taiyaku.tokenizers.sentencepiece import SentencePieceTokenizer

FIRST_BYTE_ID = 20
PIECES = ["the", "手法", "，７０％（２）", "𠮷", "🍣", "<s>", "</s>", "<unk>", "ｶﾞ", "é", "▁", "\ufffd"]


@pytest.fixture(scope="module")
def tokenizer():
    lines = [text for pair in generate_pairs(200, seed=0) for text in pair]
    return SentencePieceTokenizer.train(lines, "bpe", 100_000, has_word_spaces=True)


@given(text=st.lists(st.sampled_from(PIECES), min_size=1).map(" ".join))
def test_tokens_spell_text_without_reserved_ids(tokenizer, text):
    [ids] = tokenizer.encode([text])
    assert min(ids) >= FIRST_BYTE_ID
    assert tokenizer.decode(ids) == text
    assert "".join(tokenizer.tokenize(text)) == text.replace(" ", "")


def test_invalid_bytes_and_line_breaks_are_not_decoded(tokenizer):
    [ids] = tokenizer.encode(["the"])
    assert tokenizer.decode([*ids, FIRST_BYTE_ID + 0xE9, FIRST_BYTE_ID + 0x0A]) == "the"


def test_word_after_tag_keeps_its_word_initial_piece(tokenizer):
    tag = TAG_SENTINELS[0]
    assert tokenizer.encode([f"a {tag}method", f"{tag}method"]) == tokenizer.encode([f"a{tag} method", f"{tag} method"])


def test_outer_spaces_are_not_encoded(tokenizer):
    assert tokenizer.encode([" the ", " "]) == tokenizer.encode(["the", ""])


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("ja", "Windows 11 を使う", "Windows 11 を使う"),
        ("ja", "手法\u3000A を %s で", "手法\u3000A を %s で"),
        ("ja", "手法  A", "手法 A"),
        ("en", "Use  Windows 11.", "Use Windows 11."),
    ],
)
def test_format_1_model_decodes_spaces(language, text, expected):
    stored_tokenizer = SentencePieceTokenizer((STORED_MODEL_DIRECTORY / f"tokenizer.{language}.model").read_bytes())
    [ids] = stored_tokenizer.encode([text])
    assert stored_tokenizer.decode(ids) == expected
    assert "".join(stored_tokenizer.tokenize(text)) == text.replace(" ", "")


@given(data=st.data())
def test_joined_pieces_equal_library_decoding(tokenizer, data):
    ids = data.draw(st.lists(st.integers(FIRST_BYTE_ID + 256, len(tokenizer) - 1)))
    assert tokenizer.decode(ids) == tokenizer.decode([*ids, tokenizer.special_tokens.eos_id])
