import subprocess
import sys

import pytest

from taiyaku.training.run_directory import RunDirectory
from taiyaku.utils.errors import UserError

EXIT_DURING_WRITE = """
import os, sys
from pathlib import Path
from taiyaku.utils.atomic_write import atomic_write

with atomic_write(Path(sys.argv[1])) as temporary_path:
    temporary_path.write_bytes(b"partial")
    os._exit(0)
"""


def test_second_run_is_rejected_while_lock_is_held(tmp_path):
    first_lock = RunDirectory(tmp_path).acquire_lock()
    second_lock = RunDirectory(tmp_path).acquire_lock()
    with first_lock, pytest.raises(UserError, match="Another run"), second_lock:
        pass
    with RunDirectory(tmp_path).acquire_lock():
        assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


@pytest.mark.parametrize("name", ["notes.txt", ".gitignore"])
def test_directory_with_foreign_file_is_rejected_unchanged(name, tmp_path):
    (tmp_path / name).touch()
    with pytest.raises(UserError, match=f"other files, such as {name}"), RunDirectory(tmp_path).acquire_lock():
        pass
    assert {path.name for path in tmp_path.iterdir()} == {name}


def test_file_is_rejected(tmp_path):
    (tmp_path / "run").touch()
    with pytest.raises(UserError, match="is a file"), RunDirectory(tmp_path / "run").acquire_lock():
        pass


def test_stale_temporary_file_does_not_block_directory(tmp_path):
    run_directory = RunDirectory(tmp_path)
    subprocess.run([sys.executable, "-c", EXIT_DURING_WRITE, run_directory.weights_path], check=True)
    assert list(tmp_path.iterdir())
    with run_directory.acquire_lock():
        assert run_directory.checkpoint_directory.is_dir()
