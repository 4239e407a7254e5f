"""Detection of the header and of the source and target columns in the rows of any table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.text.languages import TextPair, find_language_labels, is_language_label
from taiyaku.text.normalization import normalize_line
from taiyaku.utils.errors import UserError

SAMPLE_ROWS = 200  # from which the layout is inferred
_MAX_TITLE_ROWS = 20
_SOURCE_WORDS = "source|src|original|term|原文|原語|翻訳元|用語"
_TARGET_WORDS = "target|tgt|trg|translation|訳文|訳語|翻訳先|翻訳|訳"
_GENERIC_WORD = re.compile(rf"(?<![a-z])(?:{_SOURCE_WORDS}|{_TARGET_WORDS}|text|sentence|segment)s?(?![a-z])|テキスト")
_UNCLOSED_PARENTHESIS = re.compile(r" ?\([^()]*$")  # in "English (US)" after its ")" is stripped


class Row(list[str]):
    """The cells of a row that starts at `location`."""

    def __init__(self, cells: Iterable[str], location: Location) -> None:
        super().__init__(cells)
        self.location = location


class _Header(NamedTuple):
    row_index: int
    column_indices: list[int]  # of the source and the target


class ColumnSelector:
    """Extracts pairs from rows. `columns` is the value of `--columns`; `table_name` appears in error messages."""

    def __init__(self, source: str, target: str, columns: str | None) -> None:
        self._source = source
        self._target = target
        self._requested_names = [_normalize_label(name) for name in columns.split(",")] if columns else []
        names = self._requested_names
        if names and (len(names) != 2 or names[0] == names[1] or "" in names or "0" in names):
            raise UserError(
                f"--columns {columns} must be two different names or numbers (from 1), such as --columns 2,3."
            )
        self._requested_indices = [int(name) - 1 for name in names] if all(map(str.isdecimal, names)) else []

    def has_header(self, table_name: str, rows: Sequence[Row]) -> bool:
        return self._find_header(table_name, rows[:SAMPLE_ROWS]) is not None

    def extract_pairs(self, table_name: str, rows: Iterable[Row], check_width: bool = False) -> Iterator[TextPair]:
        """With `check_width`, reject a row that has surplus cells, which an unquoted delimiter causes."""
        rows = filter(count_nonempty_cells, rows)
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            return
        header = self._find_header(table_name, sample)
        if header is None:
            header_row = None
            sample = list(dropwhile(lambda row: count_nonempty_cells(row) < 2, sample))  # skip titles
            source_index, target_index = self._infer_columns(table_name, sample)
            [(width, _)] = Counter(map(len, sample)).most_common(1)
        else:
            header_row = sample[header.row_index]
            sample = sample[header.row_index + 1 :]
            source_index, target_index = header.column_indices
            width = len(header_row)
        for row in chain(sample, rows):
            if check_width and count_nonempty_cells(row[width:]):
                raise UserError(
                    f"{table_name}: the row {_format_row(row)} has over {width} cells. "
                    "Quote cells that contain the delimiter."
                )
            if row != header_row:  # concatenated files repeat the header
                yield LocatedPair(_get_cell(row, source_index), _get_cell(row, target_index), row.location)

    def _find_header(self, table_name: str, sample: Sequence[Row]) -> _Header | None:
        """Search the first rows, because titles may precede the header."""
        first_multi_cell_row = next((row for row in sample if count_nonempty_cells(row) > 1), None)
        for row_index, row in enumerate(sample[:_MAX_TITLE_ROWS]):
            labels = [_normalize_label(cell) for cell in row]
            if self._requested_names and not self._requested_indices:
                if set(self._requested_names) <= set(labels):
                    return _Header(row_index, [labels.index(name) for name in self._requested_names])
                continue
            source_columns = _find_columns(labels, self._source, self._target, _SOURCE_WORDS)
            target_columns = _find_columns(labels, self._target, self._source, _TARGET_WORDS)
            pair_columns = source_columns + target_columns
            names_both_sides = bool(source_columns and target_columns) and len(set(pair_columns)) > 1
            if names_both_sides and len(pair_columns) == 2:
                return _Header(row_index, self._requested_indices or pair_columns)
            # In a later row, "is, es" is more likely a pair of words than a header for other languages.
            if names_both_sides or (row is first_multi_cell_row and _has_other_language_labels(labels, pair_columns)):
                if not self._requested_indices:
                    raise self._make_ambiguity_error(table_name, row)
                return _Header(row_index, self._requested_indices)
        return None

    def _infer_columns(self, table_name: str, sample: list[Row]) -> list[int]:
        """Return the source and target column indices of a table without a header."""
        if not sample:
            raise UserError(
                f"{table_name} has only one column. Give a .csv or tab-separated table, or the prefix of two files."
            )
        nonempty_columns = {index for row in sample for index, cell in enumerate(row) if cell.strip()}
        if self._requested_indices and set(self._requested_indices) <= nonempty_columns:
            return self._requested_indices
        if self._requested_names:
            raise UserError(
                f"{table_name} lacks the columns {' and '.join(self._requested_names)}. "
                f"Its first row is {_format_row(sample[0])}."
            )
        text_columns = {index for row in sample for index, cell in enumerate(row) if any(map(str.isalpha, cell))}
        for candidate_columns in (nonempty_columns, text_columns):
            if len(candidate_columns) == 2:
                return sorted(candidate_columns)
        raise self._make_ambiguity_error(table_name, sample[0])

    def _make_ambiguity_error(self, table_name: str, row: Row) -> UserError:
        return UserError(
            f"Cannot determine which columns of {table_name} hold {self._source} and {self._target}: it starts with "
            f"{_format_row(row)}. Give their names or numbers with --columns SOURCE,TARGET, such as --columns 1,2."
        )


def count_nonempty_cells(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _find_columns(labels: list[str], language: str, other_language: str, role_words: str) -> list[int]:
    """Return the columns labeled with `language` or, if there are none, with one of `role_words` and no language."""
    language_labels = [_extract_language(label) for label in labels]
    return find_language_labels(language_labels, language, other_language) or [
        index for index, label in enumerate(labels) if not language_labels[index] and re.search(role_words, label)
    ]


def _has_other_language_labels(labels: list[str], pair_columns: list[int]) -> bool:
    """Return whether `labels` has two distinct language labels, at least one of them outside `pair_columns`."""
    other_columns = [
        index
        for index, label in enumerate(labels)
        if index not in pair_columns and is_language_label(_extract_language(label))
    ]
    return bool(other_columns) and len({labels[index] for index in pair_columns + other_columns}) > 1


def _extract_language(label: str) -> str:
    """Return `ja` for `source (ja)` and `text_ja`, and `english` for `english (us)`."""
    label = _GENERIC_WORD.sub("", label).strip(" _-:()[]")
    return _UNCLOSED_PARENTHESIS.sub("", label)


def _normalize_label(cell: str) -> str:
    return unicodedata.normalize("NFKC", normalize_line(cell)).casefold()


def _get_cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""


def _format_row(row: Row) -> str:
    return repr([normalize_line(cell)[:30] for cell in row[:8]])
