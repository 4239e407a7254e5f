"""A pretrained checkpoint's tokenizer: SentencePiece for the pieces, and the checkpoint's own table for their ids."""

import base64
import json
import re
import unicodedata
from collections.abc import Iterable
from itertools import dropwhile
from typing import Self

import sentencepiece

from taiyaku.tokenizers.base import SpecialTokens, TokenIds

SPACE_MARKER = "▁"
_UNKNOWN_CHARACTER = "\U0010fffd"
_WORD_START = re.compile(r"(?<=[^\s(\[{\"'„“‚‘«‹/=\u2e80-\U0003ffff])$")


class PretrainedTokenizer:
    """`vocabulary` lists the piece of each id. A control token or an unused row has the empty piece.

    `added_characters` are tokens that SentencePiece does not know: the sentinels, and what fine-tuning added.
    """

    can_emit_unk = True
    file_extension = "json"

    def __init__(
        self, model: bytes, vocabulary: list[str], special_tokens: SpecialTokens, added_characters: str
    ) -> None:
        self.model_proto = model
        self.vocabulary = vocabulary
        self.special_tokens = special_tokens
        self.added_characters = added_characters
        self._ids = {piece: token_id for token_id, piece in enumerate(vocabulary) if piece}
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._added_pattern = re.compile(f"([{re.escape(added_characters)}])")

    def __len__(self) -> int:
        return len(self.vocabulary)

    def _split_pieces(self, line: str) -> list[str]:
        parts = self._added_pattern.split(line)
        pieces = self._processor.encode(parts[0], out_type=str)
        for index in range(1, len(parts), 2):
            previous_text, character, text = parts[index - 1 : index + 2]
            # A sentinel stands for a whole word, so like that word's piece it includes the space before it.
            if previous_text.endswith(" ") and character not in self.special_tokens.placeholder_ids:
                pieces.append(SPACE_MARKER)
            pieces += [character, *self._split_continuation(text)]
        return pieces

    def _split_continuation(self, text: str) -> list[str]:
        """SentencePiece would add a space before `text`. A leading unknown character takes that space instead."""
        pieces = self._processor.encode(_UNKNOWN_CHARACTER + text, out_type=str)
        pieces = [piece.replace(_UNKNOWN_CHARACTER, "") for piece in dropwhile(SPACE_MARKER.__eq__, pieces)]
        return list(filter(None, pieces))

    def encode(self, lines: list[str]) -> TokenIds:
        unk_id = self.special_tokens.unk_id
        return [[self._ids.get(piece, unk_id) for piece in self._split_pieces(line)] for line in lines]

    def tokenize(self, line: str) -> list[str]:
        return [piece.replace(SPACE_MARKER, "") for piece in self._split_pieces(line)]

    def ids_to_tokens(self, ids: list[int]) -> list[str]:
        return [self.vocabulary[token_id].replace(SPACE_MARKER, "") for token_id in ids]

    def decode(self, ids: list[int], unk_replacements: Iterable[str] = ()) -> str:
        copies = iter(unk_replacements)
        text = ""
        for token_id in ids:
            if self.special_tokens.is_placeholder(token_id) and _WORD_START.search(text[-1:]):
                text += " "
            text += next(copies, "") if token_id == self.special_tokens.unk_id else self.vocabulary[token_id]
        return " ".join(text.replace(SPACE_MARKER, " ").split())

    def can_spell(self, character: str) -> bool:
        """Normalization rewrites some characters. That suits punctuation such as …, but it corrupts ™ and ²."""
        [ids] = self.encode([character])
        if self.special_tokens.unk_id in ids:
            return False
        return unicodedata.category(character)[0] in "PZC" or self.decode(ids) == character

    def add_characters(self, characters: str) -> Self:
        """Return a tokenizer with a new last id for each character.

        The id of a character that it can already spell stays unused, so the pieces that contain it are not split.
        """
        new_pieces = ["" if self.can_spell(character) else character for character in characters]
        added_characters = self.added_characters + "".join(new_pieces)
        return type(self)(self.model_proto, self.vocabulary + new_pieces, self.special_tokens, added_characters)

    def get_pieces(self) -> list[str]:
        """Return a distinct piece for each id."""
        special_tokens = self.special_tokens
        names = {special_tokens.pad_id: "<pad>", special_tokens.unk_id: "<unk>", special_tokens.eos_id: "</s>"}
        names |= {token_id: piece for piece, token_id in self._ids.items()}  # a repeated piece names its last id
        return [names.get(token_id, f"<control{token_id}>") for token_id in range(len(self))]

    def to_bytes(self) -> bytes:
        special_tokens = self.special_tokens
        content = {
            "sentencepiece_model": base64.b64encode(self.model_proto).decode(),
            "vocabulary": self.vocabulary,
            "added_characters": self.added_characters,
            "pad_id": special_tokens.pad_id,
            "unk_id": special_tokens.unk_id,
            "bos_id": special_tokens.bos_id,
            "eos_id": special_tokens.eos_id,
            "placeholder_ids": dict(special_tokens.placeholder_ids),
        }
        return json.dumps(content, ensure_ascii=False).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        stored = json.loads(content)
        special_tokens = SpecialTokens(
            pad_id=stored["pad_id"],
            unk_id=stored["unk_id"],
            bos_id=stored["bos_id"],
            eos_id=stored["eos_id"],
            placeholder_ids=stored["placeholder_ids"],
        )
        model = base64.b64decode(stored["sentencepiece_model"])
        return cls(model, stored["vocabulary"], special_tokens, stored["added_characters"])
