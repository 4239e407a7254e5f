"""Holds translated files in memory until they are downloaded or expire."""

import asyncio
import secrets
from typing import NamedTuple

from starlette.exceptions import HTTPException

DOWNLOAD_TIMEOUT_SECONDS = 600
MAX_STORED_BYTES = 256 << 20
MAX_STORED_FILES = 1024


class TranslatedFile(NamedTuple):
    name: str
    content: bytes


class DownloadStore:
    """A file's random token is the only way to reach it. Use the store from the event loop."""

    def __init__(self) -> None:
        self.files: dict[str, TranslatedFile] = {}

    def check_capacity(self) -> None:
        stored_bytes = sum(len(file.content) for file in self.files.values())
        if stored_bytes >= MAX_STORED_BYTES or len(self.files) >= MAX_STORED_FILES:
            raise HTTPException(429, "Too many translated files have not been downloaded. Retry later.")

    def add_file(self, file: TranslatedFile) -> str:
        token = secrets.token_urlsafe(32)
        self.files[token] = file
        asyncio.get_running_loop().call_later(DOWNLOAD_TIMEOUT_SECONDS, self._delete_file, token)
        return token

    def get_file(self, token: str) -> TranslatedFile:
        if token not in self.files:
            raise HTTPException(
                404,
                f"No such file. A translation is deleted once downloaded, or after {DOWNLOAD_TIMEOUT_SECONDS} seconds.",
            )
        return self.files[token]

    def pop_file(self, token: str) -> TranslatedFile:
        file = self.get_file(token)
        self._delete_file(token)
        return file

    def _delete_file(self, token: str) -> None:
        self.files.pop(token, None)
