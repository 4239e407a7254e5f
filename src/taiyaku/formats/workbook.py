"""Excel workbooks: xlsx and xlsm."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.columns import ColumnSelector, Row, count_nonempty_cells
from taiyaku.formats.locations import Location
from taiyaku.formats.streams import check_compression_ratio, check_file_size, read_bytes
from taiyaku.text.languages import TextPair
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

MAX_CELLS = 20_000_000  # in the bounding rectangle of a sheet's values, all of which is held in memory

_SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>")
_SHARED_STRING_CELL = re.compile(rb't="s"[^<>]{0,99}>\s*<(?:\w+:)?v>(?P<index>\d{1,9})')
_NONEMPTY_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="(?P<column>[A-Z]{1,3})(?P<row>\d{1,9})"[^<>]*(?<!/)>')


def read_workbook_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Read every sheet that has a header row or, if none has, the sheet with the most rows."""
    selector = ColumnSelector(options.source, options.target, options.columns)
    sheets = _read_sheets(path)
    selected_names = [name for name, rows in sheets.items() if selector.has_header(name, rows)]
    if sheets and not selected_names:
        selected_names = [max(sheets, key=lambda name: len(sheets[name]))]
    for name, rows in sheets.items():
        if name in selected_names:
            yield from selector.extract_pairs(name, rows)
        else:
            logger.warning(
                "Skipped %s, which has no header row naming %s and %s.", name, options.source, options.target
            )


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    """Return the non-empty rows of each non-empty sheet, keyed by a name for messages."""
    from python_calamine import CalamineError, CalamineWorkbook

    content = read_bytes(path)
    sheets = {}
    try:
        _check_workbook_size(path, content)
        workbook = CalamineWorkbook.from_filelike(BytesIO(content))
        for name in workbook.sheet_names:
            values = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            rows = (Row(map(_format_cell, row), Location(number, context=name)) for number, row in enumerate(values, 1))
            sheets[f"{path} (sheet {name})"] = list(filter(count_nonempty_cells, rows))
    # zipfile raises RuntimeError for an encrypted member or an unsupported compression method.
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UserError(f"Cannot read {path} ({error}). Save it again as xlsx, without a password.") from error
    return {name: rows for name, rows in sheets.items() if rows}


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _check_workbook_size(path: Path, content: bytes) -> None:
    """Calamine allocates all cells at once and aborts the process if it cannot, so the size is checked first."""
    with zipfile.ZipFile(BytesIO(content)) as archive:
        members = archive.infolist()
        decompressed_bytes = sum(member.file_size for member in members)
        check_compression_ratio(path, len(content), decompressed_bytes)
        check_file_size(path, decompressed_bytes)
        parts = {member.filename: archive.open(member).read(member.file_size) for member in members}
    shared_string_sizes = [len(text) for text in _SHARED_STRING_END.split(parts.get("xl/sharedStrings.xml", b""))]
    last_index = len(shared_string_sizes) - 1
    for part in parts.values():
        if _compute_bounding_area(part) > MAX_CELLS:
            raise UserError(f"{path} has a sheet spread over more than {MAX_CELLS:,} cells. Delete stray cells.")
        # Each cell gets its own copy of a shared string.
        indices = (min(int(cell["index"]), last_index) for cell in _SHARED_STRING_CELL.finditer(part))
        check_file_size(path, sum(shared_string_sizes[index] for index in indices))


def _compute_bounding_area(sheet_xml: bytes) -> int:
    width = 0
    height = 0
    for cell in _NONEMPTY_CELL.finditer(sheet_xml):
        width = max(width, _parse_column_letters(cell["column"]))
        height = max(height, int(cell["row"]))
    return width * height


def _parse_column_letters(letters: bytes) -> int:
    """Return 1 for A and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
