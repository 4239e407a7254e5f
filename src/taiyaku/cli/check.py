"""`taiyaku check`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from taiyaku.cli.options import (
    AsJson,
    Columns,
    Device,
    Encoding,
    GlossaryEncoding,
    GlossaryPath,
    HtmlPath,
    Placeholders,
    Precision,
)
from taiyaku.cli.output import encode_lines, format_json_line, print_result, write_output
from taiyaku.cli.runtime import load_model
from taiyaku.formats.base import ReaderOptions
from taiyaku.utils.atomic_write import check_output_is_not_input, write_text_atomic
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.report.verdicts import CheckedLine

FLAGGED_EXIT_STATUS = 3  # 1 is a user's error, and 2 a usage error

CheckedLanguage = Annotated[str | None, Option(metavar="LANG", help="A language code. Default: MODEL's.")]


def run_command(
    source_path: Annotated[
        Path, Option("--src", metavar="FILE", help="The source text or, without --hyp, any DATA that `train` takes.")
    ],
    model_directory: Annotated[
        str | None, Argument(metavar="[MODEL]", help="A trained model to check with. It needs no download.")
    ] = None,
    hypothesis_path: Annotated[Path | None, Option("--hyp", metavar="FILE", help="The translations.")] = None,
    source: CheckedLanguage = None,
    target: CheckedLanguage = None,
    encoder: Annotated[
        str | None,
        Option(
            metavar="hf:NAME|DIR",
            help="The pretrained encoder. Default without MODEL: hf:sentence-transformers/LaBSE, a download of 1.9 GB.",
        ),
    ] = None,
    glossary_path: GlossaryPath = None,
    placeholders: Placeholders = None,
    strict: Annotated[
        bool, Option("--strict", help=f"Exit with status {FLAGGED_EXIT_STATUS} if a line is flagged.")
    ] = False,
    as_json: AsJson = False,
    html_path: HtmlPath = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
    glossary_encoding: GlossaryEncoding = None,
    columns: Columns = None,
) -> None:
    """Find omissions, wrong numbers, shifted lines and other errors in translations, without a reference."""
    from taiyaku.api.checking import FileChecker, resolve_checked_languages
    from taiyaku.api.files import read_glossary_file
    from taiyaku.formats.registry import get_corpus_files, is_bilingual_document, read_located_pairs
    from taiyaku.report.verdicts import CheckedLine, format_verdicts, render_verdicts_page

    if precision and not model_directory:
        raise UserError("--precision applies to MODEL. The encoder runs in int8 on a CPU, and in float32 on a GPU.")
    model = load_model(model_directory, device, precision) if model_directory else None
    language_pair = resolve_checked_languages(model, source, target, encoder)
    options = ReaderOptions(language_pair.source, language_pair.target, encoding, columns)
    input_paths = [source_path, hypothesis_path] if hypothesis_path else get_corpus_files(source_path, options)
    check_output_is_not_input(html_path, [*input_paths, glossary_path], "--html")
    if hypothesis_path and any(map(is_bilingual_document, input_paths)):
        raise UserError("A PO, XLIFF or TMX file holds both languages. Give it as --src, without --hyp.")
    glossary = read_glossary_file(glossary_path, options, glossary_encoding) if glossary_path else None
    pairs = list(read_located_pairs(input_paths, options))
    if is_bilingual_document(source_path):  # an untranslated entry is not a translation error
        pairs = [pair for pair in pairs if all(pair)]

    checker = FileChecker(language_pair, model, encoder, glossary, tuple(placeholders or ()), device)
    verdicts = checker.check_pairs(pairs)
    lines = [CheckedLine(pair.location, *pair, verdict) for pair, verdict in zip(pairs, verdicts, strict=True)]
    if html_path:
        write_text_atomic(html_path, render_verdicts_page(lines, language_pair))
    if as_json:
        write_output(None, [encode_lines(map(_format_json_record, lines))])
    else:
        print_result(format_verdicts(lines))
    if strict and any(verdict.flagged for verdict in verdicts):
        raise Exit(FLAGGED_EXIT_STATUS)


def _format_json_record(line: "CheckedLine") -> str:
    location = {name: value or None for name, value in line.location._asdict().items()}
    texts = {"source": line.source, "text": line.translation}
    return format_json_line(texts | asdict(line.verdict) | {"location": location})
