from hypothesis import given
from hypothesis import strategies as st

from taiyaku.text.normalization import normalize_line


def test_compatibility_forms_are_preserved():
    forms = "，７０％（２）ｶﾞ①\ufa19\U0002f800\u212b\u3000𠮷"
    assert normalize_line(forms + "か\u3099") == forms + "が"


@given(st.text())
def test_result_is_one_line_and_idempotent(text):
    line = normalize_line(text)
    assert len(line.splitlines()) <= 1
    assert normalize_line(line) == line


def test_no_break_space_before_word_becomes_space():
    assert normalize_line('are\xa0"paid"\xa0(late)') == 'are "paid" (late)'
    assert normalize_line("It\xa0is\xa05,\xa0too: «\xa0Oui\xa0! 10\xa0000") == "It is 5, too: «\xa0Oui\xa0! 10\xa0000"
