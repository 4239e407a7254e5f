import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiyaku.text.placeholders import (
    SENTINEL_CHARACTERS,
    TAG_SENTINELS,
    VALUE_SENTINELS,
    FixedSpan,
    Placeholder,
    mask_pair,
    mask_placeholders,
    restore_placeholders,
)

V0, V1, *_ = VALUE_SENTINELS
T0, T1, *_ = TAG_SENTINELS
VALUES = [
    *["%s", "%1$d", "%(name)s", "%.2f", "%lld", "%@", "%1", "{name}", "{}", "{0:>8}", "{{ x }}", "${x}", "%{n}"],
    *[
        "https://example.com/a_(b)?c=1&d=%20#e",
        "www.example.org",
        "a.b+c@example.co.jp",
        "getName()",
        ".env",
        "&&",
        "''{0}''",
    ],
    r"C:\Users\Ann\My Documents\report.docx",
    *["🍣🍺", "👩\u200d👧", "❤\ufe0f", "1\ufe0f\u20e3", V1, T1],
]
TAGS = ["<b>", "</b>", "<br/>", "<br />", '<a href="https://example.com/?a=1">', "<s>", "</s>", "<unk>", "<x2/>"]


@pytest.mark.parametrize("placeholder", VALUES + TAGS)
@pytest.mark.parametrize("template", ["See {}.", "{}を見て。", "(at {}), then"])
def test_placeholder_becomes_one_sentinel(placeholder, template):
    sentinel = T0 if placeholder in TAGS else V0
    masked = mask_placeholders(template.format(placeholder))
    assert (masked.text, masked.placeholders) == (template.format(sentinel), [Placeholder(sentinel, placeholder)])


@pytest.mark.parametrize(
    "prose",
    [
        "50% of",
        "100%sure",
        "100%-owned",
        "5%-10%",
        "a < b > c",
        "x <y and z> w",
        "R&D; AT&T",
        "<注意>",
        "{a b c}",
        "a@b",
    ],
)
def test_prose_is_not_masked(prose):
    assert mask_placeholders(prose).text == prose


def test_terms_use_value_sentinels():
    masked = mask_placeholders("<b>%s cat</b>", [FixedSpan(6, 9, "猫", is_term=True)])
    assert masked.text == f"{T0}{V0} {V1}{T1}"
    assert masked.placeholders[2] == Placeholder(V1, "猫", is_term=True)
    assert restore_placeholders(f"{T0}{V1}と{V0}{T1}", masked.placeholders) == "<b>猫と%s</b>"


def test_sentinels_are_reused_cyclically():
    masked = mask_placeholders("".join(f"{{{n}}}" for n in range(10)))
    assert masked.text == VALUE_SENTINELS + V0 + V1
    assert restore_placeholders(V1 + V0 + V0 + V1 + V1 + T0, masked.placeholders) == "{1}{0}{8}{9}"


def test_opening_tag_precedes_closing_tag():
    assert restore_placeholders(f"{T1}赤{T0}", mask_placeholders("<b>red</b>").placeholders) == "<b>赤</b>"


def test_pair_shares_sentinels():
    assert mask_pair("{only} {a} <b>{b}</b>", "<b>{b}</b>と{a} %s") == (
        f"{{only}} {V0} {T0}{V1}{T1}",
        f"{T0}{V1}{T1}と{V0} %s",
    )
    assert mask_pair("%s %s", "%s") == (f"{V0} %s", V0)


@given(
    st.lists(
        st.sampled_from([*VALUES, *TAGS, *SENTINEL_CHARACTERS, " ", "<", "%"]) | st.text(max_size=3), max_size=30
    ).map("".join)
)
def test_round_trip(text):
    masked = mask_placeholders(text)
    assert restore_placeholders(masked.text, masked.placeholders) == text
    assert mask_pair(text, text) == (masked.text, masked.text)
