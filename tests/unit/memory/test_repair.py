import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiyaku.memory.repair import MatchRepairer
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX
from taiyaku.text.verification import verify_translation


def repair(languages, stored_source, stored_target, source):
    repairer = MatchRepairer(source, LanguagePair(*languages.split("-")), DEFAULT_SYNTAX)
    return repairer.repair_target(stored_source, stored_target)


@pytest.mark.parametrize(
    ("languages", "stored_source", "stored_target", "source", "expected"),
    [
        ("en-de", "Open it.", "Öffne es.", "<b>Open it.</b>", "<b>Öffne es.</b>"),
        ("en-de", "<a></a><b>Open <i>it</i>.</b>", "<a></a><b>Öffne <i>es</i>.</b>", "Open it.", "Öffne es."),
        (
            "en-de",
            "<b>A</b> or <i>B</i>",
            "<i>B</i> oder <b>A</b>",
            "<g1>A</g1> or <g2>B</g2>",
            "<g2>B</g2> oder <g1>A</g1>",
        ),
        ("en-de", "Delete %s?", "%s löschen?", "Delete {name}?", "{name} löschen?"),
        ("en-de", "Move {a} to {b}", "Nach {b} kommt {a}", "Move {b} to {c}", "Nach {c} kommt {b}"),
        ("en-de", "Move %s to %s", "%s nach %s", "Move {a} to {b}", "{a} nach {b}"),
        ("en-de", "Open a.txt now", "Jetzt a.txt öffnen", "Open b.pdf now", "Jetzt b.pdf öffnen"),
        ("en-de", "Page 2 of 5", "Von 5 die Seite 2", "Page 3 of 12", "Von 12 die Seite 3"),
        ("en-de", "Heading 1", "Überschrift 1", "Heading 2", "Überschrift 2"),
        ("en-de", "Adds 2.5 cm", "Plus 2,5 cm", "Adds 3.75 cm", "Plus 3,75 cm"),
        ("en-ru", "Found 5 files", "Найдено 5 файлов", "Found 11 files", "Найдено 11 файлов"),
        ("en-de", "Save ~all", "Alles ~speichern", "Save all", "Alles speichern"),
        ("en-de", "_Save all", "Alles s_peichern", "&Save all...", "Alles s&peichern..."),
        ("en-ja", "_Open", "開く(_O)", "O~pen:", "開く(~P):"),
        ("en-de", "Save all", "Alles speichern", "SAVE ALL", "ALLES SPEICHERN"),
        ("en-de", "Page size", "Seitengröße", "page size", "Seitengröße"),
        ("en-fr", "Page size", "Taille de page", "page size:", "taille de page\xa0:"),
        ("en-fr", "page size", "taille de page", "Page Size", "Taille de page"),
        ("en-ja", "Saves the file", "ファイルを保存します", "Saves the file.", "ファイルを保存します。"),
        ("en-de", "Save\xa0all", "Alles speichern", "Save all", "Alles speichern"),
        ("en-de", "Number", "Nr.", "Number:", "Nr.:"),
    ],
)
def test_safe_difference_is_repaired(languages, stored_source, stored_target, source, expected):
    assert repair(languages, stored_source, stored_target, source) == expected


@pytest.mark.parametrize(
    ("languages", "stored_source", "stored_target", "source"),
    [
        ("en-de", "Do save it", "Speichern", "Do not save it"),
        ("en-ru", "Found 5 files", "Найдено 5 файлов", "Found 2 files"),
        ("ja-en", "3個のファイル", "3 files", "1個のファイル"),
        ("de-en", "Der 4. Tag", "The 4th day", "Der 22. Tag"),
        ("en-ja", "3 items", "3つの項目", "12 items"),
        ("en-de", "Wait 2 days", "Warte zwei Tage", "Wait 3 days"),
        ("en-de", "Row 2, column 2", "Spalte 2, Zeile 2", "Row 3, column 4"),
        ("en-de", "Move {a} to {b}", "Nach {b} kommt {a}", "Move %s to %s"),
        ("en-de", "Found 3 files", "3 Dateien gefunden", "Found %d files"),
        ("en-de", "<b>A</b> or <b>B</b>", "<b>B</b> oder <b>A</b>", "<g1>A</g1> or <g2>B</g2>"),
        ("en-de", "Click Save now", "Jetzt Speichern", "Click <b>Save</b> now"),
        ("en-de", "Hello <x1/>", "Hallo <x1/>", "Hello"),
        ("en-de", "It is saved.", "Es ist gespeichert.", "It is saved?"),
        ("en-de", "No.", "Nr.", "No"),
        ("en-de", "Contact us", "Schreiben Sie uns", "Contact US"),
        ("en-de", "Power", "Energie", "POWER"),
        ("en-es", "Well done!", "¡Bien hecho!", "Well done."),
    ],
)
def test_unsafe_difference_is_refused(languages, stored_source, stored_target, source):
    assert repair(languages, stored_source, stored_target, source) is None


PIECES = ["a", "A", " ", "<b>", "</b>", "<x1/>", "%s", "{n}", "1", "2.5", "_", "&", ".", ":", "İ", "\n", "\x01", "\x02"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join)


@given(TEXTS, TEXTS, st.sampled_from(PIECES), st.sampled_from(PIECES))
def test_repair_passes_verification_or_is_refused(source, target, old_piece, new_piece):
    new_source = source.replace(old_piece, new_piece)
    for stored_target in (source, target):
        translation = repair("en-de", source, stored_target, new_source)
        assert translation is None or not verify_translation(new_source, translation, "en", "de")
