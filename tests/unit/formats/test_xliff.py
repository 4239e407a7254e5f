import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from taiyaku.formats import streams
from taiyaku.utils.errors import UserError

XLIFF = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="en-US" target-language="ja">
<body><trans-unit><source><g id="a">Press</g>
    <x id="b"/></source><target><mrk mtype="seg"><x id="b"/>を<g id="a">押す</g></mrk></target></trans-unit>
<trans-unit><source>New</source><alt-trans><target>新</target></alt-trans></trans-unit>
<trans-unit><source>Draft</source><target state="needs-review-translation">案</target></trans-unit>
<trans-unit approved="yes"><source>Good</source><target state="needs-review-translation">良</target></trans-unit>
<group translate="no"><trans-unit><source>ID</source><target>ID</target></trans-unit></group>
</body></file><file source-language="en" target-language="de"><body>
<trans-unit><source>No</source><target>Nein</target></trans-unit></body></file></xliff>"""


def test_finished_pairs_are_read(parse_pairs):
    expected = [("<g1>Press</g1> <x2/>", "<x2/>を<g1>押す</g1>"), ("New", ""), ("Draft", ""), ("Good", "良")]
    assert parse_pairs("a.xlf", XLIFF) == expected
    assert parse_pairs("a.xlf", XLIFF, "ja", "en") == [pair[::-1] for pair in expected]
    with pytest.raises(UserError, match="no entries from en to fr"):
        parse_pairs("a.xlf", XLIFF, "en", "fr")


@given(
    pieces=st.lists(
        st.sampled_from(["<g1>", "</g1>", "<g2>", "</g2>", "<g3>", "</g3>", "<x4/>", "<x9/>", "<&", "\x01"])
    )
)
def test_any_translation_renders_valid_xml_with_each_element_once(parse_document, pieces):
    source = '<g id="1">a<g id="2">b</g></g><bpt id="3">[</bpt>c<ept id="3">]</ept><x id="4"/>'
    document = parse_document(
        "a.xlf", f"<xliff><file><trans-unit><source>{source}</source></trans-unit></file></xliff>"
    )
    target = etree.fromstring(document.render(["訳" + "".join(pieces)])).find(".//target")
    assert sorted(element.get("id") for element in target.iterdescendants()) == ["1", "2", "3", "3", "4"]
    assert [element.tag for element in target.iter("bpt", "ept")] == ["bpt", "ept"]


def make_xliff1(units, header="", target="ja"):
    return (
        '<xliff xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" xmlns:mq="MQXliff" '
        f'xmlns:m="http://www.memsource.com/mxlf/2.0"><file source-language="en" target-language="{target}">'
        f"{header}<body>{units}</body></file></xliff>"
    )


def make_xliff2(*sources, unit_attributes=""):
    segments = "".join(f"<segment><source>{source}</source></segment>" for source in sources)
    return f'<xliff srcLang="en"><file><unit id="u" {unit_attributes}>{segments}</unit></file></xliff>'


def make_unit(source="cat", target="猫", unit_attributes="", target_attributes=""):
    content = f"<source>{source}</source><target {target_attributes}>{target}</target>"
    return f"<trans-unit {unit_attributes}>{content}</trans-unit>"


def make_marker(mid, content=""):
    return f'<mrk mtype="seg" mid="{mid}">{content}</mrk>'


def make_trados_unit(target, attributes):
    return (
        f"<trans-unit><source>cat</source><seg-source>{make_marker('1_x0020_a', 'cat')}</seg-source>"
        f"<target>{make_marker('1_x0020_a', target)}</target>"
        f'<sdl:seg-defs><sdl:seg id="1 a" {attributes}/></sdl:seg-defs></trans-unit>'
    )


def get_texts(document):
    return [segment.text for segment in document.segments]


@pytest.mark.parametrize(
    ("deletion", "insertion"),
    [
        ('mtype="x-sdl-deleted"', 'mtype="x-sdl-added"'),
        ('mtype="x-mq-tc" mq:tctype="del"', 'mtype="x-mq-tc" mq:tctype="ins"'),
    ],
)
def test_tracked_changes_are_accepted(parse_pairs, parse_document, deletion, insertion):
    def make_change(old, new):
        return f'<mrk {deletion}>{old}<x id="1"/></mrk><mrk {insertion}>{new}</mrk>'

    content = make_xliff1(make_unit(target=make_change("犬", "猫")) + make_unit(make_change("dog", "cow"), ""))
    assert parse_pairs("a.xlf", content) == [("cat", "猫"), ("cow", "")]
    assert get_texts(parse_document("a.xlf", content)) == ["cow"]
    assert parse_document("a.xlf", make_xliff1(make_unit(target=make_change("犬", "")))).segments == []


@pytest.mark.parametrize(
    ("tool", "attributes", "is_pair", "is_fillable"),
    [
        ("trados", "", False, True),
        ("trados", 'conf="Draft"', False, True),
        ("trados", 'conf="RejectedSignOff"', False, True),
        ("trados", 'conf="Translated"', True, False),
        ("trados", 'locked="true"', False, False),
        ("trados", 'conf="ApprovedSignOff" locked="true"', True, False),
        ("unit", 'mq:status="NotStarted"', False, True),
        ("unit", 'mq:status="PartiallyEdited"', False, True),
        ("unit", 'mq:status="NotStarted" mq:locked="locked"', False, False),
        ("unit", 'mq:status="Proofread"', True, False),
        ("unit", 'm:confirmed="0" m:locked="false"', False, True),
        ("unit", 'm:confirmed="0" m:locked="true"', False, False),
        ("unit", 'm:confirmed="2"', True, False),
        ("unit", 'approved="no"', False, True),
        ("unit", 'approved="yes"', True, False),
        ("target", 'state="translated"', True, True),
        ("target", 'state="translated" state-qualifier="mt-suggestion"', False, True),
        ("target", 'state="translated" state-qualifier="rejected-inaccurate"', False, True),
        ("target", 'state="final" state-qualifier="leveraged-mt"', True, False),
    ],
)
def test_status_selects_pairs_and_segments(parse_pairs, parse_document, tool, attributes, is_pair, is_fillable):
    def make_file(target):
        if tool == "trados":
            return make_xliff1(make_trados_unit(target, attributes))
        return make_xliff1(make_unit(target=target, **{f"{tool}_attributes": attributes}))

    assert parse_pairs("a.xlf", make_file("猫")) == [("cat", "猫" if is_pair else "")]
    assert parse_document("a.xlf", make_file("猫")).segments == []
    document = parse_document("a.xlf", make_file(""))
    assert get_texts(document) == ["cat"] * is_fillable
    if is_fillable:
        output = document.render(["猫"])
        assert "猫" in output.decode()
        assert parse_pairs("a.xlf", output) == [("cat", "")]
        assert (b'conf="Draft" origin="mt"' in output) == (tool == "trados")
        assert (b'mq:status="PreTranslated"' in output) == ("mq:status" in attributes)


@given(
    target_texts=st.lists(st.sampled_from([None, "", "済"]), min_size=3, max_size=3),
    translation=st.sampled_from([None, "<訳&"]),
)
def test_each_marker_is_its_own_segment(parse_pairs, parse_document, target_texts, translation):
    source = f'{make_marker(0, "s0")} <g id="1">{make_marker(1, "s1")}</g> {make_marker(2, "s2")}'
    target = " ".join(make_marker(index, text) for index, text in enumerate(target_texts) if text is not None)
    content = make_xliff1(
        f"<trans-unit><source>all</source><seg-source>{source}</seg-source><target>{target}</target></trans-unit>"
    )
    assert parse_pairs("a.xlf", content) == [(f"s{index}", text or "") for index, text in enumerate(target_texts)]
    document = parse_document("a.xlf", content)
    assert get_texts(document) == [f"s{index}" for index, text in enumerate(target_texts) if not text]
    output = document.render([translation] * len(document.segments))
    if translation is None:
        assert output.decode() == content
    else:
        markers = etree.fromstring(output).iterfind(".//target//mrk")
        expected = [(str(index), text or translation) for index, text in enumerate(target_texts)]
        assert [(marker.get("mid"), marker.text) for marker in markers] == expected


def test_unsegmented_target_translates_the_whole_unit(parse_pairs, parse_document):
    source = f"<seg-source>{make_marker(1, 'A.')} {make_marker(2, 'B.')}</seg-source>"
    content = make_xliff1(f"<trans-unit><source>A. B.</source>{source}<target>あ。い。</target></trans-unit>")
    assert parse_pairs("a.xlf", content) == [("A. B.", "あ。い。")]
    assert parse_document("a.xlf", content).segments == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('<x id="START_LINK_1"/>a<x id="CLOSE_LINK"/> <x id="INTERPOLATION"/>', "<g1>a</g1> <x2/>"),
        ('<bx id="1"/>a<ex id="2"/>', "<g1>a</g1>"),
        ('<bx id="1" rid="1"/>a<ex id="2" rid="2"/>', "<x1/>a<x2/>"),
        ('a<g id="1"/><mrk mtype="protected">b</mrk>', "a<x1/><x2/>"),
        ('&lt;x1/&gt;<x id="1"/>', "<x1/><x2/>"),
        ("{1&gt;a&lt;1} {b&gt;b&lt;b}{2}", "<g1>a</g1> <g2>b</g2><x3/>"),
    ],
)
def test_inline_codes_are_tagged_and_restored(parse_document, source, expected):
    document = parse_document("a.xlf", make_xliff1(make_unit(source, "", 'm:confirmed="0"')))
    assert get_texts(document) == [expected]
    assert f">{source}</target>" in document.render([expected]).decode()


@pytest.mark.parametrize(
    ("sources", "unit_attributes", "expected"),
    [
        (['a <sm id="1" translate="no"/>B<ph id="2"/><em startRef="1"/> c'], "", ["a <x1/> c"]),
        (['a <sm id="1" type="term"/>b<em startRef="1"/>'], "", ["a <g1>b</g1>"]),
        (['a <sm id="1" translate="no"/>B', "C", 'D<em startRef="1"/> e'], "", ["a <x1/>", "<x1/> e"]),
        (['A <mrk id="1" translate="yes">b</mrk>', "C"], 'translate="no"', ["<x1/><g2>b</g2>"]),
        (['a <sm id="1" translate="no"/><pc id="2">B<em startRef="1"/> c</pc>'], "", ["a <x1/><g2><x3/> c</g2>"]),
    ],
)
def test_xliff2_markers(parse_document, sources, unit_attributes, expected):
    document = parse_document("a.xlf", make_xliff2(*sources, unit_attributes=unit_attributes))
    assert get_texts(document) == expected
    root = etree.fromstring(document.render(expected))
    assert root.get("trgLang") == "ja"
    assert len(root.findall(".//target")) == len(expected)
    for target in root.iter("target"):
        assert etree.tostring(target).replace(b"target", b"source") == etree.tostring(target.getprevious())


@pytest.mark.parametrize(
    ("translation", "is_filled"),
    [("<x3/><g1>a</g1>と<g2>b</g2>", True), ("<g2>b</g2><g1>a</g1><x3/>", False), ("<g1>a</g1><x3/><g2>b</g2>", False)],
)
def test_non_reorderable_codes_stay_in_sequence(parse_document, caplog, translation, is_filled):
    content = make_xliff2('<pc id="1" canReorder="firstNo">a</pc> <pc id="2" canReorder="no">b</pc><ph id="3"/>')
    output = parse_document("a.xlf", content).render([translation]).decode()
    assert (output != content) == is_filled
    assert ("line 1, unit u: The segment is left untranslated" in caplog.text) != is_filled


def test_icu_branches_may_repeat_or_drop_a_code(parse_document):
    code = '<ph id="{}" equiv="N"/>'.format
    document = parse_document("a.xlf", make_xliff2(f"{{n, plural, one {{{code(0)} cat}} other {{{code(1)} cats}}}}"))
    output = document.render(["{n, plural, few {<x2/> a} other {<x2/> b}}"]).decode()
    assert f"<target>{{n, plural, few {{{code(1)} a}} other {{{code('1-2')} b}}}}</target>" in output


def test_target_inherits_space_and_namespaces_of_source(parse_document):
    attributes = 'xml:space="preserve" xmlns:fs="urn:fs"'
    content = make_xliff2('a<ph id="1" fs:fs="br"/>').replace("<source>", f"<source {attributes}>")
    assert f"<target {attributes}>" in parse_document("a.xlf", content).render(["訳<x1/>"]).decode()


def test_target_in_another_language_or_script_is_skipped(parse_pairs, parse_document):
    content = make_xliff1(make_unit() + make_unit("dog", "Hund", target_attributes='xml:lang="de"'))
    assert parse_pairs("a.xlf", content) == [("cat", "猫")]
    assert parse_pairs("a.xlf", content, target="de") == [("dog", "Hund")]
    content = make_xliff1(make_unit(target=""), target="zho-TW")
    assert get_texts(parse_document("a.xlf", content, target="zh-Hant")) == ["cat"]
    with pytest.raises(UserError, match="zh-CN denotes the script Hans"):
        parse_document("a.xlf", content, target="zh-CN")


@pytest.mark.parametrize(("label", "expected"), [("Shift_JIS", "&#9312;表"), ("Windows-31J", "①表")])
def test_shift_jis_is_read_as_cp932(parse_pairs, parse_document, label, expected):
    text = f'<?xml version="1.0" encoding="{label}"?>' + make_xliff1(make_unit("C:\\~", "①髙") + make_unit(target=""))
    ibm_code = b"\xfb\xfc"  # Python encodes 髙 with its other code
    content = text.encode("cp932").replace("髙".encode("cp932"), ibm_code)
    assert parse_pairs("a.xlf", content)[0] == ("C:\\~", "①髙")
    output = parse_document("a.xlf", content).render(["①表🍣"])
    assert ibm_code in output
    assert f">{expected}&#127843;<" in output.decode("cp932")
    with pytest.raises(UserError, match="is UTF-8 text"):
        parse_pairs("a.xlf", text)


def test_embedded_file_is_read_up_to_the_limit(parse_pairs, parse_document, monkeypatch):
    content = make_xliff1(make_unit() + make_unit("dog", ""), f"<internal-file>{'A' * 11_000_000}</internal-file>")
    assert parse_pairs("a.sdlxliff", content) == [("cat", "猫"), ("dog", "")]
    assert get_texts(parse_document("a.sdlxliff", content)) == ["dog"]
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(UserError, match="limit of 1 MiB"):
        parse_pairs("a.sdlxliff", content)


def test_deep_nesting_needs_no_recursion(parse_document):
    source = '<g id="1">' * 1500 + "a" + "</g>" * 1500
    document = parse_document("a.xlf", make_xliff1(make_unit(source, "")))
    assert document.render(get_texts(document)).decode().count(source) == 2


def test_mqxlz_is_read_and_filled(parse_pairs, parse_document):
    def make_archive(members):
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in members.items():
                archive.writestr(name, text)
        return output.getvalue()

    content = make_archive(
        {"skeleton.xml": "<a/>", "document.mqxliff": make_xliff1(make_unit() + make_unit("dog", ""))}
    )
    assert parse_pairs("a.mqxlz", content) == [("cat", "猫"), ("dog", "")]
    document = parse_document("a.mqxlz", content)
    assert document.render([None]) == content
    with zipfile.ZipFile(io.BytesIO(document.render(["犬"]))) as archive:
        assert archive.read("skeleton.xml") == b"<a/>"
        assert ">犬</target>" in archive.read("document.mqxliff").decode()
    with pytest.raises(UserError, match=r"0 \.mqxliff members"):
        parse_pairs("a.mqxlz", make_archive({"skeleton.xml": "<a/>"}))
