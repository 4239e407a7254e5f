from taiyaku.utils.fingerprint import find_differences, format_differences


def test_differences_name_each_key_with_both_values():
    stored = {"seed": 1, "optimizer": {"lr": 0.001, "clip": 1}, "columns": None}
    requested = {"seed": 1, "optimizer": {"lr": 0.002}}
    assert format_differences(find_differences(stored, requested)) == (
        "optimizer.clip (stored: 1, requested: unset), optimizer.lr (stored: 0.001, requested: 0.002)"
    )
    assert find_differences(stored, stored) == []
