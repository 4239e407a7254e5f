"""The handlers that translate an uploaded file and send the result."""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from taiyaku.api.files import FileTranslator, copy_to_temporary_file, remove_directory_name
from taiyaku.api.serialization import Json
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.detection import check_suffix_is_supported
from taiyaku.formats.registry import FORMAT_BY_SUFFIX, TEXT_FORMAT, detect_format, get_output_name, read_document
from taiyaku.formats.streams import read_lines
from taiyaku.memory.store import TranslationMemory
from taiyaku.server.connection import limit_body, wait_while_connected
from taiyaku.server.downloads import DownloadStore, TranslatedFile
from taiyaku.server.engine import BatchOptions, TranslationEngine
from taiyaku.server.jobs import Job
from taiyaku.server.language_detection import SAMPLE_CHARACTERS
from taiyaku.server.schemas import FileRequest, validate_parameters
from taiyaku.server.security import check_api_key
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.results import TranslationResult
from taiyaku.utils.errors import UserError

MAX_UPLOAD_BYTES = 32 << 20
MAX_FILE_CHARACTERS = 2_000_000  # of text to translate
MAX_CONCURRENT_FILES = 4
_MAX_TRIED_DIRECTIONS = 4
_MAX_FIELD_BYTES = 1 << 16  # for the form's other fields and headers
_MAX_STEM_CHARACTERS = 60  # of up to 4 bytes each, within a file system's 255


class FileService:
    def __init__(self, engine: TranslationEngine, api_key: str | None) -> None:
        self.engine = engine
        self.api_key = api_key
        self.downloads = DownloadStore()
        self.slots = asyncio.Semaphore(MAX_CONCURRENT_FILES)

    async def handle_translate_file(self, request: Request) -> Json:
        receive = limit_body(request.receive, MAX_UPLOAD_BYTES + _MAX_FIELD_BYTES)
        async with Request(request.scope, receive).form(max_files=1) as form:
            parameters = validate_parameters(FileRequest, {**request.query_params, **form})
            check_api_key(parameters.api_key, self.api_key)
            upload = form.get("file")
            if not isinstance(upload, UploadFile):
                raise UserError("Invalid request: expected a multipart form with a file named `file`.")
            name = _validate_file_name(upload.filename or "")
            self.downloads.check_capacity()
            if self.slots.locked():
                raise HTTPException(429, f"{MAX_CONCURRENT_FILES} files are being translated. Retry later.")
            async with self.slots:
                # The copy belongs to this task, so that it is deleted at shutdown without waiting for the job.
                with copy_to_temporary_file(upload.file, name) as path:
                    future = self.engine.jobs.submit_job(partial(self._translate_upload, path, parameters))
                    file, warnings = await wait_while_connected(request, future)
        url = request.url_for("download_file", token=self.downloads.add_file(file))
        if request.headers.get("x-forwarded-proto") == "https":  # behind a TLS proxy
            url = url.replace(scheme="https")
        return {"translatedFileUrl": str(url), "fileName": file.name, "warnings": warnings}

    async def handle_download(self, request: Request) -> Response:
        token = request.path_params["token"]
        file = self.downloads.get_file(token) if request.method == "HEAD" else self.downloads.pop_file(token)
        headers = {
            # An HTML file is saved, and never rendered in this server's origin.
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(file.content, headers=headers, media_type="application/octet-stream")

    def _translate_upload(self, path: Path, parameters: FileRequest, job: Job) -> tuple[TranslatedFile, list[str]]:
        language_pair = self._resolve_language_pair(path, parameters)
        if language_pair is None:
            return TranslatedFile(path.name, path.read_bytes()), [f"{path.name} is already in the target language."]
        warnings: list[str] = []
        translator = FileTranslator(
            _LimitedTranslator(self.engine, language_pair, job),
            ReaderOptions(*language_pair, encoding=parameters.encoding),
            placeholder_patterns=self.engine.syntax.custom_patterns,
            report_warning=warnings.append,
        )
        if translator.select_format(path) == TEXT_FORMAT:  # streamed, so it is measured first
            _check_character_count(sum(len(line) + 1 for line in read_lines(path, parameters.encoding)))
        file = TranslatedFile(get_output_name(path), b"".join(translator.translate_to_chunks(path)))
        return file, list(map(partial(remove_directory_name, path=path), warnings))

    def _resolve_language_pair(self, path: Path, parameters: FileRequest) -> LanguagePair | None:
        router = self.engine.router
        if parameters.source is not None:
            return router.resolve_language_pair(parameters.source, parameters.target)
        # A bilingual file is readable only in the languages that it declares, so several directions are tried.
        errors = []
        for language_pair in router.list_language_pairs(parameters.target)[:_MAX_TRIED_DIRECTIONS]:
            try:
                texts = _read_sample(path, ReaderOptions(*language_pair, encoding=parameters.encoding))
            except UserError as error:
                errors.append(error)
            else:
                return router.detect_language_pair(texts, parameters.target)[0]
        raise errors[0]


class _LimitedTranslator:
    """Translates the texts of one file, and enforces `MAX_FILE_CHARACTERS` before it starts."""

    def __init__(self, engine: TranslationEngine, language_pair: LanguagePair, job: Job) -> None:
        self.engine = engine
        self.language_pair = language_pair
        self.job = job
        self.character_count = 0

    def __call__(
        self, texts: list[str], syntax: PlaceholderSyntax, file_memories: Sequence[TranslationMemory] = ()
    ) -> list[TranslationResult]:
        self.character_count += sum(map(len, texts))
        _check_character_count(self.character_count)
        options = BatchOptions(self.language_pair, syntax, file_memories=tuple(file_memories))
        return self.engine.translate_texts(texts, options, self.job)


def _check_character_count(character_count: int) -> None:
    if character_count > MAX_FILE_CHARACTERS:
        raise HTTPException(413, f"The file has over {MAX_FILE_CHARACTERS:,} characters of text. Split it.")


def _read_sample(path: Path, options: ReaderOptions) -> list[str]:
    if detect_format(path, options) == TEXT_FORMAT:
        return list(islice(filter(None, read_lines(path, options.encoding)), SAMPLE_CHARACTERS))
    return [segment.text for segment in read_document(path, options).segments]


def _validate_file_name(client_name: str) -> str:
    """Return a name that is safe to create: the last component, without control or reserved characters."""
    base_name = PureWindowsPath(client_name).name
    path = Path("".join(char if char.isprintable() and char not in '<>:"|?*' else "_" for char in base_name))
    if path.suffix.lower() not in FORMAT_BY_SUFFIX:
        check_suffix_is_supported(path)
        raise UserError(f"{path.name!r} has no supported suffix. The suffixes are {', '.join(FORMAT_BY_SUFFIX)}.")
    return path.stem[:_MAX_STEM_CHARACTERS] + path.suffix
