import bz2
import errno
import gzip
import lzma
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from taiyaku.utils.atomic_write import atomic_write, check_output_is_not_input, is_temporary_path, write_text_atomic
from taiyaku.utils.errors import UserError

WRITE_SCRIPT = """
import os, signal, sys
from pathlib import Path
from taiyaku.utils.atomic_write import atomic_write

with atomic_write(Path(sys.argv[1])) as temporary_path:
    temporary_path.write_text("child")
    if "kill" in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def write_in_subprocess(*arguments, **run_options):
    return subprocess.run([sys.executable, "-c", WRITE_SCRIPT, *map(str, arguments)], **run_options)


def get_mode(path):
    return path.stat().st_mode & 0o777


def test_write_creates_parents_and_leaves_only_output(tmp_path):
    path = tmp_path / "new" / ("a" * 255)
    write_text_atomic(path, "訳\n")
    assert path.read_bytes() == "訳\n".encode()
    assert list(path.parent.iterdir()) == [path]


def test_exception_keeps_previous_content(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary_path:
        temporary_path.write_text("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_umask_determines_mode_of_new_file(tmp_path):
    previous_umask = os.umask(0o027)
    try:
        with atomic_write(tmp_path / "a") as temporary_path:
            temporary_path.chmod(0o600)
    finally:
        os.umask(previous_umask)
    assert get_mode(tmp_path / "a") == 0o640


def test_existing_mode_and_symbolic_link_are_kept(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    write_text_atomic(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "a").read_text() == "new"
    assert get_mode(tmp_path / "a") == 0o600


@pytest.mark.parametrize("names_temporary_path", [False, True])
def test_full_disk_error_names_output_path(tmp_path, names_temporary_path):
    with pytest.raises(OSError) as caught, atomic_write(tmp_path / "a") as temporary_path:
        raise OSError(errno.ENOSPC, "No space left on device", str(temporary_path) if names_temporary_path else None)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "a"))
    assert not list(tmp_path.iterdir())


def test_error_about_another_file_is_unchanged(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"), atomic_write(tmp_path / "a"):
        (tmp_path / "missing").read_text()


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("XZ", lzma), ("bz2", bz2)])
def test_output_is_compressed_by_suffix(tmp_path, suffix, library):
    write_text_atomic(tmp_path / f"a.{suffix}", "text")
    assert library.decompress((tmp_path / f"a.{suffix}").read_bytes()) == b"text"


@pytest.mark.parametrize("open_mode", ["ab", "wb"])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/{}"])
def test_redirected_stream_is_written_at_its_offset(tmp_path, name, open_mode):
    with (tmp_path / "all.txt").open(open_mode, buffering=0) as file:
        file.write(b"before ")
        write_in_subprocess(name.format(file.fileno()), stdout=file, pass_fds=[file.fileno()], check=True)
        file.write(b" after")
    assert (tmp_path / "all.txt").read_text() == "before child after"


def test_piped_stdout_is_written():
    assert write_in_subprocess("/dev/stdout", stdout=subprocess.PIPE).stdout == b"child"


def test_concurrent_processes_leave_one_complete_file(tmp_path):
    with atomic_write(tmp_path / "a") as temporary_path:
        temporary_path.write_text("parent")
        write_in_subprocess(tmp_path / "a", check=True)
        assert (tmp_path / "a").read_text() == "child"
    assert (tmp_path / "a").read_text() == "parent"


def test_concurrent_threads_leave_one_complete_file(tmp_path):
    letters = "abcd"
    barrier = Barrier(len(letters), timeout=60)

    def write_letter(letter):
        with atomic_write(tmp_path / "a") as temporary_path, temporary_path.open("ab", buffering=0) as file:
            for _ in range(3):
                file.write(letter.encode())
                barrier.wait()

    with ThreadPoolExecutor(len(letters)) as pool:
        list(pool.map(write_letter, letters))
    assert (tmp_path / "a").read_text() in {letter * 3 for letter in letters}
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_killed_write_is_recognized_and_removed_by_next_write(tmp_path):
    assert write_in_subprocess(tmp_path / "a", "kill").returncode == -signal.SIGKILL
    [stale_path] = tmp_path.iterdir()
    assert is_temporary_path(stale_path)
    write_text_atomic(tmp_path / "b", "text")
    assert list(tmp_path.iterdir()) == [tmp_path / "b"]
    assert not any(is_temporary_path(Path(name)) for name in ("a", ".gitignore", "a.partial"))


def test_output_that_is_an_input_is_rejected(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").touch()
    (tmp_path / "link").symlink_to("a")
    input_paths = [None, tmp_path / "missing", tmp_path / "a"]
    for output_path in (None, tmp_path / "new", tmp_path / "b"):
        check_output_is_not_input(output_path, input_paths, "-o")
    with pytest.raises(UserError, match=r"-o .*link is the input file"):
        check_output_is_not_input(tmp_path / "link", input_paths, "-o")
