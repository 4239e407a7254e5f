import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiyaku.text.sentences import join_sentences, split_near_midpoint, split_sentences

PIECES = ["Hi", "Dr.", ". ", "? ", "。", " ", "\number", "「", "」", '"', "🍣", "é", "<b>", "</b>", "{a.B}", "猫", ","]
paragraphs = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", []),
        ("en-US", ["Dr. Sato paid 3.50 dollars.", "Was it enough?", "Yes!"]),
        ("en", ["<b>Stop now.</b>", '<a title="One. Two">Open https://example.com/A.B?C now.</a>', "Thanks."]),
        ("ja", ["🍣は好きです。", "「はい。そうです。」と彼は言った。", "値は３．５である．", "<b>以上</b>"]),
        ("ja", ["本当ですか？", "はい、本当です！", "とても良い。"]),
        ("ja", ["12. 画像1.JPGを開く。", "閉じる。"]),
        ("xx", ["One thing.", "Another thing."]),
        ("en", [f"This is sentence {number}." for number in range(1000)]),
    ],
)
def test_split_inverts_join(language, sentences):
    assert split_sentences(join_sentences(sentences, language), language) == sentences


def test_separator_depends_on_language():
    assert [join_sentences(["a", "", "b"], language) for language in ("en", "ja", "th")] == ["a b", "ab", "a b"]


@pytest.mark.parametrize(
    "halves",
    [
        ("when it rains,", "we all stay inside the house"),
        ("so, we all stay", "inside the house"),
        ("雨が降ると、", "私たちは家の中にいます"),
        ("あいう", "えおか"),
        ("あ{a_long_name:,d}", "いう"),
        ("https://example.com/a,b", ""),
    ],
)
def test_split_near_midpoint(halves):
    assert split_near_midpoint(join_sentences(halves, "en" if halves[0].isascii() else "ja")) == halves


@given(paragraphs, st.sampled_from(["en", "ja"]))
def test_splitting_preserves_text_and_placeholders(text, language):
    for parts in (split_sentences(text, language), split_near_midpoint(text)):
        assert "".join("".join(parts).split()) == "".join(text.split())
        assert sum(part.count("{a.B}") for part in parts) == text.count("{a.B}")
