import pytest

from taiyaku.utils import cache


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


def load_entry(content, key="key"):
    return cache.load_or_build("entries", key, ["utils/cache.py"], lambda: content)


def test_an_entry_is_built_once_for_each_key():
    assert [load_entry(b"first"), load_entry(b"second"), load_entry(b"third", "other")] == [
        b"first",
        b"first",
        b"third",
    ]


@pytest.mark.parametrize("kept_size", [0, 10, 34])
def test_a_truncated_entry_is_built_again(cache_directory, kept_size):
    load_entry(b"first")
    [path] = cache_directory.rglob("*.bin")
    path.write_bytes(path.read_bytes()[:kept_size])
    assert load_entry(b"second") == b"second"


def test_an_unwritable_cache_only_warns(cache_directory, caplog):
    cache_directory.touch()
    assert load_entry(b"first") == b"first"
    assert "Cannot cache entries" in caplog.text


def test_the_entry_count_is_bounded(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES_PER_KIND", 2)
    for key in "abc":
        load_entry(b"content", key)
    assert len(list(cache_directory.rglob("*.bin"))) == 2
