import re

import pytest

from taiyaku.data.demo_corpus import MAX_PAIRS, generate_pairs
from taiyaku.utils.errors import UserError


def test_seed_determines_corpus():
    assert generate_pairs(50, 1) == generate_pairs(80, 1)[:50] != generate_pairs(50, 2)


def test_pairs_are_distinct_complete_sentences():
    pairs = generate_pairs(3000, 1)
    assert len({english for english, _ in pairs}) == len({japanese for _, japanese in pairs}) == 3000
    for english, japanese in pairs:
        assert re.fullmatch(r"[A-Z][a-z, ]+\.", english)
        assert not re.search(r"\ba [aeiou]", english)
        assert 6 <= len(english.split()) <= 18
        assert re.fullmatch(r"[^\x00-\x7f]+。", japanese)


def test_sides_have_same_content_in_different_order():
    reordered_count = 0
    for english, japanese in generate_pairs(1000, 1):
        assert ("proposed" in english) == ("提案した" in japanese)
        assert ("parsing" in english) == ("構文解析" in japanese)
        if "proposed" in english and "parsing" in english:
            reordered_count += 1
            assert english.index("proposed") < english.index("parsing")
            assert japanese.index("提案した") > japanese.index("構文解析")
    assert reordered_count > 0


def test_count_above_limit_raises_user_error():
    with pytest.raises(UserError, match="at most"):
        generate_pairs(MAX_PAIRS + 1, 1)
