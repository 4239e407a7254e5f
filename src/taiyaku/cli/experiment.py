"""`taiyaku experiment`."""

from typing import Annotated

from typer import Argument, Option

from taiyaku.cli.options import Assignments, Columns, Device, Encoding, Language, MaxSteps, OutputDirectory, TrainData
from taiyaku.cli.output import print_result
from taiyaku.cli.runtime import configure_torch_process


def run_command(
    name: Annotated[str, Argument(help="gumbel, autoencoder, multitask, combined, discriminator, or a TOML file.")],
    train_data: TrainData,
    dev: Annotated[str, Option(metavar="DATA")],
    test: Annotated[str, Option(metavar="DATA")],
    source: Language,
    target: Language,
    output_directory: OutputDirectory,
    seed_count: Annotated[int | None, Option("--seeds", min=1, help="Train each row with seeds 1 to N.")] = None,
    assignments: Assignments = None,
    row_names: Annotated[
        list[str] | None, Option("--row", metavar="NAME", help="Train only this row. May be repeated.")
    ] = None,
    job_count: Annotated[int, Option("--jobs", min=1, help="The number of runs to train in parallel.")] = 1,
    max_steps: MaxSteps = None,
    device: Device = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
) -> None:
    """Train the rows of a paper's table, and write the comparison as JSON, Markdown and HTML."""
    from taiyaku.config.loader import parse_assignments
    from taiyaku.experiment import run_experiment

    configure_torch_process()
    markdown = run_experiment(
        name,
        train=train_data,
        dev=dev,
        test=test,
        source=source,
        target=target,
        out=output_directory,
        seeds=seed_count,
        settings=parse_assignments(assignments or []),
        device=device,
        max_steps=max_steps,
        encoding=encoding,
        columns=columns,
        jobs=job_count,
        rows=row_names,
    )
    print_result(markdown)
