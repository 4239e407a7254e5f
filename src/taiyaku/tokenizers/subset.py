"""A tokenizer restricted to some of its tokens, which are renumbered from 0."""

from collections.abc import Iterable

import numpy as np

from taiyaku.tokenizers.base import SpecialTokens, TokenIds, Tokenizer


class SubsetTokenizer:
    """`kept_ids` is sorted and includes the reserved ids. `id_map` maps a full id to its new id, or to UNK's."""

    def __init__(self, tokenizer: Tokenizer, kept_ids: np.ndarray) -> None:
        self.tokenizer = tokenizer
        self.kept_ids = kept_ids
        self.can_emit_unk = tokenizer.can_emit_unk
        self.file_extension = tokenizer.file_extension
        full_tokens = tokenizer.special_tokens
        self.id_map = np.full(len(tokenizer), np.searchsorted(kept_ids, full_tokens.unk_id), np.int32)
        self.id_map[kept_ids] = np.arange(len(kept_ids))
        new_ids = self.id_map.tolist()
        self.special_tokens = SpecialTokens(
            pad_id=new_ids[full_tokens.pad_id],
            unk_id=new_ids[full_tokens.unk_id],
            bos_id=new_ids[full_tokens.bos_id],
            eos_id=new_ids[full_tokens.eos_id],
            placeholder_ids={sentinel: new_ids[token_id] for sentinel, token_id in full_tokens.placeholder_ids.items()},
        )

    def __len__(self) -> int:
        return len(self.kept_ids)

    def encode(self, lines: list[str]) -> TokenIds:
        return [self.id_map[ids].tolist() for ids in self.tokenizer.encode(lines)]

    def decode(self, ids: list[int], unk_replacements: Iterable[str] = ()) -> str:
        return self.tokenizer.decode(self.kept_ids[ids].tolist(), unk_replacements)

    def tokenize(self, line: str) -> list[str]:
        return self.tokenizer.tokenize(line)

    def ids_to_tokens(self, ids: list[int]) -> list[str]:
        return self.tokenizer.ids_to_tokens(self.kept_ids[ids].tolist())

    def can_spell(self, character: str) -> bool:
        return self.tokenizer.can_spell(character)

    def to_bytes(self) -> bytes:
        return self.tokenizer.to_bytes() + self.kept_ids.tobytes()
