"""Formats numbers and tables for the terminal and for Markdown."""

import re
from dataclasses import dataclass

from rich.cells import cell_len

from taiyaku.metrics.comparison import SeedAggregate

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN_SYNTAX = re.compile(r"[\\|*`]|<(?! )|(?<=\])\(")
_MIN_COLUMN_WIDTH = 3


@dataclass(frozen=True)
class Table:
    """The first `text_column_count` columns are left-aligned text, and the others are right-aligned numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_column_count: int = 1


def replace_control_characters(text: str) -> str:
    """Replace the characters that a terminal would interpret as commands."""
    return _CONTROL_CHARACTER.sub("\ufffd", text)


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", replace_control_characters(text))


def format_markdown_table(table: Table) -> str:
    """Pad the cells, so that the columns also align in a terminal."""
    rows = [[escape_markdown(cell) for cell in row] for row in (table.header, *table.rows)]
    columns = []
    for column_index, cells in enumerate(zip(*rows, strict=True)):
        width = max(_MIN_COLUMN_WIDTH, *map(cell_len, cells))
        if column_index < table.text_column_count:
            column = [cell + " " * (width - cell_len(cell)) for cell in cells]
            column.insert(1, "-" * width)
        else:
            column = [" " * (width - cell_len(cell)) + cell for cell in cells]
            column.insert(1, ":".rjust(width, "-"))
        columns.append(column)
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    blocks = [f"### {escape_markdown(table.title)}", "\n".join(lines)]
    if table.note:
        blocks.append(table.note)
    return "\n\n".join(blocks)


def format_number(value: float | None, metric: str = "", signed: bool = False) -> str:
    if value is None:
        return ""
    sign = "+" if signed else ""
    decimal_count = 3 if metric in ("length_ratio", "auc") else 2
    return f"{value:{sign}z.{decimal_count}f}"


def format_mean_std(aggregate: SeedAggregate | None, metric: str = "") -> str:
    if aggregate is None:
        return ""
    mean = format_number(aggregate.mean, metric)
    return mean if aggregate.std is None else f"{mean} ± {format_number(aggregate.std, metric)}"
