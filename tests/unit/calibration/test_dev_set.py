import pytest

from taiyaku.calibration.dev_set import choose_metric


@pytest.mark.parametrize(
    ("references", "language", "expected"),
    [
        (["Save", "Open file", "Close all open files"], "en", "chrf"),
        (["Save", "Open the selected file", "Close all open files"], "en", "bleu"),
        (["保存", "印刷範囲"], "ja", "chrf"),
        (["選択したファイルを開きます。"], "ja", "bleu"),
    ],
)
def test_chrf_is_chosen_if_most_references_have_no_4_gram(references, language, expected):
    assert choose_metric(references, language, pretokenized=False) == expected
