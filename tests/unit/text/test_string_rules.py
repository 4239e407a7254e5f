import random

import pytest

from taiyaku.text import abbreviations, accelerators, entities, icu, layout, letter_case, passthrough
from taiyaku.text.numbers import localize_number
from taiyaku.text.placeholder_syntax import find_placeholders
from taiyaku.text.verification import verify_translation

PLACEHOLDERS = (
    r"%PRODUCTNAME $(ARG1) $name$ [X7X] %#@books@ %<name>s %'d %jd %m %L1 %n %Y-%m-%d {0,8:N2} \n example.org "
    r"config.yaml /usr/share C:\Users --help @ann report_2024.xlsx"
)


def test_each_dropped_placeholder_is_reported():
    generator = random.Random(0)
    for _ in range(200):
        expected = generator.sample(PLACEHOLDERS.split(), 3)
        source = " and ".join(expected)
        assert [placeholder.text for placeholder in find_placeholders(source)] == expected
        problems = verify_translation(source, " und ".join(expected[1:]), "en", "de")
        assert [problem.kind for problem in problems] == ["placeholder_lost"]


def test_number_values_are_compared_across_locales():
    for value in random.Random(0).sample(range(1000, 10**7), 200):
        assert not verify_translation(f"{value:,} yen", f"{value:,} Yen".replace(",", "."), "en", "de")
        assert verify_translation(f"{value:,} yen", f"{value + 1}円", "en", "ja")[0].kind == "number_altered"


def test_date_is_localized():
    assert localize_number("March 17, 2031", "en", "ja") == "2031年3月17日"
    assert localize_number("3rd May", "en", "de") == "3. Mai"


def test_reordered_fields_are_reported():
    assert verify_translation("%d %s", "%s %d", "en", "de")[0].kind == "placeholder_order"


@pytest.mark.parametrize(("language", "text", "expected"), [("de", "Tor", "T&or"), ("ja", "閉…", "閉(&O)…")])
def test_accelerator_is_inserted(language, text, expected):
    _, accelerator = accelerators.strip_accelerator("Cl&ose")
    assert accelerators.insert_accelerator(text, accelerator, language) == expected
    assert not accelerators.find_accelerators("R&D and snake_case")


def test_icu_message_gets_target_categories():
    message = icu.expand_message("I have {n, plural, one {# cat} other {# cats}}.", "ja")
    assert icu.build_message(message, {"I have {n,#} cats.": "猫{n,#}匹"}) == "{n, plural, other {猫#匹}}"


def test_layout_round_trips():
    generator = random.Random(0)
    for _ in range(200):
        text = "".join(generator.choices(["- ", "1. ", "\t", "\r\n", " ", "word"], k=8))
        assert "".join(layout.split_layout(text)) == text


def test_text_is_normalized_for_the_model():
    assert entities.escape_entities(*entities.decode_entities("don&#8217;t &amp; &lt;")) == "don&#8217;t &amp; &lt;"
    assert letter_case.normalize_case("OPEN THE %s DOOR", str) == "Open the %s door"
    assert [passthrough.should_copy(text, "en") for text in ("$9.99", "休み", "Ｈｉ")] == [True, True, False]
    assert abbreviations.mask_abbreviations("am 3. Mai", "de") == "am 3x Mai"


@pytest.mark.parametrize(
    ("source", "translation", "language", "expected_count"),
    [
        ("10,000 yen", "1万円", "ja", 0),
        ("2.5 million", "250万", "ja", 0),
        ("March 17, 2031", "２０３１年３月１７日", "ja", 0),
        ("March 17, 2031", "2031年17月", "ja", 1),
        ("March 17, 2031", "17. März 2031", "de", 0),
        ("555-0142", "0142-555", "de", 2),
        ("100-2000 rows", "100 bis 2000 Zeilen", "de", 0),
        ("37 books", "三十七冊", "ja", 0),
        ("37 books", "siebenunddreißig Bücher", "de", 0),
        ("in 1358", "1358年（正平13年/延文3年）", "ja", 0),
        ("at 18:47", "午後6時47分", "ja", 0),
        ("at 18:47", "um 47 Uhr 18", "de", 1),
        ("on 12/31/2026", "12/2026/31", "ja", 1),
        ("on 2024-02-29", "2024-29-02", "de", 1),
        ("H.264", "D.264", "de", 1),
        ("UTF-8 text", "UTF-8-Text", "de", 0),
        ("cell A1", "セルＡ１", "ja", 0),
        ("range A1:E5", "A1 bis E5", "de", 0),
        ("version 2.0", "Version 2", "de", 1),
        ("2.50 mg", "2,50 mg", "de", 0),
        ("9.900", "9,90000", "de", 1),
        ("Sheet1", "Tabelle1", "de", 0),
        ("0xC000021A", "0xC000021", "de", 1),
        ("16:9", "16/9", "ja", 1),
        ("&2 Open", "2 Öffnen", "de", 1),
        ("12.5 mg", "12,5 mg", "de", 0),
        ("2.5 mg", "25 mg", "de", 1),
        ("version 3.14.2", "Version 3.2.14", "de", 1),
        ("555-0142", "555-142", "de", 2),
        ("at -5 degrees", "bei 5 Grad", "de", 1),
        ("{1>a<1}", "<1}a{1>", "de", 1),
        ("<b>a</b> <i>b</i>", "<b>a<i></b>b</i>", "de", 1),
        ("_Open", "Öffnen", "de", 1),
    ],
)
def test_problem_count(source, translation, language, expected_count):
    assert len(verify_translation(source, translation, "en", language)) == expected_count


def test_accelerator_round_trips():
    generator = random.Random(0)
    for _ in range(300):
        marker = generator.choice("&_~")
        _, accelerator = accelerators.strip_accelerator(f"{marker}Open")
        text = " ".join(generator.choices(["Öffnen", "Tor", "%s", "<b>", "開く", "3"], k=3))
        marked = accelerators.insert_accelerator(text, accelerator, generator.choice(["de", "ja"]))
        [found] = accelerators.find_accelerators(marked, marker=marker)
        assert marked[: found.start] + marked[found.end :] == text


def test_entities_round_trip():
    generator = random.Random(0)
    for _ in range(300):
        text = "".join(generator.choices(["&amp;", "&lt;", "&#8217;", "&brand;", "lt;", "a ", "<b>"], k=5))
        assert entities.escape_entities(*entities.decode_entities(text)) == text


def test_icu_expansion_is_stable():
    generator = random.Random(0)
    parts = ["Hi {name} ", "{n, plural, =0 {none} one {# cat} other {# cats}}", "{g, select, a {he} other {it}}"]
    for _ in range(50):
        message = icu.expand_message("".join(generator.sample(parts, 3)), "ru")
        sentences = icu.list_sentences(message)
        rebuilt = icu.build_message(message, {sentence: sentence for sentence in sentences})
        assert len(icu.list_sentences(icu.expand_message(rebuilt, "ru"))) == len(sentences) == 10
