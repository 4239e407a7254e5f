"""A subword tokenizer: SentencePiece with byte fallback and without normalization."""

import io
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import sentencepiece

from taiyaku.text.placeholders import SENTINEL_CHARACTERS, TAG_SENTINELS
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS, TokenIds

_SPACE_MARKER = "▁"
_REPLACEMENT_CHARACTER = "\ufffd"
# SentencePiece uses these two characters for a space and for invalid bytes. Literal ones are escaped as line
# separators, which `normalize_line` has removed from the text.
_ESCAPES = {_SPACE_MARKER: "\u2028", _REPLACEMENT_CHARACTER: "\u2029"}
_FIRST_BYTE_ID = len(DEFAULT_SPECIAL_TOKENS.reserved_ids)
_BYTE_IDS = range(_FIRST_BYTE_ID, _FIRST_BYTE_ID + 256)
_MIN_LINES_FOR_THREADS = 64
# The first piece of a word includes the preceding space, so "a <b>cat" is encoded as "a<b> cat".
_TAGS_BEFORE_WORD = re.compile(f"(?: |^)([{TAG_SENTINELS}]+)(?=[^\\W\u2e80-\U0003ffff])")


class SentencePieceTokenizer:
    special_tokens = DEFAULT_SPECIAL_TOKENS
    can_emit_unk = False
    file_extension = "model"

    def __init__(self, model_proto: bytes) -> None:
        self.model_proto = model_proto
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model_proto)
        # A format-1 model collapses runs of spaces, and was trained without escapes.
        self._is_lossless = self._processor.encode("a  a") != self._processor.encode("a a")

    @classmethod
    def train(cls, lines: list[str], model_type: str, vocab_size: int, has_word_spaces: bool) -> Self:
        """Train on `lines`. `vocab_size` is raised to fit all characters, and lowered to what the corpus supports."""
        lines = [_escape_text(line) for line in lines]
        character_count = len(set().union(*lines))
        model_file = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model_file,
            model_type=model_type,
            vocab_size=max(vocab_size, _BYTE_IDS.stop + character_count + 1),
            hard_vocab_limit=False,
            normalization_rule_name="identity",  # NFKC would rewrite ，７０％（２）
            remove_extra_whitespaces=False,
            byte_fallback=True,
            character_coverage=0.9998,
            required_chars=_SPACE_MARKER,  # `data.within_words` trains on single words, which contain no space
            max_sentence_length=2**20,
            add_dummy_prefix=has_word_spaces,
            user_defined_symbols=list(SENTINEL_CHARACTERS),
            pad_id=cls.special_tokens.pad_id,
            unk_id=cls.special_tokens.unk_id,
            bos_id=cls.special_tokens.bos_id,
            eos_id=cls.special_tokens.eos_id,
            num_threads=4,  # fixed, because the summation order decides near ties between pieces
            minloglevel=2,
        )
        return cls(model_file.getvalue())

    def can_spell(self, character: str) -> bool:
        return True

    def to_bytes(self) -> bytes:
        return self._processor.serialized_model_proto()

    def __len__(self) -> int:
        return len(self._processor)

    def encode(self, lines: list[str]) -> TokenIds:
        lines = [self._prepare_line(line) for line in lines]
        if len(lines) < _MIN_LINES_FOR_THREADS:
            return [self._processor.encode(line) for line in lines]
        return self._processor.encode(lines)

    def decode(self, ids: list[int], unk_replacements: Iterable[str] = ()) -> str:
        has_only_text_pieces = not ids or min(ids) >= _BYTE_IDS.stop  # joining them is faster than a library call
        text = "".join([self._pieces[index] for index in ids]) if has_only_text_pieces else self._processor.decode(ids)
        # A model can generate bytes that are invalid UTF-8, or that spell a line break.
        text = text.replace(_REPLACEMENT_CHARACTER, "")
        # A format-1 vocabulary may have no piece for a space, and then spells the marker in bytes.
        text = self._unescape_text(text.replace(_SPACE_MARKER, " "))
        return " ".join(text.splitlines()).strip()

    def tokenize(self, line: str) -> list[str]:
        [ids] = self.encode([line])
        return self.ids_to_tokens(ids)

    def ids_to_tokens(self, ids: list[int]) -> list[str]:
        """Of the byte tokens that spell one character, the last has that character as its text."""
        tokens = []
        pending_bytes = b""
        for token_id, piece in zip(ids, self._processor.id_to_piece(ids), strict=True):
            if token_id in _BYTE_IDS:
                pending_bytes += bytes([token_id - _FIRST_BYTE_ID])
                piece = pending_bytes.decode(errors="ignore")
            if piece:
                pending_bytes = b""
            tokens.append(self._unescape_text(piece.replace(_SPACE_MARKER, "")))
        return tokens

    def get_pieces(self) -> list[str]:
        """Return the vocabulary in SentencePiece's own spelling, by id."""
        return self._processor.id_to_piece(list(range(len(self))))

    @cached_property
    def _pieces(self) -> list[str]:
        return self.get_pieces()

    def _prepare_line(self, line: str) -> str:
        if not line.isprintable():  # sentinels are not printable
            line = _TAGS_BEFORE_WORD.sub(r"\1 ", line)
        return _escape_text(line.strip(" ")) if self._is_lossless else line

    def _unescape_text(self, text: str) -> str:
        if self._is_lossless and not text.isprintable():  # escapes are not printable
            for character, escape in _ESCAPES.items():
                text = text.replace(escape, character)
        return text


def _escape_text(text: str) -> str:
    for character, escape in _ESCAPES.items():
        text = text.replace(character, escape)
    return text
