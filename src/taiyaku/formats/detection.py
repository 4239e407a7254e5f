"""Recognition of structured and binary files, which translating line by line would destroy."""

import re
from contextlib import closing
from pathlib import Path

from taiyaku.formats.streams import get_format_suffix, read_blocks
from taiyaku.utils.errors import UserError

_TEXT_FORMAT_HINT = "--format text reads it as lines, and does not keep its syntax."
_SUFFIX_CAUSES = {
    ".doc .dot .docm .dotx .rtf .pages .fodt .ott .wps": "is not a supported format. Save it as docx or odt.",
    ".ppt .pps .ppsx .pptm .potx .odp .key": "is not a supported format. Save it as pptx.",
    ".xls .xlsm .xlsb .xltx .ods .numbers": "is not a supported format. Save it as xlsx.",
    ".pdf": "is not a supported format. Translate the document that it was exported from.",
    ".mo .gmo .qm": "is a compiled catalog. Translate its source as PO or XLIFF.",
    ".zip .7z .rar .tar .tgz .zst .sdlppx .sdlrpx .epub .idml .odg": (
        "is an archive. Extract it, and translate the files in it."
    ),
    ".png .jpg .jpeg .gif .webp .ico .bmp .tif .tiff .mp3 .mp4 .wav .ttf .otf .woff .woff2": (
        "is a binary format without translatable text."
    ),
    ".tbx .sdltm": "stores finished translations, and is not filled. Export the source text as XLIFF or PO.",
    ".csv .tsv": f"is a table. Save it as xlsx. {_TEXT_FORMAT_HINT}",
    ".ass .ssa .sbv .sub .ttml .dfxp": f"is not a supported format. Save it as SRT or WebVTT. {_TEXT_FORMAT_HINT}",
    """.yaml .yml .toml .ini .cfg .conf .desktop .jsonl .ndjson .json5 .ipynb .resx .resw .rc .plist .stringsdict
    .xcstrings .storyboard .xib .xaml .ts .ui .ftl .dtd .svg .dita .ditamap .xhp .tex .bib .rst .adoc .asciidoc .org
    .mdx .rmd .qmd .eml .mht .mhtml .css .js .jsx .tsx .vue .php .py .rb .java .c .cpp .h .go .rs .swift .sql .sh""": (
        f"is a structured format that is not supported. {_TEXT_FORMAT_HINT}"
    ),
}
_CAUSE_BY_SUFFIX = {suffix: cause for suffixes, cause in _SUFFIX_CAUSES.items() for suffix in suffixes.split()}
# Each pattern matches the start of a file, so that a misnamed one is recognized.
_BINARY_SIGNATURES = {
    "a ZIP archive, such as an office document": rb"PK\x03\x04",
    "a legacy or password-protected office document": rb"\xd0\xcf\x11\xe0",
    "a PDF file": rb"%PDF-\d",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "compressed, but its name does not end in .gz or .xz": rb"\x1f\x8b|\xfd7zXZ",
}
_TEXT_SIGNATURES = {
    "XML": r"<\?xml\s|<(?:xliff|tmx|resources)[\s>]",
    "HTML": r"(?i:<!doctype\s+html|<html[\s>])",
    "RTF": r"\{\\rtf",
    "WebVTT": r"WEBVTT\s",
    "SubRip": r"\d+\s+\d+:\d\d:\d\d[,.]\d+ *-->",
    "JSON": r"""(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\n\s*["\[]""",
    "a PO catalog": r"""(?:#[^\n]*\n\s*+)*+msg(?:id|ctxt)\s+\"""",
}


def has_unsupported_suffix(path: Path) -> bool:
    return get_format_suffix(path) in _CAUSE_BY_SUFFIX


def check_suffix_is_supported(path: Path) -> None:
    suffix = get_format_suffix(path)
    if suffix in _CAUSE_BY_SUFFIX:
        raise UserError(f"{path}: {suffix} {_CAUSE_BY_SUFFIX[suffix]}")


def check_content_is_plain_text(path: Path, encoding: str) -> None:
    """Raise UserError if the file starts like a structured or binary one. A pipe cannot be read twice, and passes."""
    if not path.is_file():
        return
    with closing(read_blocks(path)) as blocks:  # type: ignore[type-var]
        head = next(blocks, b"")
    for description, pattern in _BINARY_SIGNATURES.items():
        if re.match(pattern, head):
            raise UserError(f"{path} is {description}, not plain text. Correct its suffix, or give --format NAME.")
    try:
        text = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    except LookupError:  # the line reader reports an unknown encoding
        return
    for description, text_pattern in _TEXT_SIGNATURES.items():
        if re.match(text_pattern, text):
            raise UserError(f"{path} appears to be {description}. Give its format with --format. {_TEXT_FORMAT_HINT}")
