import pytest

from taiyaku.utils.errors import UserError

TBX_2008 = """<martif><text><body>
<termEntry><langSet xml:lang="en-US"><tig><term>tool <hi>bar</hi></term></tig><tig><term>toolbar</term></tig></langSet>
  <langSet xml:lang="ja">
    <tig><term>道具棒</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
    <tig><term>ツールバ</term></tig>
    <ntig><termGrp><term>ツールバー</term>
      <termNote type="normativeAuthorization">preferredTerm</termNote></termGrp></ntig>
  </langSet></termEntry>
<termEntry><langSet xml:lang="en"><tig><term>only English</term></tig></langSet></termEntry>
</body></text></martif>"""

TBX_2019 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2" xmlns:min="http://www.tbxinfo.net/ns/min"><text><body>
{}</body></text></tbx>"""


def make_concept(term, translation, status="admittedTerm-admn-sts"):
    return f"""<conceptEntry><langSec xml:lang="en"><termSec><term>{term}</term></termSec></langSec>
    <langSec xml:lang="ja"><termSec><term>{translation}</term>
    <min:administrativeStatus>{status}</min:administrativeStatus></termSec></langSec></conceptEntry>"""


def test_synonyms_get_the_preferred_term(parse_pairs):
    assert parse_pairs("a.tbx", TBX_2008) == [("tool bar", "ツールバー"), ("toolbar", "ツールバー")]
    with pytest.raises(UserError, match="declared for en, en-US, ja"):
        parse_pairs("a.tbx", TBX_2008, target="de")


def test_superseded_and_ambiguous_terms_are_omitted(parse_pairs, caplog):
    concepts = [
        make_concept("cat", "猫"),
        make_concept("cat", "ネコ", "supersededTerm-admn-sts"),
        make_concept("bank", "銀行"),
        make_concept("bank", "土手"),
    ]
    assert parse_pairs("a.tbx", TBX_2019.format("".join(concepts))) == [("cat", "猫")]
    assert "omitted: 1, such as 'bank'" in caplog.text
