"""The command table and the global options."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from taiyaku.cli import check, demo, experiment, export, rescore, score, serve, train, translate
from taiyaku.cli.output import print_result

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_command,
    "train": train.run_command,
    "translate": translate.run_command,
    "score": score.run_command,
    "rescore": rescore.run_command,
    "check": check.run_command,
    "experiment": experiment.run_command,
    "serve": serve.run_command,
    "export": export.run_command,
}


class StrictCommand(TyperCommand):
    """Rejects a repeated single-valued option, of which Typer would silently keep the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(occurrences).items():
            is_flag = isinstance(parameter, TyperOption) and parameter.is_flag
            if count > 1 and not parameter.multiple and not is_flag:
                ctx.fail(f"{'/'.join(parameter.opts)} takes one value but was given {count} times.")
        return super().parse_args(ctx, args)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_result(f"taiyaku {version('taiyaku')}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train a translation model from your own parallel text."""


def build_app(command_name: str | None = None) -> typer.Typer:
    """If `command_name` is a command, the others are left out, because building their parsers takes time."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_parse_global_options)
    for name, command in COMMANDS.items():
        if name == command_name or command_name not in COMMANDS:
            app.command(name, cls=StrictCommand)(command)
    return app
