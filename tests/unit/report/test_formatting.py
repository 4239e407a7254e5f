from lxml import html
from markdown_it import MarkdownIt

from taiyaku.report.formatting import Table, format_markdown_table


def test_markdown_cells_are_escaped():
    cells = ["a|b *c* `d` [e](f) \\", '<script>alert("x")</script> & <img src=x>']
    rendered = MarkdownIt().enable("table").render(format_markdown_table(Table("t", ["x", "y"], [cells])))
    assert [cell.text for cell in html.fromstring(rendered).iter("td")] == cells


def test_columns_align_with_wide_characters():
    lines = format_markdown_table(Table("t", ["name", "BLEU"], [["日本語", "1.5"]])).splitlines()[2:]
    assert lines == ["| name   | BLEU |", "| ------ | ---: |", "| 日本語 |  1.5 |"]
