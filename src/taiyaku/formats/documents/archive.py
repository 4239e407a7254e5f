"""A ZIP archive of XML parts, rewritten with only its translated parts changed."""

import copy
import io
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import SplicedDocument
from taiyaku.formats.documents.xml_tree import decode_xml
from taiyaku.formats.streams import check_compression_ratio, check_file_size, read_bytes
from taiyaku.utils.errors import UserError


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = read_bytes(path)
        with self._wrap_errors():
            self.zip_file = zipfile.ZipFile(io.BytesIO(self.content))
        self.names = self.zip_file.namelist()
        members = self.zip_file.infolist()
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise UserError(f"{path} uses a compression method other than Deflate, which its format does not allow.")
        unpacked_size = sum(member.file_size for member in members)
        check_file_size(path, unpacked_size)
        check_compression_ratio(path, len(self.content), unpacked_size)
        # Verify the checksums now, so that a damaged image is reported before any translation.
        with self._wrap_errors():
            if damaged_name := self.zip_file.testzip():
                raise zipfile.BadZipFile(f"{damaged_name} is damaged")

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise UserError(
                f"Cannot read {self.path} as a ZIP archive: {error}. "
                "If it is password-protected or in an older format, save it again without a password."
            ) from None

    def read_part(self, name: str) -> SourceText:
        try:
            member = self.zip_file.getinfo(name)
        except KeyError:
            raise UserError(f"{self.path} has no part {name}, so it is not in the format of its suffix.") from None
        with self.zip_file.open(member) as stream:
            # A bounded read never inflates more than the size that was checked.
            return decode_xml(stream.read(member.file_size), f"{self.path}: {name}")

    def replace_parts(self, parts: dict[str, bytes]) -> bytes:
        """Keep the order and compression of the members: OpenDocument requires `mimetype` first and uncompressed."""
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as output_archive:
            for member in self.zip_file.infolist():
                with output_archive.open(copy.copy(member), "w") as output_stream:
                    if member.filename in parts:
                        output_stream.write(parts[member.filename])
                    else:
                        with self.zip_file.open(member) as input_stream:
                            shutil.copyfileobj(input_stream, output_stream)
        return output.getvalue()


class ArchiveDocument:
    def __init__(self, archive: Archive, parts: dict[str, SplicedDocument]) -> None:
        self.archive = archive
        self.parts = {name: part for name, part in parts.items() if part.units or part.target_edits}
        self.segments = [segment for part in self.parts.values() for segment in part.segments]

    def render(self, translations: Sequence[str | None]) -> bytes:
        if len(translations) != len(self.segments):
            raise ValueError(f"Expected {len(self.segments)} translations, got {len(translations)}.")
        remaining = iter(translations)
        edits = {name: part.make_edits(list(islice(remaining, len(part.units)))) for name, part in self.parts.items()}
        if not any(edits.values()):
            return self.archive.content
        return self.archive.replace_parts(
            {name: part.source.encode(part.apply_edits(edits[name])) for name, part in self.parts.items()}
        )
