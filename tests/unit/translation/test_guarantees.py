"""Whatever a model writes, a string's syntax comes out right or is reported. The oracle shares no code with it."""

import random
import re
from collections import Counter

import pytest
from scripted_backend import build_scripted_pipeline, translate_in_reverse, translate_scripted

from taiyaku.text.placeholder_syntax import PlaceholderSyntax

WORDS = ["red", "cats", "eat", "fish", "dogs"]
NAMED_PLACEHOLDERS = [
    *["%PRODUCTNAME", "$(ARG)", "$name$", "[X7X]", "{ $name }", "%<name>s", "%(count)d", "%L1", "{user}"],
    *["{0,8:N2}", "%Y-%m-%d", "example.org", "config.yaml", "/usr/share", "--help", "@ann", "<br/>"],
]
POSITIONAL_FIELDS = ["%s", "%d", "%x"]
NUMBERS = ["4380", "18:47", "3.14.2", "555-0142", "97"]
TAG_PAIRS = [("<b>", "</b>"), ("{1>", "<1}"), ("{{i}}", "{{/i}}")]


def make_faulty_script(generator):
    def corrupt(hypothesis):
        tokens = [token for token in hypothesis for _ in range(generator.choice([0, 1, 1, 1, 1, 1, 2]))]
        if generator.random() < 0.3:
            generator.shuffle(tokens)
        if generator.random() < 0.2:
            tokens.append(("61", 0))
        return tokens or hypothesis

    return lambda tokens: [corrupt(translate_in_reverse(tokens)[0]) for _ in range(3)]


def generate_string(generator):
    """Return a string, and its placeholders, fields, numbers, tag pairs and accelerator mark."""
    placeholders = generator.sample(NAMED_PLACEHOLDERS, generator.randint(0, 3))
    fields = generator.sample(POSITIONAL_FIELDS, generator.randint(0, 2))
    numbers = generator.sample(NUMBERS, generator.randint(0, 2))
    tag_pairs = generator.sample(TAG_PAIRS, generator.randint(0, 2))
    parts = placeholders + numbers + [f"{start}{generator.choice(WORDS)}{end}" for start, end in tag_pairs]
    generator.shuffle(parts)
    mark = generator.choice(["", "", "&"]) if len(parts) < 3 else ""
    text = f"{mark}red" + "".join(f" {part} {generator.choice(WORDS)}" for part in parts + fields)
    return text, placeholders, fields, numbers, tag_pairs, mark


@pytest.mark.parametrize("seed", range(3))
def test_output_is_right_or_reported(seed):
    generator = random.Random(seed)
    pipeline = build_scripted_pipeline(make_faulty_script(generator))
    unreported_count = 0
    for _ in range(300):
        source, placeholders, fields, numbers, tag_pairs, mark = generate_string(generator)
        [result] = pipeline.translate([source])
        if result.warnings:
            continue
        unreported_count += 1
        text = result.text
        for start, end in tag_pairs:
            assert text.index(start) < text.index(end), (source, text)
        for placeholder in placeholders + [tag for pair in tag_pairs for tag in pair]:
            assert text.count(placeholder) == 1, (source, text)
            text = text.replace(placeholder, " ")
        assert re.findall("%[sdx]", text) == fields, (source, text)
        assert Counter(re.findall(r"\d+", text)) == Counter(re.findall(r"\d+", " ".join(numbers))), (source, text)
        assert all(re.search(re.escape(number).replace(":", r"\D+"), text) for number in numbers), (source, text)
        assert text.count("&") == len(mark), (source, text)
    assert unreported_count > 150


def test_icu_syntax_survives_faulty_backend():
    pipeline = build_scripted_pipeline(make_faulty_script(random.Random(0)))
    for word in WORDS * 10:
        [result] = pipeline.translate([f"{{n, plural, one {{# red {word}}} other {{# {word} eat {{food}}}}}}"])
        pattern = r"\{n, plural, one \{[^#{}]*#[^#{}]*\} other \{(?=[^#]*#[^#]*$)[^{}]*\{food\}[^{}]*\}\}"
        assert result.warnings or re.fullmatch(pattern, result.text)


@pytest.mark.parametrize(
    ("format_name", "source", "expected", "has_warning"),
    [
        ("c-format", "red %d cats %s eat", "fressen %2$s Katzen %1$d rote", False),
        (None, "red %#@books@ cats %@ eat", "fressen %2$@ Katzen %1$#@books@ rote", False),
        ("python-brace-format", "red {} cats {} eat", "fressen {1} Katzen {0} rote", False),
        ("python-format", "red %d cats %s eat", "fressen %2$s Katzen %1$d rote", True),
    ],
)
def test_reordered_fields_are_numbered_or_reported(format_name, source, expected, has_warning):
    result = translate_scripted(source, syntax=PlaceholderSyntax(format_name))
    assert (result.text, bool(result.warnings)) == (expected, has_warning)


@pytest.mark.parametrize("text", ["<b>" * 1000 + "red cats" + "</b>" * 1000, "<br/>" * 15_000 + "red cats"])
def test_sentence_past_placeholder_limit_is_copied_alone(text):
    copied, translated = build_scripted_pipeline().translate([text, "red cats"])
    assert (copied.text, len(copied.warnings), translated.text) == (text, 1, "Katzen rote")


def test_menu_shortcut_is_copied_and_gets_no_accelerator():
    assert translate_scripted("&cats\tCtrl+C").text == "&Katzen\tCtrl+C"
