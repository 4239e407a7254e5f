import shutil
import subprocess
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiyaku.formats import streams
from taiyaku.formats.base import DocumentSegment
from taiyaku.text.normalization import normalize_line
from taiyaku.utils.errors import UserError

PO = r"""#, fuzzy
msgid ""
msgstr ""
"Language: ja_JP\n"
"Content-Type: text/plain; charset=Shift_JIS\n"

msgctxt "menu"
msgid "Open "
"\"it\"\n"
msgstr "表を開く\n"

#, c-format, fuzzy
msgid "Draft"
msgstr "案"

msgid "%d cat"
msgid_plural "%d cats"
msgstr[0] "猫%d匹"

#~ msgid "Old"
#~ msgstr "旧"
"""


def test_finished_pairs_are_read(parse_pairs):
    expected = [('Open "it"', "表を開く"), ("Draft", ""), ("%d cat", "猫%d匹"), ("%d cats", "猫%d匹")]
    assert parse_pairs("a.po", PO.encode("shift_jis")) == expected
    assert parse_pairs("a.po", PO.encode("utf-16"), "ja", "en", encoding="utf-16") == [pair[::-1] for pair in expected]
    with pytest.raises(UserError, match="declared for ja_JP"):
        parse_pairs("a.po", PO.encode("shift_jis"), "en", "de")


def test_oversized_file_is_rejected(parse_pairs, monkeypatch):
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 100)
    with pytest.raises(UserError, match="limit"):
        parse_pairs("a.po", PO)


def test_each_plural_form_is_filled(parse_document):
    content = 'msgid "\\ncat"\nmsgid_plural "\\ncats"\nmsgstr[0] ""\nmsgstr[1] ""\nmsgstr[2] ""\n'
    document = parse_document("a.pot", content, target="ru")
    output = document.render([segment.text.upper() for segment in document.segments]).decode()
    assert output.replace('"\n"', "").endswith('msgstr[0] "\\nCAT"\nmsgstr[1] "\\nCATS"\nmsgstr[2] "\\nCATS"\n')


def test_segment_has_location_and_placeholder_syntax(parse_document):
    content = (
        '#, python-brace-format\nmsgid "{a}"\nmsgstr ""\n\n#, no-c-format\nmsgctxt "ratio"\nmsgid "5%"\nmsgstr ""\n'
    )
    assert parse_document("a.po", content).segments == [
        DocumentSegment("{a}", "line 2", "python-brace", is_wrapped=True),
        DocumentSegment("5%", "line 7, context 'ratio'", "none", is_wrapped=True),
    ]


def test_memory_per_entry_is_bounded(parse_document):
    entry_count = 2000
    content = "".join(f'#: a.c:{index}\nmsgid "Message {index}"\nmsgstr ""\n\n' for index in range(entry_count))
    parse_document("a.po", 'msgid "a"\nmsgstr ""\n').render(["訳"])  # imports are not measured
    tracemalloc.start()
    try:
        output = parse_document("a.po", content).render(["訳"] * entry_count)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert output.decode().count('msgstr "訳"') == entry_count
    assert peak_bytes < 2000 * entry_count


RUSSIAN_RULE = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;"
ARABIC_RULE = "nplurals=6; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5;"
JAPANESE_RULE = "nplurals=1; plural=0;"
TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""
needs_msgfmt = pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")


def make_header(language="ja", rule=JAPANESE_RULE, charset="UTF-8"):
    fields = f"Language: {language}\\nContent-Type: text/plain; charset={charset}\\nPlural-Forms: {rule}\\n"
    return f'msgid ""\nmsgstr "{fields}"\n\n'


def make_plural_entry(singular, forms):
    fields = "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms))
    return f'#, c-format\nmsgid "{singular}"\nmsgid_plural "%d cats"\n{fields}'


