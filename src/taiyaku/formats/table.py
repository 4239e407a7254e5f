"""TSV and CSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.columns import SAMPLE_ROWS, ColumnSelector, Row, count_nonempty_cells
from taiyaku.formats.locations import Location
from taiyaku.formats.streams import read_table_lines
from taiyaku.text.languages import TextPair
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from _csv import Reader

_CSV_DELIMITERS = "\t;,"
_MAX_LINES_PER_RECORD = 200
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_QUOTED_CELL_MARKER = "\0"  # the line reader rejects NUL, so no cell contains it
_NEEDS_QUOTING = re.compile('[",\t\n]')


def read_csv_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    selector = ColumnSelector(options.source, options.target, options.columns)
    lines = read_table_lines(path, options)
    sample = list(islice(lines, SAMPLE_ROWS))
    delimiter = max(_CSV_DELIMITERS, key=lambda delimiter: _score_delimiter(sample, delimiter))
    rows = _parse_quoted_rows(path, chain(sample, lines), delimiter)
    yield from selector.extract_pairs(str(path), rows, check_width=True)


def read_tsv_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    selector = ColumnSelector(options.source, options.target, options.columns)
    lines = read_table_lines(path, options)
    if _is_quoted_tsv(read_table_lines(path, options)):
        rows = _parse_quoted_rows(path, lines, "\t")
    else:
        rows = (Row(line.split("\t"), Location(line_number)) for line_number, line in enumerate(lines, 1))
    yield from selector.extract_pairs(str(path), rows)


def _parse_quoted_rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = _make_csv_reader(lines, delimiter, strict=True)
    line_number = 1
    try:
        for cells in reader:
            yield Row(cells, Location(line_number))
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f'{path}: line {reader.line_num}: {error}. Close each quoted cell, and write a " inside one as "".'
        ) from error


def _make_csv_reader(lines: Iterable[str], delimiter: str, strict: bool) -> "Reader":
    terminated_lines = (line.rstrip("\r ").replace("\r", " ") + "\n" for line in lines)
    return csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _score_delimiter(lines: list[str], delimiter: str) -> int:
    """Return the number of rows that have the most common cell count above 1, minus the number of other rows."""
    row_counts_by_width: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = _make_csv_reader(lines, delimiter, strict=False)
        row_counts_by_width.update(len(row) for row in rows if count_nonempty_cells(row))
    regular_count = max((count for width, count in row_counts_by_width.items() if width > 1), default=-SAMPLE_ROWS)
    irregular_count = row_counts_by_width.total() - regular_count
    return regular_count - irregular_count


def _is_quoted_tsv(lines: Iterator[str]) -> bool:
    """Return whether every quotation mark is a spreadsheet's quoting. In a plain TSV file they are part of the text."""
    has_evidence_of_quoting = False
    for record in _iterate_records_with_quotes(lines):
        quoted_texts = _QUOTED_CELL.findall(record)
        cells = _QUOTED_CELL.sub(_QUOTED_CELL_MARKER, record.rstrip("\r ")).split("\t")
        quotes_span_cells = any("\t" in text and ("\n" in text or len(cells) == 1) for text in quoted_texts)
        has_stray_quote = any(
            '"' in cell or _QUOTED_CELL_MARKER in cell for cell in cells if cell != _QUOTED_CELL_MARKER
        )
        if quotes_span_cells or has_stray_quote:
            return False
        if len(quoted_texts) == len(cells) or any(map(_NEEDS_QUOTING.search, quoted_texts)):
            has_evidence_of_quoting = True
    return has_evidence_of_quoting


def _iterate_records_with_quotes(lines: Iterator[str]) -> Iterator[str]:
    """Yield each line that has a quotation mark, extended by the following lines until its quotes balance."""
    for record in lines:
        if '"' not in record:
            continue
        if record.count('"') % 2:
            for line in islice(lines, _MAX_LINES_PER_RECORD):
                record += "\n" + line
                if line.count('"') % 2:
                    break
        yield record
