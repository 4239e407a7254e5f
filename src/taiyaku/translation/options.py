"""The options of one call to the translation pipeline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from taiyaku.inference.sampling_options import SamplingOptions
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX, PlaceholderSyntax
from taiyaku.translation.glossary import Glossary

if TYPE_CHECKING:
    from taiyaku.memory.store import TranslationMemory


@dataclass(frozen=True)
class TranslationOptions:
    """`plain` is beam search alone: no repetition penalty, no reranking, and numbers are reported but not enforced."""

    beam_size: int
    plain: bool = False
    n_best: int = 1
    batch_size: int | None = None
    glossary: Glossary | None = None
    return_attention: bool = False
    return_log_probability: bool = False
    syntax: PlaceholderSyntax = DEFAULT_SYNTAX
    memories: "tuple[TranslationMemory, ...]" = ()  # later ones win
    sampling: SamplingOptions | None = None  # replaces beam search and reranking; `beam_size` is its sample count
    use_mbr: bool = False
