import lxml.etree
import pytest
from document_samples import get_texts, read_document


@pytest.mark.parametrize(
    ("suffix", "template", "value", "text", "translation", "expected"),
    [
        ("json", '{"@a": {"b": "no"}, /* "c" */ "a": [1, "7", §]}', r'"caf\u00e9"', "café", 'ü"', r'"\u00fc\""'),
        ("json", '{"a": §} // c', '"{n, plural, other {#}} <b>"', "{n, plural, other {#}} <b>", "ü", '"ü"'),
        ("strings", '// "a" = "b";\nk /* c */ = §; "d";', r'"\Ud83d\Ude00 a %@\n"', "😀 a %@\n", 'ü"\n', r'"ü\"\n"'),
        ("properties", "! a=b\\\nk\\ 1 : §\nempty\n", "one \\\n   two\\u00e9", "one twoé", " 😀", r"\ \ud83d\ude00"),
        ("properties", "k §\nj=", "é\\\\", "é\\", "=ü", r"\=ü"),
        ("properties", "k=§", "Don''t {0}", "Don't {0}", "l'eau {0}", "l''eau {0}"),
        ("properties", "k=§", "Don't", "Don't", "l'eau", "l'eau"),
    ],
)
def test_escapes_are_decoded_and_encoded(suffix, template, value, text, translation, expected):
    document = read_document(suffix, template.replace("§", value))
    assert get_texts(document) == [text]
    assert document.render([translation]).decode() == template.replace("§", expected)


@pytest.mark.parametrize(
    ("value", "text", "translation", "expected"),
    [
        ("\n Don\\'t\n  %1$s\\nb\n", "Don't %1$s\nb", "@l'a\n\"&", "\\@l\\'a\\n\\\"&amp;"),
        ('" it\'s  so "', "it's  so", "a  b", r"\u0020a \u0020b\u0020"),
        ("<![CDATA[a <b>b</b>]]>", "a <b>b</b>", "<b>c</b>", "&lt;b&gt;c&lt;/b&gt;"),
        ("a <b>b</b>", "a <g1>b</g1>", "<g1>c</g1> d", "<b>c</b> d"),
    ],
)
def test_android_escapes(value, text, translation, expected):
    template = (
        '<resources><string name="a" translatable="false">No</string><string name="b">@string/a</string>'
        '<color name="c">#fff</color><string-array name="d"><item>§</item></string-array></resources>'
    )
    document = read_document("xml", template.replace("§", value))
    assert get_texts(document) == [text]
    assert document.render([translation]).decode() == template.replace("§", expected)


@pytest.mark.parametrize(
    ("singular", "target", "expected"),
    [
        ("One song", "de", {"one": "ONE SONG", "other": "%D SONGS"}),
        ("One song", "ja", {"other": "%D SONGS"}),
        ("%d song", "ru", {"one": "%D SONG", "few": "%D SONGS", "many": "%D SONGS", "other": "%D SONGS"}),
        ("One song", "ru", dict.fromkeys(["one", "few", "many", "other"], "%D SONGS")),
    ],
)
def test_android_plurals_follow_target_categories(singular, target, expected):
    items = f'<item quantity="one">{singular}</item>\n<!-- note -->\n<item quantity="other">%d songs</item>'
    content = f'<resources><plurals name="a">\n{items}\n</plurals></resources>'
    document = read_document("xml", content, target=target)
    assert document.render(get_texts(document)) == content.encode()
    output = document.render([text.upper() for text in get_texts(document)])
    assert {item.get("quantity"): item.text for item in lxml.etree.fromstring(output).iter("item")} == expected
    assert b"<!-- note -->" in output


def test_android_declared_encoding_holds_any_translation():
    content = '<?xml version="1.0" encoding="ISO-8859-1"?><resources><string>café</string></resources>'
    output = read_document("xml", content.encode("latin-1")).render(["„é猫“"])
    assert lxml.etree.fromstring(output)[0].text == "„é猫“"
