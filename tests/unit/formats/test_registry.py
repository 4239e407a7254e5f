from pathlib import Path

import pytest

from taiyaku.formats.registry import DOCUMENT_FORMATS, PAIR_READERS, is_bilingual_document
from taiyaku.utils.errors import UserError


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "k,one,一\n", "--columns"),
        ("a.csv", "en-US,en-GB,ja\na,b,c\n", "--columns"),
        ("a.csv", "English,French\none,un\n", "--columns"),
        ("a.csv", "en,ja\nYes, I can,はい\n", "Quote cells"),
        ("a.csv", 'en,ja\n"one,一\ntwo,二\n', "Close each quoted cell"),
        ("a.csv", "en,ja\none,一\n".encode("cp932"), "--encoding"),
        ("a.txt", "just text\n", "one column"),
        ("a.txt", "1 ||| あ ||| a\nい ||| b\n", "line 2"),
        ("a.xlsx", "not a workbook", "Cannot read"),
        ("a.xls", "old", "Save it as xlsx"),
        ("a.tmx", "<tmx><body>", "not valid XML"),
        ("a.tmx", '<tmx><tu><tuv lang="de"><seg>a</seg></tuv></tu></tmx>', "declared for de"),
        ("a.po", 'msgid "a"\nmsgstr "b"\nnonsense\n', "line 3"),
        ("a.po", 'msgid "a"\nmsgstr "日本"\n'.encode("cp932"), "--encoding"),
    ],
)
def test_invalid_file_is_rejected_by_name(parse_pairs, name, content, message):
    with pytest.raises(UserError, match=message) as caught:
        parse_pairs(name, content)
    assert name in str(caught.value)


def test_is_bilingual_document():
    assert [is_bilingual_document(Path(name)) for name in ("a.PO", "a.xlf.gz", "a.tbx", "a.txt")] == [
        True,
        True,
        False,
        False,
    ]


def test_every_lazy_reader_exists():
    for reader in [*PAIR_READERS.values(), *(document_format.read for document_format in DOCUMENT_FORMATS.values())]:
        assert reader.import_reader().__name__ == reader.function_name
