from taiyaku.text.spans import keep_outer_whitespace, locate_pieces, replace_spans


def test_replacements_apply_in_text_order():
    assert replace_spans("abcd", [((3, 4), ""), ((0, 2), "X"), ((2, 2), "+")]) == "X+c"


def test_missing_piece_gets_empty_span():
    assert locate_pieces("a b 12 a", ["a", "x", "12", "a"]) == [(0, 1), (1, 1), (4, 6), (7, 8)]


def test_translation_takes_outer_whitespace_of_source():
    assert keep_outer_whitespace("\n a b\t", " 訳\n") == "\n 訳\t"
    assert keep_outer_whitespace(" ", "訳") == " "
