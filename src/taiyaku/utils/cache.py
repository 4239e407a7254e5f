"""The user's cache directory, for generated code. Nothing in it derives from a user's text or weights."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from taiyaku.utils.atomic_write import write_bytes_atomic
from taiyaku.utils.errors import UserError

MAX_ENTRIES_PER_KIND = 64
PACKAGE_DIRECTORY = Path(__file__).parents[1]

logger = logging.getLogger(__name__)


def load_or_build(kind: str, key: str, source_patterns: Iterable[str], build: Callable[[], bytes]) -> bytes:
    """Return the result of `build`, which depends only on `key` and on the package files in `source_patterns`."""
    digest = hashlib.sha256(key.encode())
    for pattern in source_patterns:
        for source_path in sorted(PACKAGE_DIRECTORY.glob(pattern)):
            digest.update(source_path.read_bytes())
    path = user_cache_path("taiyaku") / kind / f"{digest.hexdigest()}.bin"
    with suppress(OSError):
        stored = path.read_bytes()
        content = stored[digest.digest_size :]
        if stored.startswith(hashlib.sha256(content).digest()):  # damaged object code would crash the process
            with suppress(OSError):
                path.touch()  # the least recently used entries are evicted
            return content
    content = build()
    try:
        write_bytes_atomic(path, hashlib.sha256(content).digest() + content)
        entries = sorted(path.parent.glob("*.bin"), key=lambda entry: -entry.stat().st_mtime)
        for old_path in entries[MAX_ENTRIES_PER_KIND:]:
            old_path.unlink(missing_ok=True)
    except (OSError, UserError) as error:
        logger.warning(f"Cannot cache {kind} in {path.parent}, so the next start builds them again: {error}")
    return content
