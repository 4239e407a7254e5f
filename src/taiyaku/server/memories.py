"""The server's translation memories, by direction, and the corrections that clients add to them."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from starlette.exceptions import HTTPException

from taiyaku.api.memories import get_memory_options
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.streams import MAX_FILE_BYTES, get_format_suffix
from taiyaku.formats.suggestions import Suggestion, append_suggestion, create_suggestions_file, read_suggestions
from taiyaku.memory.loading import get_origin, read_memory_pairs
from taiyaku.memory.store import TranslationMemory
from taiyaku.server.routing import ModelRouter
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.utils.errors import UserError

MAX_SUGGESTIONS_FILE_BYTES = MAX_FILE_BYTES // 2  # so that the next start can always read the file
_MULTILINGUAL_SUFFIXES = (".tmx", ".tbx", ".jsonl")


@dataclass(frozen=True)
class MemoryFiles:
    """`encoding` and `columns` apply to `paths`."""

    paths: Sequence[str | Path] = ()
    suggestions_path: Path | None = None
    encoding: str = "utf-8"
    columns: str | None = None


class ServerMemories:
    """Corrections win over the other files. All methods are thread-safe."""

    def __init__(self, router: ModelRouter, main_pairs: Sequence[LanguagePair], files: MemoryFiles) -> None:
        """`main_pairs` are the models' primary directions."""
        self.router = router
        self.suggestions_path = files.suggestions_path
        self.is_enabled = bool(files.paths or files.suggestions_path)
        self._memories: dict[LanguagePair, TranslationMemory] = {}
        self._append_lock = threading.Lock()
        options = get_memory_options(ReaderOptions(*main_pairs[0], columns=files.columns), files.encoding)
        for path in files.paths:
            self._load_file(Path(path), main_pairs, options)
        if files.suggestions_path:
            create_suggestions_file(files.suggestions_path)
            self._load_suggestions(files.suggestions_path)
        for memory in self._memories.values():
            memory.update_index()

    def list_memories(self, language_pair: LanguagePair) -> list[TranslationMemory]:
        memory = self._memories.get(language_pair)
        return [] if memory is None else [memory]

    def add_suggestion(self, language_pair: LanguagePair, source: str, translation: str) -> None:
        """Return once the correction is on disk and in the memory."""
        path = self.suggestions_path
        assert path is not None
        with self._append_lock:
            if path.exists() and path.stat().st_size > MAX_SUGGESTIONS_FILE_BYTES:
                raise HTTPException(
                    507, f"The suggestions file is at its limit of {MAX_SUGGESTIONS_FILE_BYTES >> 20} MiB."
                )
            try:
                append_suggestion(path, Suggestion(*language_pair, source, translation))
            except OSError as error:
                raise HTTPException(507, f"The suggestion was not saved: {error.strerror}.") from error
            self._add_pairs(language_pair, [(source, translation)], path)

    def _add_pairs(self, language_pair: LanguagePair, pairs: list[TextPair], path: Path) -> None:
        if language_pair not in self._memories:
            self._memories[language_pair] = TranslationMemory(language_pair)
        self._memories[language_pair].add_pairs(pairs, get_origin(path))

    def _load_file(self, path: Path, main_pairs: Sequence[LanguagePair], options: ReaderOptions) -> None:
        """Use the first direction that the file can be read in, or all of them if its format is multilingual."""
        is_multilingual = not path.is_file() or get_format_suffix(path) in _MULTILINGUAL_SUFFIXES
        pairs_by_direction: dict[LanguagePair, list[TextPair]] = {}
        errors = []
        for direction in dict.fromkeys(main_pairs):
            if is_multilingual or not pairs_by_direction:
                try:
                    direction_options = replace(options, source=direction.source, target=direction.target)
                    pairs_by_direction[direction] = list(read_memory_pairs(path, direction_options))
                except UserError as error:
                    errors.append(error)
        if not pairs_by_direction:
            raise errors[0]
        for direction, pairs in pairs_by_direction.items():
            self._add_pairs(direction, pairs, path)
            if direction.reversed() in self.router.models and direction.reversed() not in pairs_by_direction:
                self._add_pairs(direction.reversed(), [(target, source) for source, target in pairs], path)

    def _load_suggestions(self, path: Path) -> None:
        pairs_by_direction: dict[LanguagePair, list[TextPair]] = defaultdict(list)
        for suggestion in read_suggestions(path):
            with suppress(UserError):  # a direction that today's models lack stays in the file
                direction = self.router.resolve_language_pair(suggestion.source, suggestion.target)
                pairs_by_direction[direction].append((suggestion.q, suggestion.s))
        for direction, pairs in pairs_by_direction.items():
            self._add_pairs(direction, pairs, path)
