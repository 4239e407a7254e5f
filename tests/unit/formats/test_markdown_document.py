import pytest
from document_samples import get_texts, read_document, render_uppercase


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("---\ntitle: a\n---\n# Title {#id} #\n", "---\ntitle: a\n---\n# TITLE {#id} #\n"),
        ("+++\ntitle = 'a'\n+++\nTitle\n=====\n", "+++\ntitle = 'a'\n+++\nTITLE\n=====\n"),
        ("```\ncode\n```\n\n    code\n\n$$\nx\n$$\n", "```\ncode\n```\n\n    code\n\n$$\nx\n$$\n"),
        ("1. one\n   two\n\t- [x] done\n", "1. ONE TWO\n\t- [x] DONE\n"),
        ("> [!NOTE]\n> one  \n> two\n", "> [!NOTE]\n> ONE\\\n> TWO\n"),
        (":::tip\nsome text\n:::\n", ":::tip\nSOME TEXT\n:::\n"),
        ("| a | a |\n|---|:-:|\n| `x\\|y` b | c \\| d |\n", "| A | A |\n|---|:-:|\n| `x\\|y` B | C \\| D |\n"),
        ('see [it](a_b "t"), <http://a.b> and ![i](c)', 'SEE [IT](a_b "t"), <http://a.b> AND ![i](c)'),
        ("![a cat](c.png)", "![A CAT](c.png)"),
        ("see [it] or [it][]\n\n[it]: u\n", "SEE [IT][it] OR [IT][it]\n\n[it]: u\n"),
        ("note[^a] $x_i$ {{ v }}\n\n[^a]: text\n", "NOTE[^a] $x_i$ {{ v }}\n\n[^a]: TEXT\n"),
        ("press <kbd>Ctrl</kbd> <sup>now</sup>", "PRESS <kbd>Ctrl</kbd> <sup>NOW</sup>"),
        ("<details>\n<summary>more</summary>\n\ntext\n", "<details>\n<summary>MORE</summary>\n\nTEXT\n"),
        ("a snake_case & 2 * 3", "A SNAKE_CASE & 2 * 3"),
    ],
)
def test_only_text_is_translated(markdown, expected):
    assert render_uppercase(read_document("md", markdown)).decode() == expected


@pytest.mark.parametrize(
    ("markdown", "translation", "expected"),
    [
        ("a **b**", "x<g1> y </g1>z", "x **y** z"),
        ("a **b**", "<g1>「猫」</g1>は", "<strong>「猫」</strong>は"),
        ("a _b_", "これは<g1>猫</g1>です", "これは<em>猫</em>です"),
        ("a **b**", "x", "x"),
        ("a", "1. Mai", "1\\. Mai"),
        ("a [b](u)", "x!<g1>y</g1>", "x\\![y](u)"),
        ("- a", "[x] y", "- \\[x] y"),
        ("# a", "x #", "# x \\#"),
        ("a\n---", "- x", "\\- x\n---"),
        ("|a|\n|-|", "x|y", "|x\\|y|\n|-|"),
    ],
)
def test_translation_keeps_block_structure(markdown, translation, expected):
    assert read_document("md", markdown).render([translation]).decode() == expected


def test_paragraph_is_one_segment():
    document = read_document("md", "Intro\n\nRun `x` **very\nquickly** &amp; \\*safely.")
    assert get_texts(document) == ["Intro", "Run <x1/> <g2>very quickly</g2> & *safely."]
    assert document.segments[1].location == "line 3"
