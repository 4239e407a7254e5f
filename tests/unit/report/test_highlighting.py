from taiyaku.report.highlighting import Highlight, highlight_differences, split_fragments


def test_overlapping_highlights_lose_no_text():
    fragments = split_fragments("abcdef", [Highlight(3, 5, "y"), Highlight(1, 4, "x"), Highlight(2, 3, "z")])
    assert fragments == [("a", ""), ("bcd", "x"), ("e", "y"), ("f", "")]


def test_differences_are_relative_to_closest_reference():
    fragments = highlight_differences("the cat sat down", ["a dog ran away", "the cat lay down"], "en")
    assert fragments == [("the cat ", ""), ("sat", "differs"), (" down", "")]
