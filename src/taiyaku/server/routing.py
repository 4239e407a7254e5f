"""Selects the model and the direction for the languages of a request."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from taiyaku.server.language_detection import DetectedLanguage, LanguageDetector
from taiyaku.text.directions import resolve_language_pair
from taiyaku.text.languages import LanguagePair, is_same_language
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.model import Model

_CACHE_SIZE = 256  # a multilingual model has thousands of directions to search


class ModelRouter:
    """Of the models that have a direction, one whose primary direction it is serves it, or else the first."""

    def __init__(self, models: Sequence["Model"]) -> None:
        if not models:
            raise UserError("The server needs at least one model.")
        self.models: dict[LanguagePair, Model] = {}
        for model in models:
            self.models.setdefault(model.directions[0], model)
        for model in models:
            for language_pair in model.directions:
                self.models.setdefault(language_pair, model)
        self.language_pairs = list(self.models)
        self.languages = list(dict.fromkeys(language for pair in self.language_pairs for language in pair))
        self.detector = LanguageDetector(self.languages)
        self._languages_by_key = {_make_key(language): language for language in self.languages}
        self.list_language_pairs = lru_cache(_CACHE_SIZE)(self._list_language_pairs)
        self.resolve_language_pair = lru_cache(_CACHE_SIZE)(self._resolve_language_pair)

    def detect_language_pair(
        self, texts: Sequence[str], target: str | None
    ) -> tuple[LanguagePair | None, DetectedLanguage]:
        """Return the direction for `texts`, or None if they are already in `target`, and the detected language."""
        sources = {pair.source for pair in self.list_language_pairs(target)}
        detected = self.detector.rank_languages(texts, preferred=sources)[0]
        if target and is_same_language(detected["language"], target):
            return None, detected
        try:
            return self.resolve_language_pair(detected["language"], target), detected
        except UserError as error:
            raise UserError(f"The detected source language is {detected['language']}. {error}") from error

    def has_language_pair(self, source: str, target: str | None) -> bool:
        try:
            self.resolve_language_pair(source, target)
        except UserError:
            return False
        return True

    def _resolve_language_pair(self, source: str, target: str | None) -> LanguagePair:
        source = self._languages_by_key.get(_make_key(source), source)
        if target is not None:
            target = self._languages_by_key.get(_make_key(target), target)
        return resolve_language_pair(self.language_pairs, source, target)

    def _list_language_pairs(self, target: str | None) -> list[LanguagePair]:
        """Return the directions from another language into `target`, or all directions if it is None."""
        if target is None:
            return self.language_pairs
        pairs = [pair for pair in self.language_pairs if pair.is_translation and is_same_language(pair.target, target)]
        return pairs or [resolve_language_pair(self.language_pairs, None, target)]


def _make_key(code: str) -> str:
    return code.lower().replace("_", "-")
