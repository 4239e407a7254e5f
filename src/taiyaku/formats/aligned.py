"""Two line-aligned text files, PREFIX.SOURCE and PREFIX.TARGET."""

from collections.abc import Iterator
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.streams import iterate_aligned_raw_lines
from taiyaku.text.languages import TextPair, get_base_language, get_primary_subtag
from taiyaku.utils.compression import COMPRESSED_FILE_OPENERS


def find_language_file(prefix: Path, language: str) -> Path | None:
    """Return PREFIX.LANGUAGE, possibly compressed. For `jpn-JP`, `.jpn` and then `.ja` are tried too."""
    for code in (language, get_primary_subtag(language), get_base_language(language)):
        for compression_suffix in ("", *COMPRESSED_FILE_OPENERS):
            path = Path(f"{prefix}.{code}{compression_suffix}")
            if path.is_file():
                return path
    return None


def read_aligned_pairs(source_path: Path, target_path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    rows = iterate_aligned_raw_lines([source_path, target_path], options.encoding, options.encoding_option)
    return ((source, target) for source, target in rows)
