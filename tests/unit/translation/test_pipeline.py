"""The text pipeline against a scripted backend that translates word by word in reverse order."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_backend import build_scripted_pipeline, translate_in_reverse, translate_scripted

from taiyaku.text.placeholders import SENTINEL_CHARACTERS
from taiyaku.translation.glossary import Glossary

SOURCE = "red cats eat fish."
TARGET = "Fisch fressen Katzen rote."


def drop_sentinels(tokens):
    [hypothesis] = translate_in_reverse(tokens)
    return [[(token, position) for token, position in hypothesis if token not in SENTINEL_CHARACTERS]]


def test_blank_lines_and_line_breaks_are_kept():
    results = build_scripted_pipeline().translate(["", "  \u3000", f"{SOURCE}\n\n{SOURCE}"])
    assert [result.text.strip() for result in results] == ["", "", f"{TARGET}\n\n{TARGET}"]


def test_each_distinct_sentence_is_translated_once():
    pipeline = build_scripted_pipeline()
    results = pipeline.translate(["Tom likes dogs. Ann likes fish.", "Ann likes fish."])
    assert [result.text for result in results] == ["Hunde likes Tom. Fisch likes Ann.", "Fisch likes Ann."]
    assert len(pipeline.backend.requests) == 2


def test_long_sentence_is_split_and_no_word_is_lost():
    pipeline = build_scripted_pipeline()
    [result] = pipeline.translate(["red cats eat fish, " * 400])
    assert result.text.count("Katzen") == 400
    assert max(len(request.source_ids) for request in pipeline.backend.requests) <= 200


def test_empty_hypothesis_falls_back_to_source():
    assert translate_scripted(SOURCE, lambda tokens: [[("", 0)]]).text == SOURCE


@pytest.mark.parametrize("placeholder", ["%s", "{name}", "https://example.com/a?b=1", "🍣", "\ue003"])
def test_placeholder_moves_with_its_position(placeholder):
    assert translate_scripted(SOURCE.replace("cats", placeholder)).text == TARGET.replace("Katzen", placeholder)


@pytest.mark.parametrize("text", ["%s", "<unk>", "<b>%d</b>"])
def test_text_without_words_bypasses_backend(text):
    pipeline = build_scripted_pipeline()
    assert pipeline.translate([text])[0].text == text
    assert not pipeline.backend.requests


def test_final_emoji_stays_at_end():
    assert translate_scripted("red cats 😀<br/>").text == "Katzen rote 😀<br/>"


def test_hypothesis_with_all_placeholders_is_preferred():
    result = translate_scripted("red %s eat", lambda tokens: drop_sentinels(tokens) + translate_in_reverse(tokens))
    assert (result.text, result.score) == ("fressen %s rote", -2)


def test_dropped_placeholders_are_restored():
    fields = [f"{{field{number}}}" for number in range(20)]
    text = translate_scripted("red " + " cats ".join(fields) + " eat", drop_sentinels).text
    assert [text.count(field) for field in fields] == [1] * len(fields)


def test_unknown_token_is_replaced_by_attended_source_word():
    assert translate_scripted("red Kyoto", lambda tokens: [[("<unk>", 1), ("rote", 0)]]).text == "Kyoto rote"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("red <b>cats</b> eat fish.", "Fisch fressen <b>Katzen</b> rote."),
        ("<a>red <b>cats</b></a> eat fish.", "Fisch fressen <a><b>Katzen</b> rote</a>."),
        (f"<p><i><img/></i>{SOURCE}<br/></p>", f"<p><i><img/></i>{TARGET}<br/></p>"),
    ],
)
def test_tag_pairs_enclose_aligned_words(source, expected):
    assert translate_scripted(source).text == expected


@given(st.lists(st.lists(st.integers(0, len(SOURCE)), min_size=2, max_size=2, unique=True).map(sorted), max_size=12))
def test_nested_tags_stay_well_formed_and_do_not_change_text(spans):
    characters = list(SOURCE)
    tagged_spans = []
    for number, (start, end) in enumerate(sorted(spans, key=lambda span: span[1] - span[0])):
        is_nested = all(end < first or last < start or start <= first < last <= end for first, last in tagged_spans)
        if is_nested and SOURCE[start:end].strip():
            characters[start] = f"<g{number}>{characters[start]}"
            characters[end - 1] += f"</g{number}>"
            tagged_spans.append((start, end))
    root = ElementTree.fromstring(f"<root>{translate_scripted(''.join(characters)).text}</root>")
    assert "".join(root.itertext()) == TARGET
    assert len(list(root.iter())) == len(tagged_spans) + 1


def test_n_best_has_no_duplicates():
    def script(tokens):
        return [[("a", 0)], [("a", 0), ("", 0)], [("b", 0)], [("c", 0)]]

    assert [scored.text for scored in translate_scripted("red", script, n_best=2).n_best] == ["a", "b"]


def test_attention_map_shows_placeholder_text():
    [attention] = translate_scripted("red %s", return_attention=True).attention
    assert (attention.source, attention.target, attention.weights) == (["red", "%s"], ["%s", "rote"], [[0, 1], [1, 0]])


def test_glossary_term_is_biased_first_and_then_masked():
    pipeline = build_scripted_pipeline(glossary=Glossary({"cats": "Miezen", "fish": "Fisch"}))
    [result] = pipeline.translate([SOURCE])
    assert (result.text, result.missed_terms) == (TARGET.replace("Katzen", "Miezen"), [])
    requests = pipeline.backend.requests
    assert [(len(request.biased_phrases), len(request.required_counts)) for request in requests] == [
        (0, 0),
        (2, 0),
        (1, 1),
    ]


def test_glossary_term_without_position_is_reported_and_not_appended():
    result = translate_scripted(SOURCE, drop_sentinels, glossary=Glossary({"cats": "Miezen"}))
    assert (result.text, result.missed_terms) == (TARGET, ["cats"])
