"""A word-level tokenizer with a frequency-limited vocabulary."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Self

import numpy as np

from taiyaku.text.placeholders import SENTINEL_CHARACTERS
from taiyaku.text.words import Segmenter, get_format_1_segmenter, get_segmenter
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS, TokenIds
from taiyaku.tokenizers.spacing import is_spacing_token, join_with_spacing, split_with_spacing

_FORMAT_VERSION = 2
_CONTROL_TOKENS = ["<pad>", "<unk>", "<s>", "</s>"]
_RESERVED_TOKENS = [*_CONTROL_TOKENS, *SENTINEL_CHARACTERS]  # in the order of DEFAULT_SPECIAL_TOKENS
_CHUNK_SIZE = 2**22  # ids; limits the temporary arrays of `finalize_vocabulary`


class WordTokenizer:
    """Without `tokens`, `encode` assigns an id to every new word until `finalize_vocabulary` is called.

    A format-1 vocabulary has no spacing tokens, and keeps the segmenter that it was built with.
    """

    special_tokens = DEFAULT_SPECIAL_TOKENS
    can_emit_unk = True
    file_extension = "json"

    def __init__(
        self, language: str, pretokenized: bool, tokens: list[str] | None = None, is_format_1: bool = False
    ) -> None:
        self._language = language
        self._pretokenized = pretokenized
        self._is_format_1 = is_format_1
        self._set_vocabulary(tokens or _RESERVED_TOKENS)
        self._growing_ids: defaultdict[str, int] | None = None
        if tokens is None:
            self._growing_ids = defaultdict(count(len(_RESERVED_TOKENS)).__next__, self._ids)

    @classmethod
    def from_bytes(cls, content: bytes, language: str, pretokenized: bool) -> Self:
        """Raise ValueError if `content` is not a word vocabulary."""
        match json.loads(content):
            case list(tokens):
                is_format_1 = True
            case {"format": version, "tokens": list(tokens)} if version == _FORMAT_VERSION:
                is_format_1 = False
            case _:
                raise ValueError(f"expected a word vocabulary of format 1 or {_FORMAT_VERSION}")
        return cls(language, pretokenized, tokens, is_format_1)

    def can_spell(self, character: str) -> bool:
        return True

    def to_bytes(self) -> bytes:
        content = self._tokens if self._is_format_1 else {"format": _FORMAT_VERSION, "tokens": self._tokens}
        return json.dumps(content, ensure_ascii=False).encode()

    def __len__(self) -> int:
        return len(self._tokens)

    @property
    def is_building_vocabulary(self) -> bool:
        return self._growing_ids is not None

    def encode(self, lines: list[str]) -> TokenIds:
        if self._growing_ids is not None:
            get_id = self._growing_ids.__getitem__
            return [list(map(get_id, self._split_line(line))) for line in lines]
        unk_id = self.special_tokens.unk_id
        return [[self._ids.get(token, unk_id) for token in self._split_line(line)] for line in lines]

    def decode(self, ids: list[int], unk_replacements: Iterable[str] = ()) -> str:
        replacements = iter(unk_replacements)
        unk_id = self.special_tokens.unk_id
        tokens = [next(replacements, "") if token_id == unk_id else self._tokens[token_id] for token_id in ids]
        return join_with_spacing([token for token in tokens if token], self._get_segmenter())

    def tokenize(self, line: str) -> list[str]:
        return [_get_token_text(token) for token in self._split_line(line)]

    def ids_to_tokens(self, ids: list[int]) -> list[str]:
        return [_get_token_text(self._tokens[token_id]) for token_id in ids]

    def finalize_vocabulary(self, id_arrays: Sequence[np.ndarray], max_word_count: int) -> None:
        """Keep the `max_word_count` most frequent words of `id_arrays`, and renumber the arrays in place.

        Spacing tokens are always kept, because a model's `unk_id` is replaced with a source word.
        """
        assert self._growing_ids is not None
        reserved_count = len(_RESERVED_TOKENS)
        seen_tokens = _CONTROL_TOKENS + list(self._growing_ids)
        chunks = [chunk for ids in id_arrays for chunk in np.array_split(ids, len(ids) // _CHUNK_SIZE + 1)]
        counts = np.sum([np.bincount(chunk, minlength=len(seen_tokens)) for chunk in chunks], axis=0)
        counts[:reserved_count] = 0
        ids_by_frequency = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        is_spacing = np.array([is_spacing_token(token) for token in seen_tokens])[ids_by_frequency]
        is_kept = is_spacing | (np.cumsum(~is_spacing) <= max_word_count)
        kept_ids = np.concatenate([np.arange(reserved_count), ids_by_frequency[is_kept]])
        new_ids = np.full(len(seen_tokens), self.special_tokens.unk_id)
        new_ids[kept_ids] = np.arange(len(kept_ids))
        for chunk in chunks:
            chunk[:] = new_ids[chunk]
        self._set_vocabulary([seen_tokens[token_id] for token_id in kept_ids])
        self._growing_ids = None

    def _set_vocabulary(self, tokens: list[str]) -> None:
        self._tokens = tokens
        # No text maps to a control token, so a literal "<s>" is an ordinary word.
        self._ids = {token: token_id for token_id, token in enumerate(tokens) if token_id >= len(_CONTROL_TOKENS)}

    def _get_segmenter(self) -> Segmenter:
        """The segmenter is not an attribute, because a tokenizer is pickled for other processes and MeCab cannot be."""
        if self._is_format_1:
            return get_format_1_segmenter(self._language, self._pretokenized)
        return get_segmenter(self._language, self._pretokenized)

    def _split_line(self, line: str) -> list[str]:
        segmenter = self._get_segmenter()
        if self._is_format_1:
            return segmenter.split(line)
        tokens = split_with_spacing(line, segmenter)
        if self.is_building_vocabulary:
            return tokens
        # Spacing that never occurred in training is omitted, and does not become an unknown word.
        return [token for token in tokens if token in self._ids or not is_spacing_token(token)]


def _get_token_text(token: str) -> str:
    return "" if is_spacing_token(token) else token
