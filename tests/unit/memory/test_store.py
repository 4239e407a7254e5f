import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from taiyaku import UserError
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.suggestions import Suggestion, append_suggestion, read_suggestions
from taiyaku.memory import index
from taiyaku.memory.loading import read_memory
from taiyaku.memory.store import TranslationMemory
from taiyaku.text.languages import LanguagePair

OPTIONS = ReaderOptions("en", "de")


def make_memory(pairs):
    memory = TranslationMemory(LanguagePair("en", "de"))
    memory.add_pairs(pairs.items(), "tm")
    return memory


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<b>Sa_ve</b> 12 of %(count)d {name}!", ["save", "0", "of", "0", "0"]),
        ("ファイルを開く(&O)", ["ファイル", "を", "開", "く"]),
        ("Größe ändern", ["größe", "ändern"]),
        ("फ़ाइल खोलें।", ["फ़ाइल", "खोलें"]),
    ],
)
def test_match_words_ignore_markup(text, expected):
    assert index.split_match_words(text) == expected


def test_postings_find_the_best_match_of_an_exhaustive_search(monkeypatch):
    monkeypatch.setattr(index, "MAX_UNINDEXED_COUNT", 100)
    monkeypatch.setattr(index, "CANDIDATE_COUNT", 20)
    monkeypatch.setattr(index, "MAX_POSTING_COUNT", 500)
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefgh", k=5)) for _ in range(300)]
    weights = [1 / rank for rank in range(1, 301)]
    texts = [" ".join(generator.choices(words, weights, k=10)) for _ in range(2000)]
    fuzzy_index = index.FuzzyIndex()
    fuzzy_index.add_texts(texts[:1950])
    fuzzy_index.add_texts(texts[1950:])
    for text in texts[::20]:
        query = "new " + text.partition(" ")[2]
        assert (
            fuzzy_index.find_similar_texts(query, 0.7, 1)
            == fuzzy_index.find_similar_texts(query, 0.7, 1, is_exhaustive=True)
            != []
        )


def test_sentence_of_a_longer_segment_is_matched_as_an_excerpt():
    memory = make_memory({"Open the red file. Close the window.": "Öffne die rote Datei. Schließe das Fenster."})
    [match] = memory.find_fuzzy_matches("Close the door.")
    assert (match.target, match.similarity, match.is_excerpt) == ("Schließe das Fenster.", 66, True)


def test_additions_are_searchable_while_other_threads_search(monkeypatch):
    monkeypatch.setattr(index, "MAX_UNINDEXED_COUNT", 10)
    memory = make_memory({})

    def add_and_find(word):
        memory.add_pairs([(f"open the {word} file", word)], "tm")
        return memory.find_fuzzy_matches(f"open the {word} files")[0].target

    words = [first + second for first in "abcdefghij" for second in "abcdefghij"]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(add_and_find, words)) == words


def test_later_file_wins_and_whitespace_is_kept(tmp_path):
    (tmp_path / "old.tsv").write_text("en\tde\nOpen\tAuf\nClose\tZu\n")
    (tmp_path / "new.po").write_text(
        'msgid "Open"\nmsgstr "Öffnen"\n\nmsgid "a\\n\\tb"\nmsgstr "z.\xa0B.\\n\\tc"\n\n'
        '#, fuzzy\nmsgid "Close"\nmsgstr "X"\n'
    )
    memory = read_memory([tmp_path / "old.tsv", tmp_path / "new.po"], OPTIONS)
    matches = [memory.find_exact_match(source) for source in ("Open", "Close", "a\n\tb")]
    expected = [("Öffnen", "new.po"), ("Zu", "old.tsv"), ("z.\xa0B.\n\tc", "new.po")]
    assert [(match.target, match.origin) for match in matches] == expected
    assert [match.target for match in memory.find_fuzzy_matches("Open:", limit=5)] == ["Öffnen"]


def test_suggestions_survive_a_write_that_stops_at_any_byte(tmp_path):
    path = tmp_path / "fixes.jsonl"
    first, torn, last = (Suggestion("en", "ja", text, f'"開く"}}\n\u2028{text}') for text in "abc")
    append_suggestion(path, first)
    start = path.stat().st_size
    append_suggestion(path, torn)
    content = path.read_bytes()
    for end in range(start, len(content) - 1):
        path.write_bytes(content[:end])
        assert list(read_suggestions(path)) == [first]
    path.write_bytes(content[: content.rindex("開".encode()) + 1])
    append_suggestion(path, last)
    assert list(read_suggestions(path)) == [first, last]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"en": "a", "de": "b"}\n', "line 1 is not a correction"),
        ('{"source": "en", "target": "de", "q": "a", "s": "ä b"}'.encode("cp1252"), "not UTF-8"),
        (b'{"source": "en", "target": "fr", "q": "a", "s": "b"}', "declared for en to fr"),
    ],
)
def test_other_json_lines_are_refused(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_memory([tmp_path / "a.jsonl"], OPTIONS)
