"""The tokenizer interface and its special token ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from taiyaku.text.placeholders import SENTINEL_CHARACTERS

TokenIds = list[list[int]]  # one list per sentence, without BOS or EOS


@dataclass(frozen=True)
class SpecialTokens:
    """The ids may have any values and may coincide. `placeholder_ids` maps sentinel characters, and may be empty."""

    pad_id: int
    unk_id: int
    bos_id: int
    eos_id: int
    placeholder_ids: Mapping[str, int]

    @cached_property
    def reserved_ids(self) -> tuple[int, ...]:
        """All distinct special ids, sorted."""
        return tuple(sorted({self.pad_id, self.unk_id, self.bos_id, self.eos_id, *self.placeholder_ids.values()}))

    @cached_property
    def _placeholder_id_set(self) -> frozenset[int]:
        return frozenset(self.placeholder_ids.values())

    def is_placeholder(self, token_id: int) -> bool:
        return token_id in self._placeholder_id_set


class Prompt(NamedTuple):
    """The tokens that select a pretrained model's direction. They precede every source and every translation."""

    source_ids: tuple[int, ...] = ()
    target_ids: tuple[int, ...] = ()


# The ids of every vocabulary that taiyaku trains. Stored models depend on them.
DEFAULT_SPECIAL_TOKENS = SpecialTokens(
    pad_id=0,
    unk_id=1,
    bos_id=2,
    eos_id=3,
    placeholder_ids={sentinel: token_id for token_id, sentinel in enumerate(SENTINEL_CHARACTERS, start=4)},
)


class Tokenizer(Protocol):
    """The input of a tokenizer is a line after `normalize_line` and placeholder masking."""

    @property
    def special_tokens(self) -> SpecialTokens: ...

    @property
    def can_emit_unk(self) -> bool:
        """Whether `encode` can return `unk_id`, so that a model must be allowed to generate it."""

    @property
    def file_extension(self) -> str:
        """The extension of the file that holds `to_bytes()`, without a dot."""

    def __len__(self) -> int: ...

    def encode(self, lines: list[str]) -> TokenIds: ...

    def decode(self, ids: list[int], unk_replacements: Iterable[str] = ()) -> str:
        """Return the text of `ids`. Each `unk_id` takes the next of `unk_replacements`, or is omitted."""

    def tokenize(self, line: str) -> list[str]:
        """Return the text of each token that `encode` gives for `line`, including unknown words."""

    def ids_to_tokens(self, ids: list[int]) -> list[str]:
        """Return the text of each token, without spacing. It is empty for a token that only encodes spacing."""

    def can_spell(self, character: str) -> bool:
        """Whether a model can read and write `character`, as a token or by copying an unknown word."""

    def to_bytes(self) -> bytes: ...
