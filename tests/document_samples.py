"""Builders of small documents in each format, and helpers that translate them."""

import io
import json
import re
import tempfile
import zipfile
from html import escape
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.documents.android import read_android_strings
from taiyaku.formats.documents.apple_strings import read_apple_strings
from taiyaku.formats.documents.docx import read_docx
from taiyaku.formats.documents.html import read_html
from taiyaku.formats.documents.json import read_json
from taiyaku.formats.documents.markdown import read_markdown
from taiyaku.formats.documents.odt import read_odt
from taiyaku.formats.documents.pptx import read_pptx
from taiyaku.formats.documents.properties import read_properties
from taiyaku.formats.documents.subtitles import read_srt, read_webvtt
from taiyaku.formats.documents.xlsx import read_xlsx

READERS = {
    "html": read_html,
    "md": read_markdown,
    "srt": read_srt,
    "vtt": read_webvtt,
    "json": read_json,
    "xml": read_android_strings,
    "strings": read_apple_strings,
    "properties": read_properties,
    "docx": read_docx,
    "pptx": read_pptx,
    "xlsx": read_xlsx,
    "odt": read_odt,
}
ARCHIVE_FORMATS = ["docx", "pptx", "xlsx", "odt"]
TEXT_FORMATS = [name for name in READERS if name not in ARCHIVE_FORMATS]
TAG = re.compile(r"</?g\d+>|<x\d+/>")
OOXML = "http://schemas.openxmlformats.org"
TIMING = "00:00:01.000 --> 00:00:02.000"


def read_document(suffix, content, source="en", target="de", encoding="utf-8"):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"sample.{suffix}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return READERS[suffix](path, ReaderOptions(source, target, encoding))


def get_texts(document):
    return [segment.text for segment in document.segments]


def convert_to_uppercase(text):
    return re.sub(rf"({TAG.pattern})|.", lambda match: match[1] or match[0].upper(), text)


def render_uppercase(document):
    return document.render([convert_to_uppercase(text) for text in get_texts(document)])


def make_archive(parts):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content, zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED)
    return output.getvalue()


def read_parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def make_package(application, parts):
    """`parts` maps each part's kind to its root element's name and content. The part is named KIND.xml."""
    namespaces = (
        f'xmlns="{OOXML}/spreadsheetml/2006/main" xmlns:w="{OOXML}/wordprocessingml/2006/main" '
        f'xmlns:a="{OOXML}/drawingml/2006/main" xmlns:p="{OOXML}/presentationml/2006/main"'
    )
    overrides = "".join(f'<Override PartName="/{kind}.xml" ContentType="{application}.{kind}+xml"/>' for kind in parts)
    members = {f"{kind}.xml": f"<{root} {namespaces}>{body}</{root}>" for kind, (root, body) in parts.items()}
    return make_archive({"[Content_Types].xml": f"<Types>{overrides}</Types>", **members})


def make_docx(body, **other_parts):
    return make_package("wordprocessingml", {"main": ("w:document", body), **other_parts})


def make_word_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def make_pptx(body, **other_parts):
    return make_package("presentationml", {"slide": ("p:sld", body), **other_parts})


def make_xlsx(strings, **other_parts):
    return make_package("spreadsheetml", {"sharedStrings": ("sst", strings), **other_parts})


def make_odt(body, styles=""):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text", "style")
    )
    content = (
        f'<office:document-content {namespaces} xmlns:officeooo="http://openoffice.org/2009/office">'
        f"<office:automatic-styles>{styles}</office:automatic-styles>{body}</office:document-content>"
    )
    return make_archive({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def make_sample(suffix, text="Click", repeat_count=1):
    """Return a document whose paragraphs start with `text`, followed by all the inline content that its format has."""
    xml_text = escape(text, quote=False)
    quoted_text = re.sub(r"""[\\"']""", r"\\\g<0>", text)
    match suffix:
        case "html":
            body = (
                f'<p>{xml_text} <b>the <a href="u">big</a></b>\n  <code>x</code> <a href=v>red</a> key&nbsp;now</p>\n'
            )
        case "md":
            markdown_text = re.sub(r"[^\w\s]|_", r"\\\g<0>", text)
            body = f"> - {markdown_text} **the [big](u)**\n>   `x` *red* key&nbsp;now\n\n"
        case "srt":
            body = f"1\n{TIMING}\n{{\\an8}}{text} <i>the <b>big</b></i>\n<u>red</u> key\n\n"
        case "vtt":
            body = f"{TIMING} line:0\n<v Ann>{xml_text} <i>the <b>big</b></i>\n<00:01.500><u>red</u> key\n\n"
        case "json":
            return "[\n" + f"  {json.dumps(text)} ,\n" * repeat_count + "1.50]"
        case "xml":
            body = (
                f'<string name="a">{escape(quoted_text)} <b>the <u>big</u></b>\n <xliff:g>%s</xliff:g> key</string>\n'
            )
            namespace = 'xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2"'
            return f"<resources {namespace}>\n{body * repeat_count}</resources>"
        case "strings":
            body = f'/* Comment */\n"key" = "{quoted_text}";\n'
        case "properties":
            body = f"# Comment\nkey = \\\n   {quoted_text}\n"
        case "docx":
            link = f"<w:hyperlink>{make_word_run('big ', '<w:i/>')}{make_word_run('old', '<w:b/>')}</w:hyperlink>"
            runs = f"{make_word_run(text + ' ')}{link}<w:r><w:drawing/></w:r>{make_word_run(' key', '<w:b/>')}"
            return make_docx(f"<w:p>{runs}</w:p>" * repeat_count)
        case "pptx":
            runs = f'<a:r><a:t>{xml_text} </a:t></a:r><a:r><a:rPr b="1"/><a:t>big</a:t></a:r><a:fld/>'
            return make_pptx(f"<a:p>{runs}</a:p>" * repeat_count)
        case "xlsx":
            return make_xlsx(f"<si><r><t>{xml_text} </t></r><r><rPr><b/></rPr><t>big</t></r></si>" * repeat_count)
        case "odt":
            spans = '<text:span text:style-name="B">the <text:a>big</text:a></text:span><text:date>1</text:date>'
            return make_odt(f"<text:p>{xml_text} {spans}</text:p>" * repeat_count)
    return ("WEBVTT\n\n" if suffix == "vtt" else "") + body * repeat_count
