import pytest

from taiyaku.config.schema import TaskConfig
from taiyaku.text.languages import (
    LanguagePair,
    check_language_order,
    compute_script_ratio,
    find_language_labels,
    get_base_language,
    get_language_name,
    get_language_pairs,
    is_language_label,
    is_same_language,
    lacks_word_spaces,
)
from taiyaku.text.sentences import join_sentences, split_sentences
from taiyaku.text.words import find_word_spans, get_bleu_tokenizer_name, get_segmenter, split_words
from taiyaku.utils.errors import UserError


def test_codes_and_names():
    assert [get_base_language(code) for code in ("en-US", "en_US", "JA", "iw")] == ["en", "en", "ja", "he"]
    assert [get_language_name(code) for code in ("ja_JP", "deu", "xx")] == ["Japanese", "German", "xx"]
    assert [lacks_word_spaces(code) for code in ("zh-TW", "th", "ko", "xx")] == [True, True, False, False]
    assert [is_language_label(label) for label in ("fr-CA", "French", "fra", "note")] == [True, True, True, False]
    assert compute_script_ratio("京都のABC, 12", "ja") == 0.5


def test_labels_match_by_code_or_name():
    assert find_language_labels(["id", "Deutsch", "ドイツ語", "de_AT", "GER", "dev"], "de", "ja") == [1, 2, 4, 3]
    assert find_language_labels(["zh-CN", "zh_TW"], "zh-TW") == [1]
    assert find_language_labels(["zh-CN", "zh_TW"], "zho-TW") == [1]


@pytest.mark.parametrize(
    ("alias", "code", "text"),
    [
        ("jpn", "ja", "Windows 11 を使う。猫が寝た。"),
        ("zho", "zh", "我用 Windows 11。猫睡了。"),
        ("deu", "de", "Das gilt bzw. Geht am 3. Mai. Es regnet."),
        ("tha", "th", "แมวนอน ฝนตก"),
    ],
)
def test_three_letter_code_behaves_as_two_letter_code(alias, code, text):
    def collect_results(language):
        return [
            get_base_language(language),
            get_language_name(language),
            lacks_word_spaces(language),
            is_language_label(language),
            is_same_language(language, code),
            compute_script_ratio(text, language),
            find_language_labels(["en", f"{code}-XY", code], language),
            split_sentences(text, language),
            join_sentences(["a", "b"], language),
            get_segmenter(language, pretokenized=False).split(text),
            get_bleu_tokenizer_name(language),
            split_words(text, language),
            find_word_spans(text, language),
        ]

    assert collect_results(alias) == collect_results(code)


def test_swapped_sides_are_rejected():
    pairs = [("I use Python.", "Pythonを使います。"), ("Kyoto (京都) is an old city.", "京都は古い都市だ。")]
    check_language_order(pairs, "en", "ja")
    with pytest.raises(UserError, match="swapped"):
        check_language_order(pairs, "ja", "en")
    for source, target in [("ja", "ja"), ("src", "tgt"), ("zh", "ja")]:
        check_language_order(pairs, source, target)
    for sample in ([], [("a b c", "c b a")], [("1 2", "2 1")]):
        check_language_order(sample, "ja", "en")


def test_tasks_select_language_pairs():
    language_pair = LanguagePair("en", "ja")
    all_pairs = get_language_pairs(TaskConfig(reverse=0.3, autoencode="both"), language_pair)
    assert all_pairs == [language_pair, language_pair.reversed(), ("ja", "ja"), ("en", "en")]
    assert [pair.is_translation for pair in all_pairs] == [True, True, False, False]
    assert get_language_pairs(TaskConfig(translate=False, autoencode="target"), language_pair) == [("ja", "ja")]


@pytest.mark.parametrize(
    ("language", "labels", "expected"),
    [
        ("zh", "zh-TW zh-CN zh-Hant", ["zh-CN"]),
        ("zh-Hans", "zh-TW zh_HK zh-CHT zh-rTW", []),
        ("zh-Hant", "zh zh-HK zh_TW", ["zh_TW"]),
        ("zh-TW", "zh-CN zh-Hant-HK", ["zh-Hant-HK"]),
        ("zh-TW", "简体中文 繁體中文", ["繁體中文"]),
        ("zh-TW", "English Chinese", ["Chinese"]),
        ("sr-Latn", "sr sr-Cyrl-RS sr_RS@latin", ["sr_RS@latin"]),
        ("sr", "sr-Latn sh", []),
        ("ja", "en ja_note ja_comment ja-Jpan-JP", ["ja-Jpan-JP"]),
        ("ja-Jpan-JP", "ja_JP.UTF-8", ["ja_JP.UTF-8"]),
        ("ca", "ca-ES-valencia", ["ca-ES-valencia"]),
        ("de", "de-DE-1996", ["de-DE-1996"]),
        ("fr", "fr-CA fr-FR-x-corp", ["fr-FR-x-corp"]),
        ("no", "nn-NO nb-NO", ["nb-NO"]),
        ("en", "en-GB en-US", ["en-US"]),
        ("en-AU", "en-US en en-GB", ["en-GB"]),
        ("es-MX", "es-ES es-419", ["es-419"]),
    ],
)
def test_closest_tag_in_the_same_script_is_selected(language, labels, expected):
    labels = labels.split()
    assert [labels[index] for index in find_language_labels(labels, language)[:1]] == expected


def test_bare_code_of_a_model_equals_any_script():
    assert is_same_language("zh", "zh-TW")
    assert is_same_language("zh-Hant", "zh_TW")
    assert not is_same_language("zh-CN", "zh-TW")
    assert compute_script_ratio("knjiga", "sr-Latn") == 1
