from lxml import html

from taiyaku.formats.locations import Location
from taiyaku.quality.results import ErrorSpan, Verdict
from taiyaku.report.verdicts import CheckedLine, format_verdicts, render_verdicts_page
from taiyaku.text.languages import LanguagePair

ERROR_SPANS = [ErrorSpan("omitted", "source", 12, 16, "fish"), ErrorSpan("repeated", "translation", 2, 4, "猫が")]
LINES = [
    CheckedLine(Location(1), "Good morning.", "おはよう。\x1b[2J", Verdict(0.1, False, [])),
    CheckedLine(Location(2), "The cat ate fish.", "猫が猫が食べた。", Verdict(0.9, True, ERROR_SPANS)),
]


def test_text_is_sorted_by_risk_and_marks_spans():
    assert format_verdicts(LINES).split("\n\n") == [
        "1 of 2 lines flagged: 1 omitted, 1 repeated.",
        "line 2  risk 0.90  FLAGGED\n  The cat ate [[omitted: fish]].\n  猫が[[repeated: 猫が]]食べた。",
        "line 1  risk 0.10\n  Good morning.\n  おはよう。\ufffd[2J",
    ]


def test_page_is_sorted_by_risk_and_marks_spans():
    tree = html.fromstring(render_verdicts_page(LINES, LanguagePair("en", "ja")))
    marks = [(mark.get("class"), mark.text) for mark in tree.xpath("//tbody[1]//mark[@title]")]
    assert marks == [("omitted", "fish"), ("repeated", "猫が")]
