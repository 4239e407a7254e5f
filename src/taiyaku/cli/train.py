"""`taiyaku train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taiyaku.cli.options import Assignments, Columns, Device, Encoding, Language, MaxSteps, OutputDirectory, TrainData
from taiyaku.cli.runtime import configure_torch_process
from taiyaku.utils.errors import UserError


def run_command(
    train_data: TrainData,
    source: Language,
    target: Language,
    output_directory: OutputDirectory,
    recipe: Annotated[
        str, Argument(help="default, attention, gumbel, backward, multitask, stepwise, autoencoder, or a TOML file.")
    ] = "default",
    dev: Annotated[str | None, Option(metavar="DATA", help="Default: held out from the training data.")] = None,
    assignments: Assignments = None,
    seed: int = 1,
    max_steps: MaxSteps = None,
    max_minutes: Annotated[float | None, Option(help="The time budget of the whole command.")] = None,
    pretrained_directory: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model.")
    ] = None,
    mono_assignments: Annotated[
        list[str] | None, Option("--mono", metavar="LANG=FILE", help="Also train on this monolingual text.")
    ] = None,
    dropped_path: Annotated[
        Path | None,
        Option("--dropped", metavar="FILE", help="Write the dropped training pairs and their reasons, as JSON Lines."),
    ] = None,
    device: Device = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
) -> None:
    """Train a model. The same command resumes an interrupted run."""
    from taiyaku.api.training import train
    from taiyaku.config.loader import parse_assignments

    configure_torch_process()
    train(
        recipe,
        train=train_data,
        dev=dev,
        source=source,
        target=target,
        out=output_directory,
        settings=parse_assignments(assignments or []),
        seed=seed,
        max_steps=max_steps,
        max_minutes=max_minutes,
        device=device,
        start_from=pretrained_directory,
        mono=_parse_mono_paths(mono_assignments or []),
        encoding=encoding,
        columns=columns,
        dropped=dropped_path,
    )


def _parse_mono_paths(assignments: list[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for assignment in assignments:
        language, _, path = assignment.partition("=")
        if not path:
            raise UserError(f"--mono takes LANG=FILE, such as ja=news.txt, got {assignment!r}.")
        if language in paths:
            raise UserError(f"--mono takes one file per language, got {paths[language]} and {path} for {language!r}.")
        paths[language] = path
    return paths
