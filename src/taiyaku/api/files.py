"""Translation of a file in its own format. `Model.translate_file`, the command line and the server share it."""

import logging
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO, Protocol, TypedDict

from taiyaku.api.ensembles import EnsembleSource, load_members
from taiyaku.api.memories import MemorySource, list_memory_sources
from taiyaku.api.sampling import SeedSequence, resolve_seed_sequence
from taiyaku.formats.base import Document, MemoryDocument, ReaderOptions
from taiyaku.formats.registry import DOCUMENT_FORMATS, TEXT_FORMAT, check_output_suffix, detect_format
from taiyaku.formats.streams import iterate_line_batches
from taiyaku.memory.matches import get_band
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.documents import WarningHandler, translate_document
from taiyaku.translation.glossary import Glossary, read_glossary
from taiyaku.translation.results import TranslationResult
from taiyaku.utils.atomic_write import atomic_write, check_output_is_not_input
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.model import Model
    from taiyaku.memory.store import TranslationMemory
    from taiyaku.translation.glossary import GlossarySource

logger = logging.getLogger(__name__)

TRANSLATE_CHUNK_SIZE = 4096  # lines: enough to fill batches of similar length, in constant memory
_EXCERPT_CHARACTERS = 80
_INNER_LINE_BREAK = re.compile(r"\r*\n|\r(?!\Z)")

type LineFormatter = Callable[[list[str], list[TranslationResult]], Iterable[str]]


class TranslateKeywords(TypedDict, total=False):
    """The keywords of `Model.translations` that apply to a whole file or server."""

    beam: int | None
    batch_size: int | None
    plain: bool
    glossary: "GlossarySource | None"
    memory: MemorySource | None
    n_best: int
    log_probability: bool
    sample: bool
    mbr: int | None
    temperature: float | None
    top_p: float | None
    seed: int | SeedSequence | None
    ensemble: EnsembleSource


class TextTranslator(Protocol):
    def __call__(
        self, texts: list[str], syntax: PlaceholderSyntax, file_memories: "Sequence[TranslationMemory]" = ()
    ) -> list[TranslationResult]:
        """`file_memories` hold the input file's own finished entries, over which any other memory wins."""


def make_text_translator(model: "Model", language_pair: LanguagePair, keywords: TranslateKeywords) -> TextTranslator:
    keywords = keywords | TranslateKeywords(
        seed=resolve_seed_sequence(keywords.get("seed")), ensemble=load_members(model, keywords.get("ensemble", ()))
    )

    def translate_texts(
        texts: list[str], syntax: PlaceholderSyntax, file_memories: "Sequence[TranslationMemory]" = ()
    ) -> list[TranslationResult]:
        memories = [*file_memories, *list_memory_sources(keywords.get("memory"))]
        call_keywords = keywords | TranslateKeywords(memory=memories)
        return model.translations(texts, *language_pair, placeholders=syntax, **call_keywords)

    return translate_texts


def read_glossary_file(path: Path, options: ReaderOptions, encoding: str | None) -> Glossary:
    """An `encoding` of None means that of `options`."""
    glossary_options = replace(options, encoding=encoding or options.encoding, encoding_option="--glossary-encoding")
    return read_glossary(path, glossary_options)


