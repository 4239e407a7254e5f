"""The output directory of a run: its paths, its lock, and keeping the log consistent with the checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from taiyaku.artifacts.storage import WEIGHTS_FILENAME
from taiyaku.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from taiyaku.utils.atomic_write import is_temporary_path
from taiyaku.utils.errors import UserError

_RESERVED_STEMS = {"model", "tokenizer", "lexicon", "log", "checkpoint", "tensorboard"}


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights_path = path / WEIGHTS_FILENAME
        self.log_path = path / "log.jsonl"
        self.checkpoint_directory = path / "checkpoint"
        self.fingerprint_path = self.checkpoint_directory / "run.json"
        self.training_data_path = self.checkpoint_directory / "texts.safetensors"
        self.checkpoint_path = self.checkpoint_directory / "state.safetensors"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory, which must be new, empty or a run's. Stale temporary files are ignored."""
        self._check_no_foreign_files()
        lock = FileLock(self.checkpoint_directory / "lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"Another run is training in {self.path}. Wait for it, or use another --out.") from None
        try:
            yield
        finally:
            lock.release()

    def is_reserved_path(self, path: Path) -> bool:
        """Return whether `path` is this directory, or is or may become one of the run's files."""
        if not path.resolve().is_relative_to(self.path.resolve()):
            return False
        parts = path.resolve().relative_to(self.path.resolve()).parts
        return not parts or parts[0].partition(".")[0] in _RESERVED_STEMS

    def _check_no_foreign_files(self) -> None:
        if self.path.is_file():
            raise UserError(f"--out must be a directory, but {self.path} is a file.")
        if self.fingerprint_path.exists():
            return
        for path in sorted(self.path.glob("*")):
            if path != self.checkpoint_directory and not is_temporary_path(path):
                raise UserError(f"{self.path} already holds other files, such as {path.name}. Use another --out.")

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state.model_copy(update={"log_bytes": self.log_path.stat().st_size})
        save_checkpoint(self.checkpoint_path, Checkpoint(checkpoint.tensors, state))

    def restore_checkpoint(self) -> Checkpoint | None:
        """Return the last checkpoint, if any, and truncate the log to the records written before it."""
        checkpoint = load_checkpoint(self.checkpoint_path) if self.checkpoint_path.exists() else None
        with self.log_path.open("a") as log_file:
            log_file.truncate(min(log_file.tell(), checkpoint.state.log_bytes if checkpoint else 0))
        return checkpoint
