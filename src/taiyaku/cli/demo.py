"""`taiyaku demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from taiyaku.cli.options import Device
from taiyaku.cli.output import print_result
from taiyaku.cli.runtime import configure_torch_process


def run_command(
    output_directory: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Keep the corpus and the model in this directory.")
    ] = None,
    device: Device = None,
) -> None:
    """Generate a small corpus, train on it, and translate unseen sentences."""
    from taiyaku.demo import run_demo

    configure_torch_process()
    print_result(run_demo(output_directory, device))
