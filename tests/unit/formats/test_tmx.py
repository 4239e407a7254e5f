import pytest

from taiyaku.utils.errors import UserError

TMX = """<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>
<tu><tuv xml:lang="fr"><seg>Non</seg></tuv>
  <tuv xml:lang="JA"><seg><ph x="2">{0}</ph>を<bpt i="7" x="1">&lt;b></bpt>押す<ept i="7">&lt;/b></ept></seg></tuv>
  <tuv xml:lang="en-US"><note>n</note><seg><bpt i="1" x="1"/>Press<ept i="1"/> <ph x="2"/></seg></tuv></tu>
<tu><tuv lang="EN"><seg>A &amp; <!-- c --><hi>B</hi></seg></tuv></tu>
</body></tmx>"""


def test_pairs_share_inline_tag_numbers(parse_pairs):
    expected = [("<g1>Press</g1> <x2/>", "<x2/>を<g1>押す</g1>"), ("A & <g1>B</g1>", "")]
    assert parse_pairs("a.tmx", TMX.encode("utf-16")) == expected


@pytest.mark.parametrize("entity", ['"aaaa"', 'SYSTEM "other.txt"'])
def test_entity_declarations_are_rejected(parse_pairs, write_file, entity):
    write_file("other.txt", "private")
    with pytest.raises(UserError, match="entities"):
        parse_pairs(
            "a.tmx", f'<!DOCTYPE tmx [<!ENTITY e {entity}>]><tmx><tu><tuv lang="en"><seg>&e;</seg></tuv></tu></tmx>'
        )


def make_tmx(*units):
    def make_variant(code, text):
        return f'\n  <tuv xml:lang="{code}"><seg>{text}</seg></tuv>'

    return (
        "<tmx>" + "".join(f"<tu>{''.join(map(make_variant, unit, unit.values()))}\n</tu>" for unit in units) + "</tmx>"
    )


@pytest.mark.parametrize(("target", "expected"), [("zh", ["网络", ""]), ("zh-Hant", ["網路", "軟體"])])
def test_scripts_are_never_mixed(parse_pairs, target, expected):
    content = make_tmx({"en": "Network", "zh-TW": "網路", "zh-CN": "网络"}, {"en": "Software", "zh-TW": "軟體"})
    assert [translation for _, translation in parse_pairs("a.tmx", content, target=target)] == expected


def test_missing_targets_are_filled(parse_document, parse_pairs):
    source = '<bpt i="1">&lt;b></bpt>New<ept i="1"/>'
    content = make_tmx(
        {"en": "Done", "ja-JP": "済"}, {"en": source, "de": "Neu"}, {"en": "Blank", "ja": ""}, {"de": "x"}
    )
    document = parse_document("a.tmx", content)
    assert [(segment.text, segment.location) for segment in document.segments] == [
        ("<g1>New</g1>", "line 4"),
        ("Blank", "line 7"),
    ]
    assert document.render([None, None]).decode() == content
    output = document.render(["<g1>新</g1>", "空"]).decode()
    variant = (
        f'<tuv xml:lang="ja" creationid="taiyaku" changeid="taiyaku"><seg>{source.replace("New", "新")}</seg></tuv>'
    )
    expected = content.replace("Neu</seg></tuv>", f"Neu</seg></tuv>\n  {variant}")
    assert output == expected.replace('"ja"><seg>', '"ja" changeid="taiyaku"><seg>空')
    assert parse_document("a.tmx", output).segments == []
    assert [target for _, target in parse_pairs("a.tmx", output)] == ["済", "", ""]
    assert parse_pairs("a.tmx", output.replace('changeid="taiyaku"', 'changeid="ann"'))[-1] == ("Blank", "空")


def test_another_region_does_not_count_as_filled(parse_document):
    content = make_tmx({"en": "bus", "pt-PT": "autocarro"})
    assert parse_document("a.tmx", content, target="pt").segments == []
    assert b'xml:lang="pt-BR"' in parse_document("a.tmx", content, target="pt_BR").render(["ônibus"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_resaved_file_is_read_despite_its_declaration(parse_pairs, encoding):
    assert parse_pairs("a.tmx", TMX.encode(encoding)) == parse_pairs("a.tmx", TMX.encode("utf-16"))
