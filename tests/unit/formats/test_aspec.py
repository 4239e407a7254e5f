import pytest


@pytest.mark.parametrize("fields", ["0.9 ||| A-1 ||| 2", "A-1 ||| 2"])
def test_last_two_fields_are_read(parse_pairs, fields):
    content = f"{fields} ||| 値は７０％， ||| It is 70%.\r\n{fields} ||| 空 |||\n"
    assert parse_pairs("train-1.txt", content) == [("It is 70%.", "値は７０％，"), ("", "空")]
    assert parse_pairs("train-1.txt", content, "ja", "en")[0] == ("値は７０％，", "It is 70%.")
