"""The contract of `Document`, for every format."""

import re

import pytest

from taiyaku.text.spans import keep_outer_whitespace
from taiyaku.utils.errors import UserError

# In these templates, «old→new» marks each change that filling makes.
PO = r"""msgid ""
msgstr "Language: ja\nContent-Type: text/plain; charset=UTF-8\nPlural-Forms: nplurals=1; plural=0;\n"


#  odd   spacing
msgid   "Done"
msgstr "済"
#: a.c:1
«→#, fuzzy
»msgctxt "menu"
msgid "Say \"hi\"\n"
msgstr "«→訳[Say \"hi\"]\n»"

#, c-format«→, fuzzy»
msgid "%d cat"
msgid_plural "%d cats"
msgstr[0] "«→訳[%d cats]»"

#, fuzzy
msgid "Draft"
msgstr "案"

#~ msgid "Old"
#~ msgstr ""
"""

XLIFF = """<?xml version='1.0' encoding='UTF-8'?>
<!DOCTYPE xliff SYSTEM "xliff.dtd"><!-- <source>not this</source> -->
<xliff xmlns='urn:oasis:names:tc:xliff:document:1.2'><file source-language="en" target-language="ja-JP"><body>
  <trans-unit id='a>b'>
    <source>A &amp; <g id="1">B</g><ph id="2">&lt;br></ph>
</source>«→
    <target state="needs-review-translation">訳[A &amp; <g id="1">B</g><ph id="2">&lt;br></ph>]
</target>»
    <note><![CDATA[<target>]]></note>
  </trans-unit>
  <trans-unit><source>C</source><target xml:lang="ja"« /→ state="needs-review-translation">訳[C]</target»></trans-unit>
  <trans-unit><source>D</source><target state=«'new'>D→"needs-review-translation">訳[D]»</target></trans-unit>
  <trans-unit><source>E</source><seg-source><mrk mtype="seg" mid="1">E</mrk></seg-source>
    <target«→ state="needs-review-translation"»><mrk mtype="seg" mid="1"«/>→>訳[E]</mrk>»</target></trans-unit>
  <trans-unit><source>Done</source><target state="new">&#x6E08;</target></trans-unit>
  <group translate="no"><trans-unit><source>ID</source></trans-unit></group>
</body></file></xliff>"""

XLIFF_2 = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="ja"><x:file><x:unit>
<x:segment«→ state="translated" subState="taiyaku:needs-review"»><x:source><x:pc id="1">A</x:pc></x:source>\
«→<x:target>訳[<x:pc id="1">A</x:pc>]</x:target>»</x:segment></x:unit></x:file></x:xliff>"""


def expand_template(template):
    """Return the file before and after filling."""
    return [re.sub("(?s)«(.*?)→(.*?)»", group, template) for group in (r"\1", r"\2")]


def fill_document(document):
    texts = [segment.text for segment in document.segments]
    return document.render([keep_outer_whitespace(text, f"訳[{text.strip()}]") for text in texts])


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(
    ("name", "template", "segment_count"),
    [("a.po", PO, 2), ("a.xlf", XLIFF, 4), ("a.xliff", XLIFF_2, 1)],
    ids=["po", "xliff-1", "xliff-2"],
)
def test_only_untranslated_entries_change(parse_document, parse_pairs, name, template, segment_count, bom, newline):
    original, expected = expand_template(bom + template.replace("\n", newline))
    document = parse_document(name, original)
    assert len(document.segments) == segment_count
    assert fill_document(document).decode() == expected
    assert document.render([None] * segment_count).decode() == original
    assert parse_document(name, expected).segments == []
    assert not any("訳" in translation for _, translation in parse_pairs(name, expected))
    with pytest.raises(UserError, match="no entries from en to de"):
        parse_document(name, original, target="de")


def test_utf16_stays_utf16(parse_document):
    original, expected = expand_template("\ufeff" + XLIFF.replace("UTF-8", "UTF-16"))
    assert fill_document(parse_document("a.xlf", original.encode("utf-16-be"))) == expected.encode("utf-16-be")
