"""Translation of a file, or of every file of a directory tree, into an output path."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from taiyaku.api.files import FileTranslator, TranslateKeywords, make_text_translator, read_glossary_file
from taiyaku.api.memories import get_memory_options, list_memory_files, resolve_memories
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import TEXT_FORMAT, get_output_name, has_text_suffix, parse_format_name
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.model import Model

logger = logging.getLogger(__name__)

MAX_LISTED_FAILURES = 10
_IGNORED_PREFIXES = (".", "~$")  # hidden files, and the lock files of Microsoft Office
_IGNORED_NAMES = ("Thumbs.db", "desktop.ini", "__MACOSX")


def translate_model_file(
    model: "Model",
    input_path: Path,
    output_path: Path,
    source: str | None,
    target: str | None,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    columns: str | None = None,
    refill_fuzzy: bool = False,
    glossary_encoding: str | None = None,
    memory_encoding: str | None = None,
    placeholders: Sequence[str] | str = (),
    **keywords: Unpack[TranslateKeywords],
) -> list[str]:
    """Implement `Model.translate_file`."""
    language_pair = model.resolve_language_pair(source, target)
    reader_options = ReaderOptions(*language_pair, encoding=encoding, columns=columns, refill_fuzzy=refill_fuzzy)
    protected_paths = list_memory_files(keywords.get("memory"), reader_options)
    keywords["memory"] = resolve_memories(keywords.get("memory"), get_memory_options(reader_options, memory_encoding))
    if isinstance(glossary := keywords.get("glossary"), str | Path):
        protected_paths.append(Path(glossary))
        keywords["glossary"] = read_glossary_file(Path(glossary), reader_options, glossary_encoding)
    warnings = []

    def report_warning(message: str) -> None:
        logger.warning(message)
        warnings.append(message)

    translator = FileTranslator(
        make_text_translator(model, language_pair, keywords),
        reader_options,
        placeholder_patterns=(placeholders,) if isinstance(placeholders, str) else tuple(placeholders),
        format_name=parse_format_name(format),
        protected_paths=protected_paths,
        report_warning=report_warning,
    )
    translate_path(translator, input_path, output_path)
    return warnings


def translate_path(translator: FileTranslator, input_path: Path, output_path: Path) -> None:
    """Translate a file or a directory. A file keeps its name if `output_path` is a directory."""
    if input_path.is_dir():
        _translate_directory(translator, input_path, output_path)
    elif output_path.is_dir():
        translator.write_translation(input_path, output_path / get_output_name(input_path))
    else:
        translator.write_translation(input_path, output_path)


def _translate_directory(translator: FileTranslator, input_directory: Path, output_directory: Path) -> None:
    """Log each file that fails and continue. If any failed, raise UserError at the end."""
    from taiyaku.utils.progress import progress_bar

    translator.translate_texts([], DEFAULT_SYNTAX)  # reports an invalid option once, and not for each file
    input_paths = _list_files(input_directory)
    if not input_paths:
        raise UserError(f"{input_directory} contains no files.")
    _check_output_directory(input_directory, output_directory, input_paths)
    # Each input claims its own path, and then its output's path. No other file may be written to a claimed path.
    claimed_paths = {path.resolve(): path for path in input_paths}
    failed_paths = []
    with progress_bar("Translating", len(input_paths)) as progress:
        for index, input_path in enumerate(input_paths):
            progress.update(index / len(input_paths), f"file {index + 1:,} of {len(input_paths):,}")
            output_path = (
                output_directory / input_path.parent.relative_to(input_directory) / get_output_name(input_path)
            )
            try:
                owner = claimed_paths.setdefault(output_path.resolve(), input_path)
                if owner != input_path:
                    raise UserError(f"{input_path}: its output {output_path} would replace {owner} or its translation.")
                _check_is_translatable(translator, input_path)
                translator.write_translation(input_path, output_path)
            except Exception as error:  # no fault in one file stops the others
                logger.error(_describe_failure(input_path, error))
                failed_paths.append(str(input_path))
    logger.info(f"Files translated into {output_directory}: {len(input_paths) - len(failed_paths):,}.")
    if failed_paths:
        names = ", ".join(failed_paths[:MAX_LISTED_FAILURES])
        ending = ", …" if len(failed_paths) > MAX_LISTED_FAILURES else "."
        raise UserError(f"{len(failed_paths):,} of {len(input_paths):,} files were not translated: {names}{ending}")


def _list_files(root: Path) -> list[Path]:
    """A link to a directory and an unreadable directory are listed like files, so that they are reported."""
    paths: list[Path] = []
    errors: list[OSError] = []
    for directory, directory_names, file_names in root.walk(on_error=errors.append):
        directory_names[:] = [name for name in directory_names if not _is_ignored(name)]
        paths += [directory / name for name in file_names if not _is_ignored(name)]
    return sorted([*paths, *(Path(error.filename) for error in errors)])


def _is_ignored(name: str) -> bool:
    return name.startswith(_IGNORED_PREFIXES) or name in _IGNORED_NAMES


def _check_output_directory(input_directory: Path, output_directory: Path, input_paths: list[Path]) -> None:
    if output_directory.exists() and not output_directory.is_dir():
        raise UserError(f"-i {input_directory} is a directory, so -o {output_directory} must be one too.")
    resolved_output = output_directory.resolve()
    is_nested = input_directory.resolve() in resolved_output.parents
    if is_nested and any(path.parent.resolve().is_relative_to(resolved_output) for path in input_paths):
        raise UserError(
            f"-o {output_directory} is inside -i {input_directory} and contains files, which are inputs too. "
            "Choose an empty directory, or one outside the input."
        )


def _check_is_translatable(translator: FileTranslator, path: Path) -> None:
    """A directory also holds scripts and data, so an unknown suffix does not imply plain text there."""
    if not path.is_file():
        raise UserError(f"{path} is neither a regular file nor a readable directory. Directory links are not followed.")
    source = translator.reader_options.source
    is_text = translator.format_name is None and translator.select_format(path) == TEXT_FORMAT
    if is_text and not has_text_suffix(path, source):
        raise UserError(f"{path}: unknown format. In a directory, plain text needs .txt, .{source} or --format text.")


def _describe_failure(path: Path, error: Exception) -> str:
    message = str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
    return message if str(path) in message else f"{path}: {message}"
