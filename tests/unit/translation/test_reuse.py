"""The pipeline with a translation memory."""

from scripted_backend import LANGUAGE_PAIR, build_scripted_pipeline, translate_in_reverse

from taiyaku.memory.store import TranslationMemory
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.glossary import Glossary


def translate_with_memory(text, pairs, script=translate_in_reverse, **options):
    """Return the result, and the requests that reached the model."""
    memory = TranslationMemory(LANGUAGE_PAIR)
    memory.add_pairs(pairs.items(), "tm.tmx")
    pipeline = build_scripted_pipeline(script, memories=(memory,), **options)
    return pipeline.translate([text])[0], pipeline.backend.requests


def test_exact_match_is_returned_as_stored_even_if_its_numbers_differ():
    result, requests = translate_with_memory(" Add 1 inch\r", {"Add 1 inch": "Plus\n2,54\xa0cm"})
    assert (result.text, result.warnings, requests) == (" Plus\n2,54\xa0cm\r", [], [])
    assert (result.match.similarity, result.match.origin, result.match.kind) == (100, "tm.tmx", "exact")


def test_icu_message_is_returned_whole():
    source = "{n, plural, one {# cat} other {# cats}}"
    target = "{n, plural, other {Katzen: #}}"
    assert translate_with_memory(source, {source: target})[0].text == target


def test_exact_match_that_breaks_a_declared_format_is_not_reused():
    pairs = {"cats eat %s": "Katzen fressen %d"}
    result, _ = translate_with_memory("cats eat %s", pairs, syntax=PlaceholderSyntax("c"))
    assert (result.text, result.match.kind) == ("%s fressen Katzen", "fuzzy")


def test_inline_code_that_the_source_lacks_is_removed():
    assert translate_with_memory("red <x1/>", {"red <x1/>": "<g2>rot</g2> <x1/>"})[0].text == "rot <x1/>"


def test_sentences_are_matched_after_the_whole_segment():
    pairs = {"Hello there.": "Servus.", "Bye now.": "Ciao.", "Bye now. Hello there.": "Tschüss und hallo."}
    assert translate_with_memory("Bye now. Hello there.", pairs)[0].text == "Tschüss und hallo."
    result, _ = translate_with_memory("- Hello there. Bye now.", pairs)
    assert (result.text, result.match.kind, result.match.similarity) == ("- Servus. Ciao.", "repaired", 99)
    result, _ = translate_with_memory("Hello there. Red cats eat.", pairs)
    assert (result.text, result.match.kind, result.match.similarity) == ("Servus. fressen Katzen Red.", "fuzzy", 48)


def test_glossary_is_reported_for_an_exact_match_and_overrides_a_repair():
    options = {"glossary": Glossary({"cats": "Katzen"})}
    exact, _ = translate_with_memory("red cats", {"red cats": "rote Miezen"}, **options)
    assert (exact.text, exact.missed_terms) == ("rote Miezen", ["cats"])
    assert translate_with_memory("red cats.", {"red cats": "rote Miezen"}, **options)[0].text == "Katzen rote."


def test_fuzzy_match_guides_search_with_the_new_sentences_sentinels():
    result, [request] = translate_with_memory("%s cats eat {x}", {"<b>red dogs eat {y}</b>": "<b>{y} für Hunde</b>"})
    assert (result.text, result.match.similarity) == ("{x} fressen Katzen %s", 50)
    assert request.guide.ids[0] == request.source_ids[-1]
    assert request.guide.biases.shape == (4, 4)
    assert request.guide.biases.min() > 0


def test_fuzzy_match_is_not_returned_unedited():
    words = iter([*["Miezen fressen Fisch"] * 3, "Hunde fressen Fisch"])

    def script(tokens):
        return [[(word, 0) for word in next(words).split()]]

    result, requests = translate_with_memory("dogs eat fish", {"cats eat fish": "Miezen fressen Fisch"}, script)
    assert result.text == "Hunde fressen Fisch"
    *biases, last_bias = [request.guide.biases.max() if request.guide else None for request in requests]
    assert (biases, last_bias) == ([biases[0], biases[0] / 2, biases[0] / 4], None)


def test_question_does_not_get_the_statements_translation():
    def script(tokens):
        return [[("Fisch", 0)]]

    _, requests = translate_with_memory("red fish?", {"red fish": "Fisch"}, script)
    assert requests[-1].guide is None