def compile_catalog(content, *flags):
    result = subprocess.run(["msgfmt", "-c", "--use-fuzzy", *flags, "-o", "-", "-"], input=content, capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('  msgid   "a"\n\tmsgstr  "b" \n', [("a", "b")]),
        ('msgid "a" "b" msgstr"c"msgid"d"msgstr"e" # note', [("ab", "c"), ("d", "e")]),
        ('msgid "caf\\303" "\\251\\x21"\nmsgstr "\\101\\\nB"', [("café!", "AB")]),
        ('msgid "\\\\101"\nmsgstr "\\\\n"', [("\\101", "\\n")]),
        ('domain "x"\rmsgid "a"\rmsgstr "b"\r', [("a", "b")]),
        ('#, fuzzy\n#~ msgid "x"\n#~ msgstr "y"\nmsgid "a"\nmsgstr "b"', [("a", "b")]),
        ('msgid "_: menu\\n" "a"\nmsgstr "b"\nmsgid "translator-credits"\nmsgstr "Ann"', [("a", "b")]),
    ],
)
def test_gettext_syntax_is_read(parse_pairs, entry, expected):
    assert parse_pairs("a.po", make_header("Japanese") + entry) == expected


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('msgid "a"\nmsgstr "b', "line 5: expected msgstr"),
        ('msgid "a"\nmsgstr "b"\n<<<<<<< HEAD', "line 6: expected msgid"),
        ('msgid "a"\nmsgid_plural "b"\nmsgstr[1] ""', r"line 6: expected msgstr\[0\]"),
        ('msgid "\\351"\nmsgstr ""', "line 4: the numeric escapes are not utf-8"),
    ],
)
def test_syntax_error_names_its_line(parse_pairs, entry, message):
    with pytest.raises(UserError, match=message):
        parse_pairs("a.po", make_header() + entry)


@pytest.mark.parametrize(
    ("language", "rule", "singular", "forms", "expected"),
    [
        ("ar", ARABIC_RULE, "One cat", ["0 %d", "1", "2", "few %d", "many %d", "other %d"], ["1", "many %d"]),
        ("ru", RUSSIAN_RULE, "%d cat", ["%d one", "%d few", "%d many"], ["%d one", "%d many"]),
        ("ru", RUSSIAN_RULE, "One cat", ["%d one", "%d few", "%d many"], [None, "%d many"]),
        ("ru", "", "%d cat", ["%d one", "%d few", "%d many"], ["%d one", "%d many"]),
        ("ru", "nplurals=2; plural=n%0;", "%d cat", ["%d one", "%d other"], ["%d one", "%d other"]),
        ("ja", JAPANESE_RULE, "One cat", ["%d匹"], [None, "%d匹"]),
    ],
)
def test_plural_pairs_follow_the_rule(parse_pairs, language, rule, singular, forms, expected):
    pairs = parse_pairs("a.po", make_header(language, rule) + make_plural_entry(singular, forms), target=language)
    assert pairs == [pair for pair in zip([singular, "%d cats"], expected, strict=True) if pair[1]]


@needs_msgfmt
@pytest.mark.parametrize(
    ("language", "header", "singular", "expected"),
    [
        ("ar", make_header("ar", ARABIC_RULE), "One cat", ["%d cats", "One cat", *["%d cats"] * 4]),
        ("ru", make_header("ru", RUSSIAN_RULE), "One cat", ["%d cats"] * 3),
        ("ru", TEMPLATE, "%d cat", ["%d cat", "%d cats", "%d cats"]),
        ("ja", TEMPLATE, "%d cat", ["%d cats"]),
        ("de", "", "One cat", ["One cat", "%d cats"]),
    ],
    ids=["ar", "ru", "ru-template", "ja-template", "de-headerless"],
)
def test_plural_forms_are_filled_by_the_rule(parse_document, language, header, singular, expected):
    entries = make_plural_entry(singular, ["", ""]) + make_plural_entry("%d dog", ["", ""])
    document = parse_document("a.pot", header + entries, target=language)
    first_location = document.segments[0].location
    output = document.render(
        [segment.text if segment.location == first_location else None for segment in document.segments]
    )
    assert make_plural_entry(singular, expected).replace("c-format", "c-format, fuzzy") in output.decode()
    compile_catalog(output)


@pytest.mark.parametrize(("target", "locale"), [("ja", "ja"), ("zh-Hant", "zh_TW"), ("sr-Latn", "sr@latin")])
def test_template_header_is_completed(parse_document, target, locale):
    output = parse_document("a.pot", TEMPLATE + 'msgid "a"\nmsgstr ""\n', target=target).render(["訳"]).decode()
    assert output.startswith(f'msgid ""\nmsgstr ""\n"Language: {locale}\\n"\n"Content-Type: text/plain; charset=UTF-8')
    assert "INTEGER" not in output


def test_entry_stays_unfilled_if_one_form_has_no_translation(parse_document):
    content = make_header("ru", RUSSIAN_RULE) + make_plural_entry("%d cat", ["", "", ""])
    assert parse_document("a.po", content, target="ru").render(["%d кошка", None]).decode() == content


