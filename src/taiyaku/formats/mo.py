"""Compiled gettext catalogs, as "The Format of GNU MO Files" in the gettext manual describes them."""

import struct
from collections.abc import Iterator
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.gettext_catalog import CatalogHeader, Message, extract_pairs, get_source_texts, select_encoding
from taiyaku.formats.locations import Location
from taiyaku.formats.streams import check_compression_ratio, check_file_size, read_bytes, wrap_decode_errors
from taiyaku.text.languages import TextPair
from taiyaku.utils.errors import UserError

_BYTE_ORDERS_BY_MAGIC = {b"\xde\x12\x04\x95": "<", b"\x95\x04\x12\xde": ">"}
_SYSTEM_DEPENDENT_HEADER_OFFSET = 28
_LAST_SEGMENT = 0xFFFFFFFF


def read_mo_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    try:
        raw_messages = list(_MoFile(path).iterate_messages())
    except struct.error as error:
        raise UserError(
            f"{path} is truncated or damaged. Compile it again with msgfmt, or give the PO file."
        ) from error
    raw_header = next((translation for original, translation in raw_messages if not original), b"")
    header = CatalogHeader(raw_header.decode(errors="replace"))
    encoding = select_encoding(b"".join(map(b"".join, raw_messages)), header, str(path), options)
    messages = []
    with wrap_decode_errors(str(path), encoding, options.encoding_option):
        for original, translation in raw_messages:
            context, _, message_ids = original.decode(encoding).rpartition("\x04")
            if originals := get_source_texts(context, message_ids.split("\0")[:2]):
                messages.append(Message(originals, translation.decode(encoding).split("\0"), Location(context=context)))
    yield from extract_pairs(path, header, messages, options)


class _MoFile:
    """An offset past the end of the file raises `struct.error`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = read_bytes(path)
        if self._content[:4] not in _BYTE_ORDERS_BY_MAGIC:
            raise UserError(f"{path} is not a gettext MO file: it lacks the magic number. Correct its suffix.")
        self._byte_order = _BYTE_ORDERS_BY_MAGIC[self._content[:4]]
        self._extracted_bytes = 0

    def iterate_messages(self) -> Iterator[tuple[bytes, bytes]]:
        revision, count, originals_offset, translations_offset = self._read_integers(4, 4)
        major_revision, minor_revision = divmod(revision, 1 << 16)
        if major_revision > 1:
            raise UserError(f"{self._path} has the unknown MO revision {major_revision}. Give the PO file.")
        for index in range(count):
            yield self._read_string(originals_offset, index), self._read_string(translations_offset, index)
        if minor_revision:
            _, names_offset, count, *table_offsets = self._read_integers(_SYSTEM_DEPENDENT_HEADER_OFFSET, 5)
            original_offsets, translation_offsets = (self._read_integers(offset, count) for offset in table_offsets)
            for original_offset, translation_offset in zip(original_offsets, translation_offsets, strict=True):
                yield (
                    self._join_segments(original_offset, names_offset),
                    self._join_segments(translation_offset, names_offset),
                )

    def _join_segments(self, offset: int, names_offset: int) -> bytes:
        """Return a system-dependent string as the PO file spells it, such as `%<PRIu64>`."""
        [data_offset] = self._read_integers(offset, 1)
        offset += 4
        parts = []
        while True:
            length, name_index = self._read_integers(offset, 2)
            parts.append(self._read_bytes(data_offset, length))
            if name_index == _LAST_SEGMENT:
                return b"".join(parts).removesuffix(b"\0")
            name = self._read_string(names_offset, name_index).removesuffix(b"\0")
            parts.append(name if name == b"I" else b"<%b>" % name)  # I is glibc's flag for local digits
            data_offset += length
            offset += 8

    def _read_string(self, table_offset: int, index: int) -> bytes:
        length, offset = self._read_integers(table_offset + 8 * index, 2)
        return self._read_bytes(offset, length)

    def _read_bytes(self, offset: int, length: int) -> bytes:
        [data] = struct.unpack_from(f"{length}s", self._content, offset)
        # Strings may overlap, so a small file can expand like a compressed one.
        self._extracted_bytes += length + 1
        check_file_size(self._path, self._extracted_bytes)
        check_compression_ratio(self._path, len(self._content), self._extracted_bytes)
        return data

    def _read_integers(self, offset: int, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{self._byte_order}{count}I", self._content, offset)
