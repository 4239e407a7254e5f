"""Atomic file writes: a crash, a full disk or a concurrent writer never leaves a partial file."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from taiyaku.utils.compression import get_compressed_file_opener
from taiyaku.utils.errors import UserError

_TEMPORARY_SUFFIX = ".partial"
_TEMPORARY_NAME = re.compile(rf"\.taiyaku-(?P<pid>\d{{1,9}})-\w+{re.escape(_TEMPORARY_SUFFIX)}")
_STDOUT_AND_STDERR = (1, 2)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path whose content replaces `path` if the block succeeds.

    The content is compressed if `path` ends in .gz, .xz or .bz2. An existing file keeps its mode, and the umask
    determines that of a new one. Pipes, devices and redirected streams (/dev/stdout) are written, not replaced.
    """
    try:
        if path.exists() and not path.is_file():
            yield path
        elif (descriptor := _find_open_descriptor(path)) is not None:
            yield from _write_to_descriptor(path, descriptor)
        else:
            yield from _replace_file(path)
    except OSError as error:
        # A failed write() names no file, and a temporary path means nothing to the user.
        if error.errno and (error.filename is None or _TEMPORARY_NAME.search(str(error.filename))):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write_text_atomic(path: Path, text: str) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_bytes_atomic(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def is_temporary_path(path: Path) -> bool:
    """Return whether `path` belongs to an unfinished `atomic_write`, as remains after `kill -9`."""
    return path.name.startswith(".") and path.name.endswith(_TEMPORARY_SUFFIX)


def check_output_is_not_input(output_path: Path | None, input_paths: Iterable[Path | None], option_name: str) -> None:
    if output_path is None or not output_path.is_file():
        return
    for input_path in input_paths:
        if input_path is not None and input_path.is_file() and output_path.samefile(input_path):
            raise UserError(
                f"{option_name} {output_path} is the input file {input_path}, which would be overwritten. "
                "Choose another path."
            )


def _replace_file(path: Path) -> Iterator[Path]:
    destination = path.resolve()  # a symbolic link stays, and its target is replaced
    destination.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_directories(destination.parent)
    with _make_temporary_directory(destination.parent) as directory:
        temporary_path = Path(directory, "content")
        temporary_path.touch()
        umask_mode = temporary_path.stat().st_mode
        yield temporary_path
        finished_path = _compress_by_suffix(temporary_path, path)
        with finished_path.open("r+b") as file:
            os.fsync(file.fileno())
        # The mode is always set, because safetensors recreates its output with mode 0600.
        finished_path.chmod(destination.stat().st_mode if destination.exists() else umask_mode)
        finished_path.replace(destination)


def _write_to_descriptor(path: Path, descriptor: int) -> Iterator[Path]:
    """Write through `descriptor`, because opening `path` again would truncate the file and ignore `>>`."""
    with _make_temporary_directory(None) as directory:
        temporary_path = Path(directory, "content")
        yield temporary_path
        finished_path = _compress_by_suffix(temporary_path, path)
        with finished_path.open("rb") as content, os.fdopen(descriptor, "wb", closefd=False) as output:
            shutil.copyfileobj(content, output)


def _find_open_descriptor(path: Path) -> int | None:
    """Return the descriptor that the shell has redirected to the regular file `path`, if there is one."""
    if path.parent in (Path("/dev/fd"), Path("/proc/self/fd")) and path.name.isdecimal():
        return int(path.name)
    for descriptor in _STDOUT_AND_STDERR:
        with suppress(OSError):  # `path` does not exist, or the descriptor is closed
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _make_temporary_directory(parent: Path | None) -> "TemporaryDirectory[str]":
    """Each write gets a directory, which also contains any temporary file that a library creates beside its output."""
    return TemporaryDirectory(suffix=_TEMPORARY_SUFFIX, prefix=f".taiyaku-{os.getpid()}-", dir=parent)


def _compress_by_suffix(content_path: Path, output_path: Path) -> Path:
    open_compressed = get_compressed_file_opener(output_path)
    if open_compressed is None:
        return content_path
    compressed_path = content_path.with_name(output_path.name)  # gzip stores the name in its header
    with content_path.open("rb") as content, open_compressed(compressed_path, "wb") as output:
        shutil.copyfileobj(content, output)
    return compressed_path


def _remove_stale_directories(parent: Path) -> None:
    for path in parent.glob(f".taiyaku-*{_TEMPORARY_SUFFIX}"):
        match = _TEMPORARY_NAME.fullmatch(path.name)
        if match and _has_process_exited(int(match["pid"])):
            shutil.rmtree(path, ignore_errors=True)


def _has_process_exited(pid: int) -> bool:
    if os.name != "posix":  # signal 0 is an existence check only on POSIX
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:  # another user's process
        return False
    return False