def test_fuzzy_entry_is_refilled_on_request(parse_document):
    content = make_header() + '#, fuzzy\n#| msgid "Old"\nmsgid "New"\nmsgstr "旧"\n\nmsgid "Done"\nmsgstr "済"\n'
    assert parse_document("a.po", content).segments == []
    document = parse_document("a.po", content, refill_fuzzy=True)
    assert document.render([None]).decode() == content
    assert document.render(["新"]).decode() == content.replace('#| msgid "Old"\n', "").replace("旧", "新")


@pytest.mark.parametrize("charset", ["Shift_JIS", "Windows-31J"])
def test_legacy_charset_is_kept_while_it_can_encode(parse_document, charset):
    content = make_header(charset=charset).encode() + b'# \xfb\xfc \x87\x40\n#, fuzzy\nmsgid "\x95\x5c"\nmsgstr ""\n'
    document = parse_document("a.po", content)
    assert document.segments[0].text == "表"
    assert document.render(["表"]) == content.removesuffix(b'"\n') + b'\x95\x5c"\n'
    converted = document.render(["🍣"]).decode()
    assert "charset=UTF-8" in converted
    assert converted.endswith('# 髙 ①\n#, fuzzy\nmsgid "表"\nmsgstr "🍣"\n')


@needs_msgfmt
@pytest.mark.parametrize(
    ("encoding", "text"), [("cp932", "①表"), ("euc-jp", "表"), ("latin-1", "é"), ("utf-8-sig", "表")]
)
def test_added_header_declares_the_given_encoding(parse_document, parse_pairs, encoding, text):
    output = parse_document("a.po", 'msgid "a"\nmsgstr ""\n', encoding=encoding).render([text])
    assert output.decode(encoding).endswith(f'msgstr "{text}"\n')
    assert parse_pairs("a.mo", compile_catalog(output)) == [("a", text)]


def test_conversion_of_legacy_escapes_is_rejected(parse_document):
    document = parse_document("a.po", make_header(charset="ISO-8859-1") + 'msgid "caf\\351"\nmsgstr ""\n')
    with pytest.raises(UserError, match="msgconv"):
        document.render(["喫茶店"])


def test_encoding_option_applies_unless_the_file_is_utf8(parse_pairs):
    entry = 'msgid "table"\nmsgstr "表"\n'
    with pytest.raises(UserError, match="--glossary-encoding"):
        parse_pairs("a.po", entry.encode("cp932"), encoding_option="--glossary-encoding")
    assert parse_pairs("a.po", entry.encode("cp932"), encoding="cp932") == [("table", "表")]
    assert parse_pairs("a.po", make_header() + entry, encoding="cp932") == [("table", "表")]


@needs_msgfmt
@given(
    translations=st.lists(st.none() | st.text('a表"\\\n\r\t\a#\u2028\x04'), min_size=3, max_size=3),
    separator=st.sampled_from([" ", "\n", "\r\n", "\n\n  "]),
)
def test_any_translation_compiles_to_itself(parse_document, parse_pairs, translations, separator):
    entries = [f'msgid{separator}"m{index}"{separator}msgstr ""' for index in range(3)]
    output = parse_document("a.po", make_header() + separator.join(entries)).render(translations)
    for entry, translation in zip(entries, translations, strict=True):
        assert translation is not None or entry.encode() in output
    expected = [
        (f"m{index}", normalize_line((text or "").replace("\x04", ""))) for index, text in enumerate(translations)
    ]
    compiled = compile_catalog(output + b'\nmsgid "z"\nmsgstr "z"\n')  # msgfmt writes nothing for an empty catalog
    assert [pair for pair in parse_pairs("a.mo", compiled)[:-1] if pair[1]] == [pair for pair in expected if pair[1]]


@needs_msgfmt
@pytest.mark.parametrize("endianness", ["little", "big"])
def test_mo_file_gives_the_pairs_of_its_po_file(parse_pairs, endianness):
    content = (
        make_header("ru", RUSSIAN_RULE, "KOI8-R")
        + make_plural_entry("%d cat", ["%d кошка", "%d кошки", "%d кошек"])
        + 'msgctxt "menu"\nmsgid "Open"\nmsgstr "Открыть"\n'
        + '#, c-format\nmsgid "%<PRIu64> bytes"\nmsgstr "%<PRIu64> байт"\n'
    ).encode("koi8-r")
    compiled = compile_catalog(content, f"--endianness={endianness}")
    assert parse_pairs("a.mo", compiled, target="ru") == parse_pairs("a.po", content, target="ru")
    for damaged, message in [(compiled[:-20], "truncated"), (content, "magic number")]:
        with pytest.raises(UserError, match=message):
            parse_pairs("a.mo", damaged, target="ru")
