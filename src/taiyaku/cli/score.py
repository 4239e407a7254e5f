"""`taiyaku score`."""

import json
import logging
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taiyaku.cli.options import AsJson, Columns, Encoding, HtmlPath
from taiyaku.cli.output import print_result
from taiyaku.formats.base import ReaderOptions
from taiyaku.utils.atomic_write import check_output_is_not_input, write_text_atomic
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)


def run_command(
    hypothesis_paths: Annotated[
        list[Path], Argument(metavar="HYP...", help="System outputs. Each is tested against the earlier ones.")
    ],
    reference_paths: Annotated[
        list[Path], Option("--ref", metavar="FILE", help="The reference translations. May be repeated.")
    ],
    language: Annotated[str, Option("--lang", metavar="LANG", help="The language of the translations, such as ja.")],
    source_path: Annotated[Path | None, Option("--src", metavar="FILE", help="The source text. Adds DROP.")] = None,
    source_language: Annotated[str | None, Option("--source", metavar="LANG", help="The language of --src.")] = None,
    train_data: Annotated[
        list[str] | None, Option("--train", metavar="DATA", help="Training data for DROP's word aligner.")
    ] = None,
    pretokenized: Annotated[bool, Option("--pretokenized", help="The text is already split into words.")] = False,
    as_json: AsJson = False,
    html_path: HtmlPath = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
) -> None:
    """Score translations against references: BLEU, chrF, TER, RIBES, exact match, REP and DROP."""
    from taiyaku.formats.registry import get_corpus_files, read_pairs
    from taiyaku.formats.streams import read_aligned_lines
    from taiyaku.metrics.comparison import compare_systems
    from taiyaku.metrics.evaluation_set import EvaluationSet
    from taiyaku.report.formatting import format_markdown_table
    from taiyaku.report.html import render_comparison_page
    from taiyaku.report.serialization import serialize_file_scores
    from taiyaku.report.tables import build_comparison_tables

    input_paths = [*reference_paths, *hypothesis_paths]
    if source_path:
        input_paths.append(source_path)
        source_language = source_language or _infer_language(source_path)
    lines_by_path = dict(zip(input_paths, read_aligned_lines(*input_paths, encoding=encoding), strict=True))
    _check_references(reference_paths[0], lines_by_path[reference_paths[0]], language, pretokenized)

    train_pairs = None
    if train_data:
        if not (source_path and source_language):
            raise UserError("--train is data for DROP's aligner, so it needs --src and the source language, --source.")
        reader_options = ReaderOptions(source_language, language, encoding, columns)
        train_pairs = chain.from_iterable(read_pairs(data, reader_options) for data in train_data)
        input_paths += [path for data in train_data for path in get_corpus_files(data, reader_options)]
    check_output_is_not_input(html_path, input_paths, "--html")

    evaluation_set = EvaluationSet(
        reference_sets=[lines_by_path[path] for path in reference_paths],
        language=language,
        pretokenized=pretokenized,
        sources=lines_by_path[source_path] if source_path else None,
        source_language=source_language,
        train_pairs=train_pairs,
    )
    comparison = compare_systems({str(path): [lines_by_path[path]] for path in hypothesis_paths}, evaluation_set)
    if html_path:
        write_text_atomic(html_path, render_comparison_page(comparison))
    if as_json:
        records = serialize_file_scores(comparison, [str(path) for path in hypothesis_paths])
        print_result(json.dumps(records, ensure_ascii=False, indent=2))
    else:
        print_result("\n\n".join(map(format_markdown_table, build_comparison_tables(comparison))))


def _infer_language(path: Path) -> str | None:
    """Return the file's suffix if it is a language code, as in test.en."""
    from taiyaku.formats.streams import get_format_suffix
    from taiyaku.text.languages import is_language_label

    suffix = get_format_suffix(path).removeprefix(".")
    return suffix if is_language_label(suffix) else None


def _check_references(path: Path, references: list[str], language: str, pretokenized: bool) -> None:
    from taiyaku.metrics.drop import is_mostly_cjk
    from taiyaku.text.words import get_bleu_tokenizer_name

    if not references:
        raise UserError(f"{path} is empty, so there is nothing to score.")
    if get_bleu_tokenizer_name(language, pretokenized) == "13a" and is_mostly_cjk(references):
        logger.warning(
            f"{path} looks Japanese or Chinese, which --lang {language} does not split into words. Try --lang ja or zh."
        )
