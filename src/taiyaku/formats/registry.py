"""Selection of a corpus reader or a document reader by file suffix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from taiyaku.formats.aligned import find_language_file, read_aligned_pairs
from taiyaku.formats.aspec import is_aspec_file, read_aspec_pairs
from taiyaku.formats.base import Document, DocumentReader, ReaderOptions
from taiyaku.formats.detection import check_content_is_plain_text, check_suffix_is_supported, has_unsupported_suffix
from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.formats.streams import get_format_suffix
from taiyaku.text.languages import TextPair, is_same_language
from taiyaku.text.normalization import normalize_line
from taiyaku.utils.errors import UserError

type PairReader = Callable[[Path, ReaderOptions], Iterator[TextPair]]

_PO_SUFFIXES = (".po", ".pot")
_XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")
_UNSUPPORTED_CORPUS_SUFFIXES = (".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".json")


@dataclass(frozen=True)
class LazyReader:
    """A reader in a module of this package, imported on first use: plain text needs no parser's start-up time."""

    module_name: str
    function_name: str

    def import_reader(self) -> Callable[[Path, ReaderOptions], Any]:
        return getattr(import_module(f"taiyaku.formats.{self.module_name}"), self.function_name)

    def __call__(self, path: Path, options: ReaderOptions) -> Any:
        return self.import_reader()(path, options)


PAIR_READERS: dict[str, PairReader] = {
    ".csv": LazyReader("table", "read_csv_pairs"),
    ".tsv": LazyReader("table", "read_tsv_pairs"),
    ".xlsx": LazyReader("workbook", "read_workbook_pairs"),
    ".xlsm": LazyReader("workbook", "read_workbook_pairs"),
    ".tmx": LazyReader("tmx", "read_tmx_pairs"),
    ".tbx": LazyReader("tbx", "read_tbx_pairs"),
    ".jsonl": LazyReader("suggestions", "read_suggestion_pairs"),
    ".mo": LazyReader("mo", "read_mo_pairs"),
    ".gmo": LazyReader("mo", "read_mo_pairs"),
    ".mqxlz": LazyReader("mqxlz", "read_mqxlz_pairs"),
    **dict.fromkeys(_PO_SUFFIXES, LazyReader("po", "read_po_pairs")),
    **dict.fromkeys(_XLIFF_SUFFIXES, LazyReader("xliff", "read_xliff_pairs")),
}


@dataclass(frozen=True)
class DocumentFormat:
    """A bilingual file keeps its source text beside the translations. An archive is binary."""

    read: DocumentReader
    suffixes: tuple[str, ...]
    is_bilingual: bool = False
    is_archive: bool = False


TEXT_FORMAT = "text"
TEXT_SUFFIXES = (".txt", ".text")
DOCUMENT_FORMATS = {
    "po": DocumentFormat(LazyReader("po", "PoDocument"), _PO_SUFFIXES, is_bilingual=True),
    "xliff": DocumentFormat(LazyReader("xliff", "XliffDocument"), _XLIFF_SUFFIXES, is_bilingual=True),
    "mqxlz": DocumentFormat(LazyReader("mqxlz", "MqxlzDocument"), (".mqxlz",), is_bilingual=True, is_archive=True),
    "tmx": DocumentFormat(LazyReader("tmx", "TmxDocument"), (".tmx",), is_bilingual=True),
    "html": DocumentFormat(LazyReader("documents.html", "read_html"), (".html", ".htm", ".xhtml")),
    "markdown": DocumentFormat(LazyReader("documents.markdown", "read_markdown"), (".md", ".markdown")),
    "docx": DocumentFormat(LazyReader("documents.docx", "read_docx"), (".docx",), is_archive=True),
    "pptx": DocumentFormat(LazyReader("documents.pptx", "read_pptx"), (".pptx",), is_archive=True),
    "xlsx": DocumentFormat(LazyReader("documents.xlsx", "read_xlsx"), (".xlsx",), is_archive=True),
    "odt": DocumentFormat(LazyReader("documents.odt", "read_odt"), (".odt",), is_archive=True),
    "srt": DocumentFormat(LazyReader("documents.subtitles", "read_srt"), (".srt",)),
    "vtt": DocumentFormat(LazyReader("documents.subtitles", "read_webvtt"), (".vtt",)),
    "json": DocumentFormat(LazyReader("documents.json", "read_json"), (".json", ".arb")),
    "android": DocumentFormat(LazyReader("documents.android", "read_android_strings"), (".xml",)),
    "strings": DocumentFormat(LazyReader("documents.apple_strings", "read_apple_strings"), (".strings",)),
    "properties": DocumentFormat(LazyReader("documents.properties", "read_properties"), (".properties",)),
}
ARCHIVE_FORMATS = [name for name, document_format in DOCUMENT_FORMATS.items() if document_format.is_archive]
FORMAT_BY_SUFFIX = {
    **dict.fromkeys(TEXT_SUFFIXES, TEXT_FORMAT),
    **{suffix: name for name, document_format in DOCUMENT_FORMATS.items() for suffix in document_format.suffixes},
}


