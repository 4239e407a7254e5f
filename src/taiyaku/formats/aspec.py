"""ASPEC's layout: fields separated by ` ||| `, of which the last two are Japanese and the other language.

A file with only two fields holds the source and then the target.
"""

from collections.abc import Iterator
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.formats.streams import read_table_lines
from taiyaku.text.languages import TextPair, is_same_language
from taiyaku.utils.errors import UserError

_SEPARATOR = " ||| "


def is_aspec_file(path: Path, options: ReaderOptions) -> bool:
    return _count_fields(path, options) > 1


def read_aspec_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    field_count = _count_fields(path, options)
    is_source_first = field_count == 2 or is_same_language(options.source, "ja")
    if not is_source_first and not is_same_language(options.target, "ja"):
        raise UserError(
            f"{path} has ASPEC's layout, which holds Japanese, but the languages are "
            f"{options.source} and {options.target}."
        )
    for line_number, line in enumerate(read_table_lines(path, options), 1):
        # The added space completes the separator before an empty last field.
        fields = f"{line.rstrip()} ".split(_SEPARATOR, field_count - 1)
        if len(fields) == field_count:
            source, target = (fields[-2], fields[-1]) if is_source_first else (fields[-1], fields[-2])
            yield LocatedPair(source, target, Location(line_number))
        elif line.strip():
            raise UserError(
                f"{path}: line {line_number} has {len(fields)} fields separated by '|||', "
                f"but the first line has {field_count}."
            )


def _count_fields(path: Path, options: ReaderOptions) -> int:
    first_line = next(filter(str.strip, read_table_lines(path, options)), "")
    return first_line.count(_SEPARATOR) + 1
