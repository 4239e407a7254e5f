import pytest

from taiyaku.metrics.phrases import find_optional_spans, find_phrase_spans


def test_japanese_phrases_are_bunsetsu():
    text = "彼は機械翻訳の論文を発表した"
    assert [text[start:end] for start, end in find_phrase_spans(text, "ja")] == [
        "彼は",
        "機械翻訳の",
        "論文を",
        "発表した",
    ]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("彼は機械翻訳の論文を発表した", "ja", ["機械翻訳の", "機械翻訳の論文を"]),
        ("彼は機械翻訳の論文を発表した", "jpn", ["機械翻訳の", "機械翻訳の論文を"]),
        ("彼が書いた本を読んだ", "ja", []),
        ("We met friends in Kyoto on Monday", "en", [" in Kyoto on Monday", " on Monday"]),
        ("The old cat is in the garden", "en", []),
        ("Wir bleiben hier, weil es regnet", "de", [", weil es regnet"]),
    ],
)
def test_optional_spans(text, language, expected):
    assert [text[start:end] for start, end in find_optional_spans(text, language)] == expected