def read_pairs(data: str | Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Yield the normalized pairs of a bilingual file or a prefix. An unfinished entry has a blank translation."""
    return ((normalize_line(source), normalize_line(target)) for source, target in read_raw_pairs(data, options))


def read_raw_pairs(data: str | Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Like `read_pairs`, but with the whitespace that the file stores."""
    return _read_files(get_corpus_files(data, options), options)


def read_located_pairs(paths: list[Path], options: ReaderOptions) -> Iterator[LocatedPair]:
    """Like `read_pairs`, for a result of `get_corpus_files`. Where a format has no lines, the pairs are numbered."""
    for number, pair in enumerate(_read_files(paths, options), 1):
        source, target = map(normalize_line, pair)
        if isinstance(pair, LocatedPair):
            location = pair.location if pair.location.line else pair.location._replace(line=number)
            yield LocatedPair(source, target, location, pair.placeholder_syntax)
        else:
            yield LocatedPair(source, target, Location(number))


def _read_files(paths: list[Path], options: ReaderOptions) -> Iterator[TextPair]:
    if len(paths) == 2:
        return read_aligned_pairs(paths[0], paths[1], options)
    return _select_pair_reader(paths[0], options)(paths[0], options)


def get_corpus_files(data: str | Path, options: ReaderOptions) -> list[Path]:
    """Return the source and target files of the prefix `data`, or the one bilingual file `data`."""
    path = Path(data)
    source_path = find_language_file(path, options.source)
    target_path = find_language_file(path, options.target)
    if source_path and target_path:
        return [source_path, target_path]
    if not path.is_file():
        missing_language = options.target if source_path else options.source
        raise UserError(
            f"Found neither a bilingual file {path} nor {path}.{missing_language}. "
            f"Give one file, or the prefix of a .{options.source} and a .{options.target} file."
        )
    suffix = get_format_suffix(path)
    if suffix.removeprefix(".") in (options.source.lower(), options.target.lower()):
        prefix = str(path)[: str(path).lower().rindex(suffix)]
        raise UserError(f"{path} is one side of a corpus. Give the prefix of both files: {prefix}")
    return [path]


def is_bilingual_document(path: Path) -> bool:
    """Return whether `path` is a file whose untranslated entries `translate` fills."""
    document_format = DOCUMENT_FORMATS.get(FORMAT_BY_SUFFIX.get(get_format_suffix(path), TEXT_FORMAT))
    return document_format is not None and document_format.is_bilingual


def read_document(path: Path, options: ReaderOptions) -> Document:
    """Read a file whose suffix is that of one of `DOCUMENT_FORMATS`."""
    return DOCUMENT_FORMATS[FORMAT_BY_SUFFIX[get_format_suffix(path)]].read(path, options)


def parse_format_name(name: str | None) -> str | None:
    """Return the format that `name` denotes. A suffix, such as `md`, denotes its format too."""
    if name is None:
        return None
    key = name.lower().removeprefix(".")
    format_name = key if key in DOCUMENT_FORMATS else FORMAT_BY_SUFFIX.get(f".{key}")
    if format_name is None:
        raise UserError(f"--format {name} is unknown. The formats are {TEXT_FORMAT}, {', '.join(DOCUMENT_FORMATS)}.")
    return format_name


def detect_format(path: Path, options: ReaderOptions) -> str:
    """Return the format that the suffix selects. Raise UserError for any other structured or binary file."""
    format_name = FORMAT_BY_SUFFIX.get(get_format_suffix(path), TEXT_FORMAT)
    if format_name == TEXT_FORMAT:
        if not has_text_suffix(path, options.source):
            check_suffix_is_supported(path)
        check_content_is_plain_text(path, options.encoding)
    return format_name


def has_text_suffix(path: Path, language: str) -> bool:
    suffix = get_format_suffix(path)
    return suffix in TEXT_SUFFIXES or is_same_language(suffix.removeprefix("."), language)


def get_output_name(input_path: Path) -> str:
    """A filled template is a catalog, so `.pot` becomes `.po`."""
    return input_path.with_suffix(".po").name if input_path.suffix.lower() == ".pot" else input_path.name


def check_output_suffix(output_path: Path, format_name: str) -> None:
    """Raise UserError if the suffix denotes a structured format other than `format_name`, as if to convert to it."""
    suffix = get_format_suffix(output_path)
    if has_unsupported_suffix(output_path) or FORMAT_BY_SUFFIX.get(suffix) not in (None, TEXT_FORMAT, format_name):
        expected_suffix = DOCUMENT_FORMATS[format_name].suffixes[0]
        raise UserError(f"-o {output_path}: files are not converted to {suffix}. Use the suffix {expected_suffix}.")


def _select_pair_reader(path: Path, options: ReaderOptions) -> PairReader:
    suffix = get_format_suffix(path)
    if suffix in PAIR_READERS:
        return PAIR_READERS[suffix]
    if suffix in _UNSUPPORTED_CORPUS_SUFFIXES:
        raise UserError(f"{path}: {suffix} is not a corpus format. Save it as xlsx, CSV, TSV, TMX, XLIFF or PO.")
    return read_aspec_pairs if is_aspec_file(path, options) else PAIR_READERS[".tsv"]
