import pytest
from document_samples import convert_to_uppercase, get_texts, read_document, render_uppercase

from taiyaku.formats.documents.html import parse_html_string


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<p>I like <a\n href="x">cats</a> a lot.</p>', ["I like <g1>cats</g1> a lot."]),
        ("<p>I like cats\n   very much.</p>", ["I like cats very much."]),
        ("<p>猫が\n  好きです。</p>", ["猫が好きです。"]),
        ("<p><code>rm -rf</code> deletes <kbd>all</kbd></p>", ["<x1/> deletes <x2/>"]),
        ('<p>I like <span translate="no">Red</span>.</p><div class="a notranslate">No</div>', ["I like <x1/>."]),
        ('<div translate="no">No <p translate="yes">Yes</p></div>', ["Yes"]),
        ("<p translate=no>No<p>Yes<ul><li translate=no>No<li>Also</ul>", ["Yes", "Also"]),
        (
            "<p>I met <time>today</time> my <label>old</label> friend.</p>",
            ["I met <g1>today</g1> my <g2>old</g2> friend."],
        ),
        ("<script>a<b</script><pre>Code</pre><style>p{}</style><!-- <p>No -->", []),
        ("<li><a id=a></a> <b><i>Whole</i></b><br></li>", ["Whole"]),
        ("<nav><a href=a>Home</a> | <a href=b>About</a></nav>", ["Home", "About"]),
        ("One <br>\n two<!-- c -->fold", ["One\ntwofold"]),
        ("<a href=a>Before<div>Inside</div></a>", ["Before", "Inside"]),
        ("Use <b>&lt;g1&gt;</b> &amp; don&#8217;t", ["Use <g2><g1></g2> & don’t"]),
        ("<title>A &amp; B</title><input placeholder=Name value=ann>", ["A & B", "Name"]),
    ],
)
def test_segments(html, expected):
    document = parse_html_string(html, "de")
    assert get_texts(document) == expected
    output = document.render_text([convert_to_uppercase(text) for text in expected])
    assert get_texts(parse_html_string(output, "de")) == [convert_to_uppercase(text) for text in expected]


def test_attribute_moves_with_its_element():
    document = parse_html_string("<p>See <img alt='a cat' src=x> in <a title=Home href=y>this</a></p>", "de")
    assert get_texts(document) == ["See <x1/> in <g2>this</g2>", "a cat", "Home"]
    output = document.render_text(["<g2>Hier</g2> ist <x1/>", '"Katze"', None])
    assert output == '<p><a title=Home href=y>Hier</a> ist <img alt="&quot;Katze&quot;" src=x></p>'


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("x", "x<a href=1></a><a href=2></a>"),
        ("<g1>x<g2>y</g1>z</g2>", "<a href=1>x</a><a href=2>yz</a>"),
        ("</g2><g2>x</g2><g2>y</g2><g1>z", "<a href=2>x</a>y<a href=1>z</a>"),
    ],
)
def test_damaged_tags_are_repaired(translation, expected):
    assert parse_html_string("<a href=1>A</a> or <a href=2>B</a>", "de").render_text([translation]) == expected


@pytest.mark.parametrize(
    ("start_tag", "target", "expected"),
    [
        ("<html lang=en xml:lang='en'>", "pt_BR", '<html lang="pt-BR" xml:lang="pt-BR">'),
        ("<HTML>", "ar", '<HTML lang="ar" dir="rtl">'),
    ],
)
def test_language_is_set(start_tag, target, expected):
    assert parse_html_string(f"{start_tag}a", target).render_text(["b"]) == f"{expected}b"


def test_declared_charset_holds_any_translation():
    meta = '<meta http-equiv="Content-Type" content="text/html; charset=ISO-8859-1">'
    document = read_document("html", f'<!-- <meta charset="utf-8"> -->{meta}“café”'.encode("cp1252"))
    assert get_texts(document) == ["“café”"]
    assert document.render(["é猫"]).endswith(meta.encode() + b"\xe9&#29483;")


def test_undeclared_page_declares_utf8():
    document = read_document("html", "<head></head>café".encode("cp1252"), encoding="cp1252")
    assert render_uppercase(document).decode() == '<head><meta charset="utf-8"/></head>CAFÉ'


def test_page_at_the_nesting_limit_is_translated():
    assert render_uppercase(read_document("html", "a<b>" * 200)) == b"A<b>" * 200
