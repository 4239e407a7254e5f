"""`taiyaku serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taiyaku.cli.options import (
    BeamSize,
    Columns,
    Device,
    Encoding,
    GlossaryEncoding,
    GlossaryPath,
    MemoryData,
    MemoryEncoding,
    Placeholders,
    Plain,
    Precision,
)
from taiyaku.cli.runtime import load_model
from taiyaku.formats.base import ReaderOptions


def run_command(
    model_names: Annotated[
        list[str], Argument(metavar="MODEL...", help="Model directories or hf:OWNER/NAME. The languages select one.")
    ],
    host: Annotated[str, Option(help="Any address other than loopback requires --api-key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 5000,
    api_key: Annotated[str | None, Option(envvar="TAIYAKU_API_KEY", help="Or set TAIYAKU_API_KEY.")] = None,
    beam_size: BeamSize = None,
    plain: Plain = False,
    glossary_path: GlossaryPath = None,
    glossary_encoding: GlossaryEncoding = None,
    memory_data: MemoryData = None,
    memory_encoding: MemoryEncoding = None,
    suggestions_path: Annotated[
        Path | None,
        Option(
            "--suggestions", metavar="FILE.jsonl", help="Accept corrections at POST /suggest, and append them here."
        ),
    ] = None,
    placeholders: Placeholders = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
) -> None:
    """Serve LibreTranslate's and Apertium's translation endpoints, and a web page."""
    from concurrent.futures import ThreadPoolExecutor

    from taiyaku.api.files import read_glossary_file
    from taiyaku.server import check_options, serve

    check_options(host, port, api_key, beam_size, placeholders or ())
    if glossary_path:  # it is read after the models, whose languages select its columns
        glossary_path.stat()
    # OpenMP keeps a thread pool for each live thread that has used torch, and an idle pool slows the serving one.
    # The models are therefore loaded in a thread that exits.
    with ThreadPoolExecutor(1) as executor:
        models = [executor.submit(load_model, name, device, precision).result() for name in model_names]
    glossary = None
    if glossary_path:
        reader_options = ReaderOptions(*models[0].resolve_language_pair(), encoding=encoding, columns=columns)
        glossary = read_glossary_file(glossary_path, reader_options, glossary_encoding)
    serve(
        models,
        host=host,
        port=port,
        api_key=api_key,
        glossary=glossary,
        beam=beam_size,
        plain=plain,
        placeholders=placeholders or (),
        memory=memory_data or (),
        suggestions=suggestions_path,
        encoding=memory_encoding or encoding,
        columns=columns,
    )
