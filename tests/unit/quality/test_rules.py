import pytest

from taiyaku.formats.locations import Location
from taiyaku.quality.results import Verdict
from taiyaku.quality.rules.consistency import find_inconsistencies
from taiyaku.quality.rules.pair import apply_pair_rules
from taiyaku.quality.rules.terms import check_terms
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX
from taiyaku.translation.glossary import Glossary

ICU_SOURCE = "{count, plural, one {# file in {name}} other {# files in {name}}}"


def apply_rules(languages, source, translation):
    language_pair = LanguagePair(*languages.split("-"))
    return apply_pair_rules(Verdict(0, False, []), (source, translation), language_pair, DEFAULT_SYNTAX)


@pytest.mark.parametrize(
    ("languages", "source", "translation", "expected"),
    [
        ("en-de", "Wait 10 days.", "Warte 100 Tage.", ("number", "100")),
        ("en-de", "Use 3D, or three views.", "Nutze 1D oder drei Ansichten und 3D.", ("number", "1")),
        ("en-de", "Wait 1.5 days.", "Warte 15 Tage.", ("number", "15")),
        ("en-de", "Wait three days.", "Warte 4 Tage.", ("number", "4")),
        ("en-de", "Select cell A12.", "Wähle die Zelle A13.", ("number", "A13")),
        ("en-de", "Mix at 1:2.", "Mische 2:1.", ("number", "2:1")),
        ("en-fr", "Wait 3 days.", "Attendez 4 jours.", ("number", "4")),
        ("en-fr", "Wait 45 days.", "Attendez des jours.", ("number", "45")),
        ("en-cs", "a debt of 34 trillion", "dluh 34 miliard", ("number", "34")),
        ("en-ja", "1.8 billion people", "1.8億人", ("number", "1.8億")),
        ("en-de", "Open %s now.", "Jetzt öffnen.", ("placeholder", "%s")),
        ("en-de", "Open <b>it</b>.", "Öffne <b>es.", ("tag", "</b>")),
        ("en-de", "See https://example.org/a now.", "Siehe jetzt.", ("url", "https://example.org/a")),
        ("en-de", "_Open", "Öffnen", ("accelerator", "_")),
        ("en-ja", "Anchor", "Anchor", ("untranslated", "Anchor")),
        ("en-de", "Page _layout", "_Page layout", ("untranslated", "_Page layout")),
        ("ja-en", "猫が好きです。", "猫が好きです。", ("untranslated", "猫が好きです")),
        (
            "en-de",
            "It failed. Please try again in a minute.",
            "Es schlug fehl. Please try again in a minute.",
            ("untranslated", "Please try again in a minute"),
        ),
        ("en-de", "a red car", "ein rotes Auto rotes Auto", ("repeated", "rotes Auto")),
        ("en-ja", "a simple method", "単純な単純な手法", ("repeated", "単純な")),
        ("en-ja", ICU_SOURCE, "{count, plural, other {# 個のファイル}}", ("placeholder", ICU_SOURCE)),
    ],
)
def test_error_is_flagged_with_kind_and_span(languages, source, translation, expected):
    verdict = apply_rules(languages, source, translation)
    assert verdict.flagged
    assert [(issue.kind, issue.text) for issue in verdict.issues] == [expected]


@pytest.mark.parametrize(
    ("languages", "source", "translation"),
    [
        ("en-cs", "a debt of 34 trillion", "dluh 34 bilionů"),
        ("en-ja", "100k meters", "10万メートル"),
        ("zh-en", "约26万亿元", "about 26 trillion yuan"),
        ("en-ru", "No UTF8 support", "Нет поддержки UTF-8"),
        ("en-de", "Due on 2031-03-17.", "Fällig am 17.03.2031."),
        ("en-cs", "from 6-8 p.m.", "od 18 do 20 hodin"),
        ("ja-en", "1305年-1358年", "from 1305-58"),
        ("ja-en", "寛弘4年に", "in 1007"),
        ("en-fr", "Wait 3 days.", "Attendez trois jours."),
        ("en-ja", "Write in double lines", "１行を２行にする"),
        ("en-ja", "Sales quadrupled.", "売上は4倍になった。"),
        ("en-ja", "@user18 hello", "＠user18 こんにちは"),
        ("en-ru", "%m/%d/%y", "%d.%m.%Y"),
        ("en-de", "Format", "Format"),
        ("en-ja", "PDF", "PDF"),
        ("en-ja", "Num_Lock", "Num_Lock"),
        ("en-de", "Read The Lord of the Rings.", "Lies The Lord of the Rings."),
        ("en-de", "Those who use the file", "Alle, die die Datei nutzen"),
        ("en-ja", "The wind howls.", "風がビュウビュウ吹く。"),
        ("en-ja", ICU_SOURCE, "{count, plural, other {{name} の # 個のファイル}}"),
    ],
)
def test_correct_translation_is_not_flagged(languages, source, translation):
    assert not apply_rules(languages, source, translation).flagged


@pytest.mark.parametrize(
    ("translation", "expected"),
    [("Zwei ~Arbeitsblätter", ["sheets"]), ("Zwei Ta~bellen", []), ("~Pivottabelle", [])],
)
def test_glossary_term_may_be_inflected_or_marked(translation, expected):
    issues = check_terms("~Two sheets", translation, "de", Glossary({"sheet": "Tabelle"}), DEFAULT_SYNTAX)
    assert [issue.text for issue in issues] == expected


def test_minority_translation_is_inconsistent_within_its_context():
    pairs = [("Open", "Offen"), ("_Open", "Ö_ffnen"), ("Open", "Öffnen"), ("Open", "Geöffnet")]
    issues, is_flagged = find_inconsistencies(pairs, [Location(1), Location(2), Location(3), Location(4, context="a")])
    assert (list(issues), is_flagged) == ([0], True)
    assert issues[0].message == "The same source is translated as 'Öffnen' (line 2)."


def test_many_alternatives_are_listed_but_not_flagged():
    issues, is_flagged = find_inconsistencies([("Open", word) for word in "abcdef"], list(map(Location, range(1, 7))))
    assert (len(issues), is_flagged) == (5, False)
