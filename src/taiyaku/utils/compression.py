"""The compression formats that a file suffix selects, for both reading and writing."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any

type CompressedFileOpener = Callable[..., Any]

COMPRESSED_FILE_OPENERS: dict[str, CompressedFileOpener] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


def get_compressed_file_opener(path: Path) -> CompressedFileOpener | None:
    return COMPRESSED_FILE_OPENERS.get(path.suffix.lower())
