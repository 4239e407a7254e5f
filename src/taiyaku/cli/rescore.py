"""`taiyaku rescore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from taiyaku.cli.options import (
    AsJson,
    Device,
    Encoding,
    EnsembleModels,
    ModelDirectory,
    ModelLanguage,
    Placeholders,
    Precision,
)
from taiyaku.cli.output import encode_lines, format_json_line, write_output
from taiyaku.cli.runtime import load_model

if TYPE_CHECKING:
    from taiyaku.api.rescoring import RescoredPair


def run_command(
    model_directory: ModelDirectory,
    source_path: Annotated[Path, Option("--src", metavar="FILE", help="The source text.")],
    hypothesis_path: Annotated[Path, Option("--hyp", metavar="FILE", help="The translations, line for line.")],
    source: ModelLanguage = None,
    target: ModelLanguage = None,
    ensemble: EnsembleModels = None,
    placeholders: Placeholders = None,
    as_json: AsJson = False,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write the log-probability of each given translation. --json adds token scores and word alignments."""
    from taiyaku.formats.streams import iterate_aligned_raw_lines

    model = load_model(model_directory, device, precision)
    rows = iterate_aligned_raw_lines([source_path, hypothesis_path], encoding)
    pairs = ((source_line.removesuffix("\r"), translation.removesuffix("\r")) for source_line, translation in rows)
    chunks = model.rescore_chunks(
        pairs, source, target, alignment=as_json, ensemble=ensemble or (), placeholders=placeholders or ()
    )
    write_output(None, (encode_lines(_format_result(result, as_json) for result in chunk) for chunk in chunks))


def _format_result(result: "RescoredPair", as_json: bool) -> str:
    return format_json_line(vars(result)) if as_json else f"{result.log_probability:.4f}"
