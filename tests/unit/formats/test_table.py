import csv
import gzip
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taiyaku.text.normalization import normalize_line
from taiyaku.utils.errors import UserError

PAIRS = [
    ("Yes, I can; so can you.", "はい、できます。"),
    ('He said "go".', "「行け」と言った。"),
    ("Two lines", "二 行"),
]
ROWS = [*map(list, PAIRS[:2]), ["Two\nlines", "二\r\n行"]]


def format_delimited(rows, **options):
    buffer = io.StringIO()
    csv.writer(buffer, **options).writerows(rows)
    return buffer.getvalue()


def make_workbook(*sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


WRITERS = {
    "a.csv": format_delimited,
    "semicolons.CSV": lambda rows: "\ufeff" + format_delimited(rows, delimiter=";"),
    "a.tsv": lambda rows: format_delimited(rows, delimiter="\t"),
    "quoted.txt.gz": lambda rows: gzip.compress(format_delimited(rows, delimiter="\t", quoting=csv.QUOTE_ALL).encode()),
    "a.xlsx": make_workbook,
}
LAYOUTS = [
    ROWS,
    [["My corpus"], [], *ROWS],
    [[n, *row] for n, row in enumerate(ROWS)],
    [["EN", "ja-JP"], ROWS[0], ["", ""], [], ["EN", "ja-JP"], *ROWS[1:]],
    [["Exported", "today"], ["日本語", "English"], *(row[::-1] for row in ROWS)],
    [["", "id", "英語", "Note", "Japanese (Japan)"], *(["", "k", en, "checked", ja] for en, ja in ROWS)],
    [["Target", "Source text"], *(row[::-1] for row in ROWS)],
    [["Source (ja)", "text_en", "fr"], *([ja, en, "Oui"] for en, ja in ROWS)],
]


@pytest.mark.parametrize("rows", LAYOUTS)
@pytest.mark.parametrize("name", WRITERS)
def test_layouts_give_same_pairs(parse_pairs, name, rows):
    assert parse_pairs(name, WRITERS[name](rows)) == PAIRS


cells = st.text(st.sampled_from('ab あ,;"\n\\'), max_size=8).map("x{}".format).filter(lambda cell: " \n" not in cell)


@given(st.lists(st.tuples(cells, cells), max_size=5), st.sampled_from([",", ";", "\t"]))
def test_any_cells_round_trip(parse_pairs, rows, delimiter):
    content = format_delimited([("en", "ja"), *rows], delimiter=delimiter)
    assert parse_pairs("a.tsv" if delimiter == "\t" else "a.csv", content) == [
        tuple(map(normalize_line, row)) for row in rows
    ]


@pytest.mark.parametrize(
    "pairs",
    [[('"Go," he said.', "行け")], [('"Go.', "「行け。"), ('Now."', "今。」")], [('"Go."', "「行け」"), ("a", "あ")]],
)
def test_plain_tsv_keeps_its_quotes(parse_pairs, pairs):
    assert parse_pairs("a.tsv", "".join(f"{en}\t{ja}\n" for en, ja in pairs)) == pairs


def test_quoted_tab_with_cr_line_endings(parse_pairs):
    assert parse_pairs("a.tsv", 'en\tja\r"a\tb"\tあ\rc\tい\r') == [("a b", "あ"), ("c", "い")]


def test_columns_option_takes_names_or_numbers(parse_pairs):
    table = "Key,Old,New\nk,one,一\n"
    assert parse_pairs("a.csv", table, columns="old, New") == [("one", "一")]
    assert parse_pairs("a.csv", "k,一,one\n", columns="3,2") == [("one", "一")]
    assert parse_pairs("a.csv", "en-US,en-GB,ja\ncolor,colour,色\n", columns="2,3") == [("colour", "色")]
    assert parse_pairs("a.csv", "en-US,en-GB,ja\ncolor,colour,色\n", source="en_GB") == [("colour", "色")]
    for columns, message in [("old,neu", "lacks"), ("1,9", "lacks"), ("2", "two different"), ("0,1", "from 1")]:
        with pytest.raises(UserError, match=message):
            parse_pairs("a.csv", table, columns=columns)


def test_sheets_with_headers_are_read(parse_pairs, caplog):
    content = make_workbook([["Read", "me"]], [["en", "ja"], [3, 2.5]], [["ja", "en"], ["一", "one"]])
    assert parse_pairs("a.xlsx", content) == [("3", "2.5"), ("one", "一")]
    assert "Skipped" in caplog.text


def test_oversized_workbook_is_rejected(parse_pairs):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD9999"] = "far apart"
    workbook.save(sparse := io.BytesIO())
    with pytest.raises(UserError, match="spread over"):
        parse_pairs("a.xlsx", sparse.getvalue())
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 30_000_000)
    with pytest.raises(UserError, match="times its size"):
        parse_pairs("a.xlsx", bomb.getvalue())
    with zipfile.ZipFile(copies := io.BytesIO(), "w") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<si>{'x' * 30_000}</si>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c t="s"><v>0</v></c>' * 10_000)
    with pytest.raises(UserError, match="limit of 256 MiB"):
        parse_pairs("a.xlsx", copies.getvalue())


def test_single_cr_separates_two_rows(parse_pairs):
    assert parse_pairs("terms.tsv", "cat\t猫\rdog\t犬") == [("cat", "猫"), ("dog", "犬")]
