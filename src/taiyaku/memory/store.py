"""The pairs of one translation direction, with an exact table and a fuzzy index."""

import re
import threading
from array import array
from collections.abc import Iterable

from rapidfuzz.distance import Indel

from taiyaku.memory.index import FuzzyIndex
from taiyaku.memory.matches import MAX_INEXACT_SIMILARITY, MIN_SIMILARITY, Match
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.normalization import normalize_segment

_WHOLE_SEGMENT = -1
_TIE_MARGIN = 12  # additional candidates, among which ties in word similarity are broken
# Much faster than `text.sentences`. A wrong boundary only weakens a fuzzy match.
_SENTENCE_BOUNDARY = re.compile(
    r"([.!?](?<!\b\w\.)(?<!\b\w\w\.)(?:</\w+>)*(?=\s+[^a-z\d\s])|[。！？](?![」』）])(?:</\w+>)*+(?=.))\s*"
)


class TranslationMemory:
    """A later pair replaces an earlier one with the same source. All methods are thread-safe.

    The fuzzy index is built by the first search, so a job whose segments all match exactly never pays for it. It holds
    each source and, if that has several, each of its sentences.
    """

    def __init__(self, language_pair: LanguagePair) -> None:
        self.language_pair = language_pair
        self._entries: dict[str, tuple[str, str]] = {}  # target and origin, by source
        self._origin_ranks: dict[str, int] = {}
        self._unindexed_sources: list[str] = []
        self.index = FuzzyIndex()
        self._row_sources: list[str] = []
        self._row_sentence_indices = array("i")
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def add_pairs(self, pairs: Iterable[TextPair], origin: str) -> int:
        """Return the number of pairs added. A pair with a blank side is unfinished, and is skipped."""
        pair_count = 0
        with self._lock:
            self._origin_ranks[origin] = 1 + max(self._origin_ranks.values(), default=0)
            for source, target in pairs:
                source = normalize_segment(source)
                target = normalize_segment(target)
                if source and target:
                    self._entries[source] = (target, origin)
                    self._unindexed_sources.append(source)
                    pair_count += 1
        return pair_count

    def find_exact_match(self, source: str) -> Match | None:
        """Outer whitespace and Unicode composition are ignored."""
        source = normalize_segment(source)
        entry = self._entries.get(source)
        return Match(source, entry[0], 100, entry[1], "exact") if entry else None

    def find_fuzzy_matches(self, source: str, limit: int = 1, min_similarity: int = MIN_SIMILARITY) -> list[Match]:
        """Return the best matches first. Of equally similar ones, the later file wins, and then the closer spelling."""
        self.update_index()
        ranked = []
        for row, similarity in self.index.find_similar_texts(source, min_similarity / 100, limit + _TIE_MARGIN):
            match = self._make_match(self._row_sources[row], self._row_sentence_indices[row], similarity)
            closeness = Indel.normalized_similarity(source, match.source)
            ranked.append(((similarity, self._origin_ranks[match.origin], closeness), match))
        ranked.sort(key=lambda entry: entry[0], reverse=True)
        return list(dict.fromkeys(match for _, match in ranked))[:limit]

    def update_index(self) -> None:
        """Index the pairs that were added since the last search."""
        with self._lock:
            if not self._unindexed_sources:
                return
            texts = []
            for source in reversed(dict.fromkeys(reversed(self._unindexed_sources))):
                sentences = _split_sentences(source)
                row_texts = [source, *sentences] if len(sentences) > 1 else [source]
                texts += row_texts
                self._row_sources += [source] * len(row_texts)
                self._row_sentence_indices.extend(range(_WHOLE_SEGMENT, len(row_texts) - 1))
            self.index.add_texts(texts)
            self._unindexed_sources = []

    def _make_match(self, source: str, sentence_index: int, similarity: float) -> Match:
        """A sentence gets the whole target if the two sides have different sentence counts."""
        target, origin = self._entries[source]
        is_excerpt = sentence_index != _WHOLE_SEGMENT
        if is_excerpt:
            source_sentences = _split_sentences(source)
            target_sentences = _split_sentences(target)
            if len(source_sentences) == len(target_sentences):
                source = source_sentences[sentence_index]
                target = target_sentences[sentence_index]
        return Match(
            source, target, min(MAX_INEXACT_SIMILARITY, int(100 * similarity + 1e-4)), origin, "fuzzy", is_excerpt
        )


def _split_sentences(text: str) -> list[str]:
    parts = _SENTENCE_BOUNDARY.split(text)
    if len(parts) == 1:
        return parts
    return [words + ending for words, ending in zip(parts[::2], [*parts[1::2], ""], strict=True)]
