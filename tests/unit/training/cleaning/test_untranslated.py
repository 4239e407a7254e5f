import pytest

from taiyaku.training.cleaning.untranslated import UntranslatedPairFilter

TRANSLATED_PAIRS = [
    ("Save the file in Microsoft Office.", "Speichern Sie die Datei in Microsoft Office."),
    ("Click OK to delete the table.", "Klicken Sie auf OK, um die Tabelle zu löschen."),
    ("Insert a name and a format.", "Geben Sie Name und Format ein."),
    ("The sum is computed by SUM.", "Die Summe wird mit SUM berechnet."),
    ("Run git commit now.", "Führen Sie jetzt git commit aus."),
]


@pytest.mark.parametrize(
    "text",
    ["Save", "Sa_ve", "Insert Table", "Delete %s?", "Sum", "Unseen words form running text.", "ファイルを保存します。"],
)
def test_copy_of_translatable_text_is_untranslated(text):
    assert UntranslatedPairFilter(TRANSLATED_PAIRS).is_untranslated((text, text))


@pytest.mark.parametrize(
    "text",
    [
        "Microsoft Office",
        "OK",
        "Name",
        "SUM",
        "git commit",
        "Helvetica",
        "%s",
        "12:30",
        "x",
        "日本語",
        "https://example.com/save/the/file",
    ],
)
def test_names_symbols_and_shared_words_are_kept(text):
    assert not UntranslatedPairFilter(TRANSLATED_PAIRS).is_untranslated((text, text))


def test_copies_in_sample_are_not_evidence():
    assert UntranslatedPairFilter(TRANSLATED_PAIRS + [("Save", "Save")] * 10).is_untranslated(("Save", "Save"))


def test_partly_translatable_copy_is_untranslated_only_among_many_copies():
    pair = ("Name Table", "Name Table")
    assert not UntranslatedPairFilter(TRANSLATED_PAIRS).is_untranslated(pair)
    pair_filter = UntranslatedPairFilter([*TRANSLATED_PAIRS, ("Save", "Save"), ("Insert", "Insert")])
    assert pair_filter.is_untranslated(pair)
    assert not pair_filter.is_untranslated(("Microsoft Office", "Microsoft Office"))


def test_unspaced_source_is_compared_by_character():
    pair_filter = UntranslatedPairFilter([("表を保存します。", "Save the table.")])
    assert pair_filter.is_untranslated(("保存", "保存"))


def test_corpus_within_one_language_keeps_identical_sentences():
    pair_filter = UntranslatedPairFilter([("Choose the color of the line.", "Choose the colour of the line.")])
    assert not pair_filter.is_untranslated(("Choose the line.", "Choose the line."))


def test_translated_pair_is_kept():
    assert not UntranslatedPairFilter(TRANSLATED_PAIRS).is_untranslated(TRANSLATED_PAIRS[0])
