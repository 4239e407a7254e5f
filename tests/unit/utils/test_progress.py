import itertools

import pytest

from taiyaku.utils import progress


@pytest.mark.parametrize(
    ("level", "visible", "expected"),
    [("INFO", True, ["Training 75%: b, 0:00:10 left"]), ("INFO", False, []), ("WARNING", True, [])],
)
def test_progress_is_logged_periodically_when_enabled(level, visible, expected, caplog, capsys, monkeypatch):
    monkeypatch.setattr(progress, "monotonic", itertools.count(step=10).__next__)
    caplog.set_level(level, logger="taiyaku")
    with progress.progress_bar("Training", 1, visible) as bar:
        bar.update(0.5, "a")
        bar.update(0.75, "b")
    assert caplog.messages == expected
    assert capsys.readouterr().out == ""
