"""Finds the stored texts with the smallest word edit distance to a query.

An inverted index selects candidates by the words that they share with the query, and RapidFuzz scores them.
"""

import re
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

MAX_UNINDEXED_COUNT = 5000  # texts that are scanned one by one before the postings are rebuilt
MAX_POSTING_COUNT = 60_000  # read per query, the rarest words first
CANDIDATE_COUNT = 500
FREQUENT_WORD_COUNT = 64  # one bit each per text, so that their long postings need not be read

# These only approximate `text.placeholder_syntax`, which is too slow to run on every entry of a large memory.
_TAG = re.compile(r"</?\w[^<>]{0,2000}>")
_ACCELERATOR = re.compile(r"\([&_~]\w\)|&(?:#?\w{2,8};)?|[_~]")
_VALUE = re.compile(r"[\d%${](?:(?<=\d)[\d.,]*|(?<=\{)[^{}]{0,99}\}|(?<=[%$])[!-'*-.0-9@-Z(a-z]+\)?[a-z]?)")
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3041-\u309f\u3400-\u9fff"  # Thai to Khmer, hiragana and Han
_KATAKANA = "\u30a1-\u30fa\u30fc"
_COMBINING_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0971-\u0dff"  # with the Indic scripts
_WORD = re.compile(rf"[{_UNSPACED}]|[{_KATAKANA}]+|(?:[^\W{_UNSPACED}{_KATAKANA}]+|[{_COMBINING_MARKS}]+)+")
_ASCII_SEPARATORS = {code: " " for code in range(128) if not chr(code).isalnum()}
_UNKNOWN_WORD = "\0"


def split_match_words(text: str) -> list[str]:
    """Return the words that similarity counts. In a script without spaces, each character or katakana run is one.

    Case, punctuation, tags and accelerators are ignored, and every number or format field is the word `0`.
    """
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "&" in text or "_" in text or "~" in text:
        text = _ACCELERATOR.sub("", text)
    text = _VALUE.sub(" 0 ", text).lower()
    return text.translate(_ASCII_SEPARATORS).split() if text.isascii() else _WORD.findall(text)


def compute_similarity(text: str, other_text: str) -> float:
    """Return 1 minus the word edit distance divided by the longer text's word count."""
    return Levenshtein.normalized_similarity(split_match_words(text), split_match_words(other_text))


class _Postings:
    """An immutable inverted index of encoded texts. It numbers them by length, so that a length range is a slice."""

    def __init__(self, encoded_texts: list[str]) -> None:
        self.text_count = len(encoded_texts)
        lengths = np.fromiter(map(len, encoded_texts), np.int32, self.text_count)
        self.indices_by_rank = np.argsort(lengths, kind="stable").astype(np.int32)
        self.lengths = lengths[self.indices_by_rank]
        keys = np.frombuffer("".join(encoded_texts).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)
        keys <<= 32
        keys |= np.repeat(np.argsort(self.indices_by_rank).astype(np.int32), lengths)
        keys.sort()
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        keys = keys[is_first]
        self.word_count = int(keys[-1] >> 32) + 1 if len(keys) else 0
        self.offsets = np.searchsorted(keys, np.arange(self.word_count + 1) << 32)
        self.text_ranks = keys.astype(np.int32)
        frequent_ids = np.argsort(-np.diff(self.offsets), kind="stable")[:FREQUENT_WORD_COUNT].tolist()
        self.word_bits = {word_id: 1 << rank for rank, word_id in enumerate(frequent_ids)}
        self.frequent_word_masks = np.zeros(self.text_count, np.uint64)
        for word_id, bit in self.word_bits.items():
            self.frequent_word_masks[self._get_postings(word_id)] |= np.uint64(bit)

    def _get_postings(self, word_id: int) -> np.ndarray:
        return self.text_ranks[self.offsets[word_id] : self.offsets[word_id + 1]]

    def select_candidates(self, query: str, min_similarity: float) -> list[int]:
        """Return the texts with the highest share of words in common with `query`."""
        word_ids = {word_id for word_id in map(ord, query) if word_id < self.word_count}
        length_range = np.array([len(query) * min_similarity, len(query) / min_similarity + 1], np.int32)
        rank_range = self.lengths.searchsorted(length_range).astype(np.int32)
        postings = {}
        for word_id in word_ids:
            all_ranks = self._get_postings(word_id)
            postings[word_id] = all_ranks[slice(*all_ranks.searchsorted(rank_range))]
        selected_postings = []
        posting_count = 0
        unread_mask = 0
        for word_id in sorted(word_ids, key=lambda word_id: (len(postings[word_id]), word_id)):
            if posting_count and posting_count + len(postings[word_id]) > MAX_POSTING_COUNT:
                unread_mask |= self.word_bits.get(word_id, 0)
            else:
                selected_postings.append(postings[word_id])
                posting_count += len(postings[word_id])
        if not posting_count:
            return []
        ranks, shared_counts = np.unique(np.concatenate(selected_postings), return_counts=True)
        if len(ranks) > CANDIDATE_COUNT:
            shared_counts += np.bitwise_count(self.frequent_word_masks[ranks] & np.uint64(unread_mask))
            estimates = shared_counts / np.maximum(self.lengths[ranks], len(query))
            ranks = ranks[np.argpartition(-estimates, CANDIDATE_COUNT)[:CANDIDATE_COUNT]]
        return self.indices_by_rank[ranks].tolist()


class FuzzyIndex:
    """Texts are numbered in the order of their addition. Searches and additions may run in different threads."""

    def __init__(self) -> None:
        # Each text is stored as a string with one character per word, which is compact, and RapidFuzz's fastest input.
        characters = (chr(1 + word_id % sys.maxunicode) for word_id in count())
        self._characters_by_word: dict[str, str] = defaultdict(characters.__next__)
        self._encoded_texts: list[str] = []
        self._postings = _Postings([])
        self._lock = threading.Lock()

    def add_texts(self, texts: Iterable[str]) -> None:
        with self._lock:
            encode_word = self._characters_by_word.__getitem__
            self._encoded_texts += ["".join(map(encode_word, split_match_words(text))) for text in texts]
            if len(self._encoded_texts) - self._postings.text_count > MAX_UNINDEXED_COUNT:
                self._postings = _Postings(self._encoded_texts)

    def find_similar_texts(
        self, text: str, min_similarity: float, limit: int, is_exhaustive: bool = False
    ) -> list[tuple[int, float]]:
        """Return up to `limit` indices with their similarities from 0 to 1: the most similar first, then the latest."""
        query = "".join(self._characters_by_word.get(word, _UNKNOWN_WORD) for word in split_match_words(text))
        if not query:
            return []
        if is_exhaustive:
            scored = _score_texts(query, self._encoded_texts, min_similarity, limit)
            return [(index, similarity) for _, similarity, index in scored]
        postings = self._postings
        indices = sorted(postings.select_candidates(query, min_similarity))
        indices += range(postings.text_count, len(self._encoded_texts))
        indices.reverse()
        scored = _score_texts(query, list(map(self._encoded_texts.__getitem__, indices)), min_similarity, limit)
        return [(indices[position], similarity) for _, similarity, position in scored]


def _score_texts(query: str, texts: list[str], min_similarity: float, limit: int) -> list[tuple[str, float, int]]:
    cutoff = max(0, min_similarity - 1e-6)  # keeps a similarity of exactly `min_similarity` despite rounding
    return process.extract(query, texts, scorer=Levenshtein.normalized_similarity, score_cutoff=cutoff, limit=limit)
