from lxml import html

from taiyaku.formats.locations import Location
from taiyaku.metrics.comparison import compare_systems
from taiyaku.metrics.evaluation_set import EvaluationSet
from taiyaku.quality.results import ErrorSpan, Verdict
from taiyaku.report.html import render_comparison_page
from taiyaku.report.verdicts import CheckedLine, render_verdicts_page
from taiyaku.text.languages import LanguagePair

MARKUP = '<script>alert("x")</script> & <img src=x>'


def assert_markup_is_escaped(page):
    tree = html.fromstring(page)
    assert not tree.xpath("//script[contains(., 'alert')] | //img | //*[@src or @href]")
    assert MARKUP in tree.text_content()


def test_comparison_page_escapes_user_text():
    comparison = compare_systems({MARKUP: [[MARKUP + " more"]]}, EvaluationSet([[MARKUP]], "en"))
    assert_markup_is_escaped(render_comparison_page(comparison))


def test_verdicts_page_escapes_user_text():
    verdict = Verdict(1, True, [ErrorSpan("added", "translation", 0, 8, MARKUP[:8], MARKUP)])
    lines = [CheckedLine(Location(1, MARKUP, MARKUP), MARKUP, MARKUP, verdict)]
    assert_markup_is_escaped(render_verdicts_page(lines, LanguagePair('"><script>', "en")))
