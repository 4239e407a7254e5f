"""`taiyaku translate`."""

import logging
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from taiyaku.cli.options import (
    AsJson,
    BeamSize,
    Columns,
    Device,
    Encoding,
    EnsembleModels,
    GlossaryEncoding,
    GlossaryPath,
    MemoryData,
    MemoryEncoding,
    ModelDirectory,
    ModelLanguage,
    Placeholders,
    Plain,
    Precision,
)
from taiyaku.cli.output import format_json_line, write_output
from taiyaku.cli.runtime import load_model
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.files import FileTranslator, LineFormatter, TranslateKeywords
    from taiyaku.api.model import Model
    from taiyaku.text.languages import LanguagePair
    from taiyaku.translation.results import TranslationResult

logger = logging.getLogger(__name__)

_FORMAT_HELP = (
    "text, po, xliff, mqxlz, tmx, html, markdown, docx, pptx, xlsx, odt, srt, vtt, json, android, strings or "
    "properties. Default: by suffix."
)


def run_command(
    model_directory: ModelDirectory,
    input_path: Annotated[
        Path | None, Option("--input", "-i", metavar="PATH", help="A file or a directory. Default: stdin.")
    ] = None,
    output_path: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="A file or a directory. Default: stdout.")
    ] = None,
    format_name: Annotated[str | None, Option("--format", metavar="NAME", help=_FORMAT_HELP)] = None,
    source: ModelLanguage = None,
    target: ModelLanguage = None,
    beam_size: BeamSize = None,
    batch_size: Annotated[int | None, Option(help="The number of sentences decoded together.")] = None,
    n_best: Annotated[int, Option(help="Write this many translations of each line, separated by tabs.")] = 1,
    plain: Plain = False,
    sample: Annotated[bool, Option("--sample", help="Draw a random translation instead of searching.")] = False,
    mbr: Annotated[int | None, Option(metavar="N", help="Select among N samples by expected chrF.")] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Of sampling. Default: 1, or 0.5 with --mbr.")
    ] = None,
    top_p: Annotated[float | None, Option(metavar="P", help="Sample from the top tokens of this mass.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Of sampling. Default: random, or 0 with --mbr.")] = None,
    ensemble: EnsembleModels = None,
    glossary_path: GlossaryPath = None,
    glossary_encoding: GlossaryEncoding = None,
    memory_data: MemoryData = None,
    memory_encoding: MemoryEncoding = None,
    placeholders: Placeholders = None,
    refill_fuzzy: Annotated[bool, Option("--refill-fuzzy", help="Also replace a PO file's fuzzy entries.")] = False,
    as_json: AsJson = False,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
) -> None:
    """Translate lines of text, a document, a localization file, or a directory of them."""
    from taiyaku.api.files import FileTranslator, make_text_translator, read_glossary_file
    from taiyaku.api.memories import get_memory_options, list_memory_files, resolve_memories
    from taiyaku.formats.base import ReaderOptions
    from taiyaku.formats.registry import parse_format_name
    from taiyaku.memory.matches import NO_MATCH_BAND, format_band_counts

    format_name = parse_format_name(format_name)
    if input_path and input_path.is_dir() and output_path is None:
        raise UserError(f"-i {input_path} is a directory, which requires -o DIRECTORY.")
    model = load_model(model_directory, device, precision)
    language_pair = model.resolve_language_pair(source, target)
    reader_options = ReaderOptions(*language_pair, encoding=encoding, columns=columns, refill_fuzzy=refill_fuzzy)
    keywords: TranslateKeywords = {
        "beam": beam_size,
        "batch_size": batch_size,
        "plain": plain,
        "glossary": read_glossary_file(glossary_path, reader_options, glossary_encoding) if glossary_path else None,
        "memory": resolve_memories(memory_data, get_memory_options(reader_options, memory_encoding)),
        "n_best": n_best,
        "log_probability": as_json,
        "sample": sample,
        "mbr": mbr,
        "temperature": temperature,
        "top_p": top_p,
        "seed": seed,
        "ensemble": ensemble or (),
    }
    format_lines: LineFormatter | None = None
    if as_json:
        format_lines = partial(_format_json_lines, model, language_pair)
    elif n_best > 1:
        format_lines = _format_n_best_lines
    translator = FileTranslator(
        make_text_translator(model, language_pair, keywords),
        reader_options,
        placeholder_patterns=tuple(placeholders or ()),
        format_name=format_name,
        format_lines=format_lines,
        protected_paths=[*list_memory_files(memory_data, reader_options), *filter(None, [glossary_path])],
    )
    _translate_input(translator, input_path, output_path)
    if memory_data or translator.band_counts.keys() - {NO_MATCH_BAND}:
        logger.info(format_band_counts(translator.band_counts))


def _translate_input(translator: "FileTranslator", input_path: Path | None, output_path: Path | None) -> None:
    from taiyaku.api.directories import translate_path
    from taiyaku.api.files import copy_to_temporary_file
    from taiyaku.formats.registry import ARCHIVE_FORMATS, TEXT_FORMAT

    is_piped_document = input_path is None and translator.format_name not in (None, TEXT_FORMAT)
    with copy_to_temporary_file(sys.stdin.buffer, "stdin") if is_piped_document else nullcontext(input_path) as path:
        if path and output_path:
            translate_path(translator, path, output_path)
        elif output_path:
            translator.write_translation(None, output_path)
        elif sys.stdout.isatty() and translator.select_format(path) in ARCHIVE_FORMATS:
            raise UserError(f"The translation of {path} is a binary file, and stdout is a terminal. Give -o FILE.")
        else:
            write_output(None, translator.translate_to_chunks(path))


def _format_n_best_lines(lines: list[str], results: list["TranslationResult"]) -> list[str]:
    """Tabs separate the hypotheses, so a tab within one becomes a space."""
    return ["\t".join(hypothesis.text.replace("\t", " ") for hypothesis in result.n_best) for result in results]


def _format_json_lines(
    model: "Model", language_pair: "LanguagePair", lines: list[str], results: list["TranslationResult"]
) -> list[str]:
    from taiyaku.api.serialization import check_results, serialize_translation

    verdicts = check_results(model, language_pair, lines, results)
    return [
        format_json_line({"source": line} | serialize_translation(result) | (verdict or {}))
        for line, result, verdict in zip(lines, results, verdicts, strict=True)
    ]
