import io
import zipfile

import openpyxl
import pytest
from document_samples import (
    convert_to_uppercase,
    get_texts,
    make_docx,
    make_odt,
    make_pptx,
    make_word_run,
    make_xlsx,
    read_document,
    read_parts,
    render_uppercase,
)


def make_field(instruction, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{make_word_run(result)}{end}"


def assert_segments(suffix, content, expected):
    """Check the segments before and after an uppercase translation, and return the translated parts."""
    document = read_document(suffix, content)
    assert get_texts(document) == expected
    output = render_uppercase(document)
    assert get_texts(read_document(suffix, output)) == [convert_to_uppercase(text) for text in expected]
    return read_parts(output)


@pytest.mark.parametrize(
    ("middle", "expected", "kept"),
    [
        ('<w:proofErr/><w:r w:rsidR="1"><w:rPr><w:lang w:val="fr"/></w:rPr><w:t>b</w:t></w:r>', ["a b c"], "A B C"),
        (make_word_run("b", "<w:b/>") * 2, ["a <g1>bb</g1> c"], make_word_run("BB", "<w:b/>")),
        ('<w:bookmarkStart w:id="0" w:name="_GoBack"/><w:bookmarkEnd w:id="0"/>', ["a  c"], "_GoBack"),
        (
            f'<w:commentRangeStart w:id="1"/>{make_word_run("b")}<w:commentRangeEnd w:id="1"/>',
            ["a <g1>b</g1> c"],
            f'<w:commentRangeStart w:id="1"/>{make_word_run("B")}<w:commentRangeEnd w:id="1"/>',
        ),
        ("<w:r><w:tab/><w:t>b</w:t><w:br/></w:r>", ["a \tb\n c"], "<w:tab/>"),
        ('<w:r><w:footnoteReference w:id="2"/></w:r>', ["a <x1/> c"], '<w:footnoteReference w:id="2"/>'),
        (make_field("REF x", "Table 1"), ["a <x1/> c"], make_field("REF x", "Table 1")),
        (make_field("HYPERLINK u", "b"), ["a <g1>b</g1> c"], make_field("HYPERLINK u", "B")),
        (
            f"<w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins>{make_word_run('new')}</w:ins>",
            ["a <g1>new</g1> c"],
            "<w:delText>old</w:delText>",
        ),
        (
            f"<w:sdt><w:sdtPr/><w:sdtContent>{make_word_run('b')}</w:sdtContent></w:sdt>",
            ["a <g1>b</g1> c"],
            "<w:sdt><w:sdtPr/><w:sdtContent>",
        ),
        (
            f"<w:r><w:pict><w:txbxContent><w:p>{make_word_run('box')}</w:p></w:txbxContent></w:pict></w:r>",
            ["a <x1/> c", "box"],
            "BOX",
        ),
    ],
)
def test_docx_paragraph_is_one_segment(middle, expected, kept):
    body = f"<w:p><w:pPr><w:keepNext/></w:pPr>{make_word_run('a ')}{middle}{make_word_run(' c')}</w:p>"
    output = assert_segments("docx", make_docx(body), expected)["main.xml"]
    assert kept in output
    assert "<w:pPr><w:keepNext/></w:pPr>" in output


def test_docx_tables_headers_and_footnotes_are_translated():
    content = make_docx(
        f"<w:tbl><w:tr><w:tc><w:p>{make_word_run('cell')}</w:p></w:tc></w:tr></w:tbl>",
        footnotes=("w:footnotes", f"<w:p><w:r><w:footnoteRef/></w:r>{make_word_run(' note')}</w:p>"),
        header=("w:hdr", f"<w:p>{make_word_run('head', '<w:b/>')}</w:p>"),
    )
    assert make_word_run("HEAD", "<w:b/>") in assert_segments("docx", content, ["note", "head", "cell"])["header.xml"]


def test_docx_bookmark_markers_keep_their_order():
    start, end = '<w:bookmarkStart w:id="1" w:name="n"/>', '<w:bookmarkEnd w:id="1"/>'
    document = read_document("docx", make_docx(f"<w:p>{make_word_run('a')}{start}{end}{make_word_run('b')}</w:p>"))
    assert f"{start}{make_word_run('x')}{end}" in read_parts(document.render(["<x2/>x<x1/>"]))["main.xml"]


def test_pptx_merges_runs_and_skips_template_prompts():
    def make_shape(text, placeholder=""):
        return f"<p:sp>{placeholder}<a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:sp>"

    runs = '<a:r><a:rPr lang="en" dirty="0"/><a:t>on</a:t></a:r><a:r><a:rPr err="1"/><a:t>e</a:t></a:r><a:br/>'
    content = make_pptx(
        f'<a:p>{runs}<a:r><a:rPr b="1"/><a:t>two</a:t></a:r><a:endParaRPr/></a:p>',
        notesSlide=("p:notes", make_shape("note")),
        slideMaster=("p:sldMaster", make_shape("Click to edit", "<p:ph/>") + make_shape("motto")),
    )
    slide = assert_segments("pptx", content, ["note", "one\n<g1>two</g1>", "motto"])["slide.xml"]
    assert '<a:r><a:rPr b="1"/><a:t>TWO</a:t></a:r><a:endParaRPr/>' in slide


def test_xlsx_translation_stays_text_and_referenced_strings_are_kept():
    workbook = openpyxl.Workbook()
    rows = [["Price", "Stock"], ["Pen", "Yes"], ["=SUM(Items[Price])", '=COUNTIF(B:B,"yes")']]
    for row in rows:
        workbook.active.append(row)
    workbook.active.add_table(openpyxl.worksheet.table.Table(displayName="Items", ref="A1:B2"))
    workbook.save(content := io.BytesIO())
    document = read_document("xlsx", content.getvalue())
    assert get_texts(document) == ["Pen"]
    sheet = openpyxl.load_workbook(io.BytesIO(document.render(["=1+1"]))).active
    assert [[cell.value for cell in row] for row in sheet] == [rows[0], ["=1+1", "Yes"], rows[2]]
    assert sheet["A2"].data_type == "s"


def test_xlsx_reads_inline_strings_and_drops_phonetic_guides():
    content = make_xlsx(
        '<si><t>a_x000A_猫</t><rPh sb="2" eb="3"><t>ネコ</t></rPh><phoneticPr/></si>',
        worksheet=("worksheet", '<c t="inlineStr"><is><t>inline</t></is></c>'),
    )
    strings = assert_segments("xlsx", content, ["a\n猫", "inline"])["sharedStrings.xml"]
    assert '<si><t xml:space="preserve">A\n猫</t><phoneticPr/></si>' in strings


def test_odt_merges_spans_and_translates_notes():
    styles = "".join(
        f'<style:style style:name="T{number}" style:family="text">'
        f'<style:text-properties officeooo:rsid="{number}" {bold}/></style:style>'
        for number, bold in enumerate(["", 'style:weight="bold"', 'style:weight="bold"'])
    )
    spans = "".join(f'<text:span text:style-name="T{number}">b</text:span>' for number in range(3))
    content = make_odt(
        "<text:tracked-changes><text:p>deleted</text:p></text:tracked-changes>"
        f'<text:h>\n a{spans}<text:s text:c="2"/>c<text:soft-page-break/>d<text:tab/>e'
        "<text:note><text:p>note</text:p></text:note></text:h>",
        styles,
    )
    assert_segments("odt", content, ["ab<g1>bb</g1>  cd\te<x2/>", "note"])
    first_member = zipfile.ZipFile(io.BytesIO(render_uppercase(read_document("odt", content)))).infolist()[0]
    assert (first_member.filename, first_member.compress_type) == ("mimetype", zipfile.ZIP_STORED)


def test_xlsx_header_keeps_its_codes_and_length_limit():
    header = '&amp;L&amp;"Arial,Bold"&amp;12R&amp;&amp;D&amp;RPage &amp;P'
    document = read_document("xlsx", make_xlsx("", worksheet=("worksheet", f"<oddHeader>{header}</oddHeader>")))
    assert get_texts(document) == ["R&D", "Page <x1/>"]
    sheet = read_parts(document.render(["1&C", "<x1/>. Seite"]))["worksheet.xml"]
    assert '>&amp;L&amp;"Arial,Bold"&amp;12 1&amp;&amp;C&amp;R&amp;P. Seite<' in sheet
    assert header in read_parts(document.render(["a" * 255, None]))["worksheet.xml"]


@pytest.mark.parametrize(
    ("suffix", "target", "expected"),
    [
        ("docx", "de", '<w:lang w:val="de-DE"/>'),
        ("docx", "zh-Hant", '<w:lang w:val="en-US" w:eastAsia="zh-TW"/>'),
        ("pptx", "pt_PT", '<a:rPr lang="pt-PT" err="0"/>'),
        ("odt", "ja", 'style:language-asian="ja" style:country-asian="JP"'),
    ],
)
def test_proofing_language_is_set(suffix, target, expected):
    content = {
        "docx": make_docx("<w:p>" + make_word_run("a", '<w:lang w:val="en-US"/>') + "</w:p>"),
        "pptx": make_pptx('<a:p><a:r><a:rPr lang="en-US" err="1"/><a:t>a</a:t></a:r></a:p>'),
        "odt": make_odt("<text:p>a</text:p>", '<style:text-properties style:language-asian="zh"/>'),
    }[suffix]
    parts = read_parts(read_document(suffix, content, target=target).render(["b"]))
    assert expected in "".join(parts.values())


@pytest.mark.parametrize(
    ("source", "target", "attribute", "expected"),
    [
        ("en", "ja", 'fo:font-weight="bold"', 'style:font-weight-asian="bold"'),
        ("en", "ar", 'fo:font-size="20pt"', 'style:font-size-complex="20pt"'),
        ("ja", "en", 'style:font-style-asian="italic"', 'fo:font-style="italic"'),
    ],
)
def test_odt_font_properties_apply_to_target_script(source, target, attribute, expected):
    namespace = 'xmlns:fo="urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0"'
    content = make_odt("<text:p>a</text:p>", f"<style:text-properties {namespace} {attribute}/>")
    parts = read_parts(read_document("odt", content, source, target).render(["b"]))
    assert f"{attribute} {expected}" in parts["content.xml"]


def test_odt_tracked_insertion_follows_its_words():
    start, end = (f'<text:change-{edge} text:change-id="c"/>' for edge in ("start", "end"))
    document = read_document("odt", make_odt(f"<text:p>a {start}b{end}</text:p>"))
    assert get_texts(document) == ["a <g1>b</g1>"]
    assert f"<text:p>{start}x{end}y</text:p>" in read_parts(document.render(["<g1>x</g1>y"]))["content.xml"]


def test_docx_at_the_nesting_limit_is_translated():
    body = "<w:p>" + f"<w:ins>{make_word_run('a')}" * 195 + "</w:ins>" * 195 + "</w:p>"
    assert read_parts(render_uppercase(read_document("docx", make_docx(body))))["main.xml"].count(">A<") == 195