@dataclass(frozen=True)
class FileTranslator:
    """`format_name` overrides the suffix. `format_lines` replaces the output lines, and permits only plain text.

    `protected_paths` are further inputs, such as the glossary, which no output may replace. `band_counts` counts the
    translated segments by match band.
    """

    translate_texts: TextTranslator
    reader_options: ReaderOptions
    placeholder_patterns: tuple[str, ...] = ()
    format_name: str | None = None
    format_lines: LineFormatter | None = None
    protected_paths: Sequence[Path] = ()
    report_warning: WarningHandler = logger.warning
    band_counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        PlaceholderSyntax(custom_patterns=self.placeholder_patterns)  # validates the patterns

    def write_translation(self, input_path: Path | None, output_path: Path) -> None:
        """Replace `output_path` atomically. An `input_path` of None means lines from stdin."""
        format_name = self.select_format(input_path)
        check_output_is_not_input(output_path, self.protected_paths, "-o")
        # A bilingual file keeps its source text, so it may be translated in place.
        if format_name == TEXT_FORMAT or not DOCUMENT_FORMATS[format_name].is_bilingual:
            check_output_is_not_input(output_path, [input_path], "-o")
        if format_name != TEXT_FORMAT and self.format_name is None:
            check_output_suffix(output_path, format_name)
        chunks = self._translate_as(format_name, input_path)
        with atomic_write(output_path) as temporary_path, temporary_path.open("wb") as file:
            for chunk in chunks:
                file.write(chunk)
                file.flush()

    def translate_to_chunks(self, input_path: Path | None) -> Iterable[bytes]:
        """Return the translated file's content. Plain text is translated as the chunks are consumed."""
        return self._translate_as(self.select_format(input_path), input_path)

    def select_format(self, input_path: Path | None) -> str:
        if input_path is None:
            return TEXT_FORMAT
        return self.format_name or detect_format(input_path, self.reader_options)

    def _translate_as(self, format_name: str, input_path: Path | None) -> Iterable[bytes]:
        if input_path is None or format_name == TEXT_FORMAT:
            return self._translate_lines(input_path)
        if self.format_lines:
            raise UserError(f"--json and --n-best apply to plain text, but {input_path} is written in its own format.")
        return [self._translate_document(format_name, input_path)]

    def _translate_lines(self, input_path: Path | None) -> Iterator[bytes]:
        syntax = PlaceholderSyntax(custom_patterns=self.placeholder_patterns)
        line_count = 0
        for lines in iterate_line_batches(input_path, self.reader_options.encoding, TRANSLATE_CHUNK_SIZE):
            if self.format_lines:  # the CR of a CRLF would end up inside a field
                lines = [line.removesuffix("\r") for line in lines]
            results = self.translate_texts(lines, syntax)
            self._count_bands(lines, results)
            for line_number, (line, result) in enumerate(zip(lines, results, strict=True), line_count + 1):
                location = f"{input_path or 'stdin'}: line {line_number}"
                self._report_missed_terms(location, line, result)
                if result.warnings:
                    excerpt = line[:_EXCERPT_CHARACTERS]
                    self.report_warning(
                        f"{location}: Review the translation of {excerpt!r}. {' '.join(result.warnings)}"
                    )
            line_count += len(lines)
            output_lines = (
                self.format_lines(lines, results) if self.format_lines else [result.text for result in results]
            )
            if any(result.match for result in results):  # a stored translation may have several lines
                output_lines = [_INNER_LINE_BREAK.sub(" ", line) for line in output_lines]
            yield "".join(f"{line}\n" for line in output_lines).encode()

    def _translate_document(self, format_name: str, input_path: Path) -> bytes:
        document = DOCUMENT_FORMATS[format_name].read(input_path, self.reader_options)
        file_memories = self._collect_finished_entries(document, input_path)

        def translate_texts(texts: list[str], syntax: PlaceholderSyntax) -> list[TranslationResult]:
            results = self.translate_texts(texts, syntax, file_memories)
            self._count_bands(texts, results)
            for text, result in zip(texts, results, strict=True):
                self._report_missed_terms(str(input_path), text, result)
            return results

        def report_warning(message: str) -> None:
            self.report_warning(f"{input_path}: {message}")

        if not document.segments:
            report_warning("There is no text to translate, so the output equals the input.")
        return translate_document(document, translate_texts, self.placeholder_patterns, report_warning)

    def _collect_finished_entries(self, document: Document, input_path: Path) -> "list[TranslationMemory]":
        if not (isinstance(document, MemoryDocument) and document.segments):
            return []
        from taiyaku.memory.loading import get_origin
        from taiyaku.memory.store import TranslationMemory

        memory = TranslationMemory(LanguagePair(self.reader_options.source, self.reader_options.target))
        return [memory] if memory.add_pairs(document.iterate_finished_pairs(), get_origin(input_path)) else []

    def _count_bands(self, texts: list[str], results: list[TranslationResult]) -> None:
        self.band_counts.update(
            get_band(result.match) for text, result in zip(texts, results, strict=True) if text.strip()
        )

    def _report_missed_terms(self, location: str, source: str, result: TranslationResult) -> None:
        excerpt = source[:_EXCERPT_CHARACTERS]
        for term in result.missed_terms:
            self.report_warning(
                f"{location}: The glossary term {term!r} is missing from the translation of {excerpt!r}."
            )


@contextmanager
def copy_to_temporary_file(stream: BinaryIO, name: str) -> Iterator[Path]:
    """Yield a copy of `stream` called `name`, in a directory of mode 0700. A UserError shows `name` as its path."""
    with TemporaryDirectory(prefix="taiyaku-") as directory:
        path = Path(directory, name)
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        try:
            yield path
        except UserError as error:
            raise UserError(remove_directory_name(str(error), path)) from error


def remove_directory_name(message: str, path: Path) -> str:
    return message.replace(f"{path.parent}{os.sep}", "")
