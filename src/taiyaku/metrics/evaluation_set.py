"""The references, sources and tokenization that outputs are scored against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from taiyaku.text.languages import TextPair
from taiyaku.text.normalization import normalize_line
from taiyaku.text.words import split_words
from taiyaku.utils.errors import UserError

type Lines = Sequence[str]


@dataclass(frozen=True)
class EvaluationSet:
    """Each of `reference_sets` has one line per sentence. Only DROP uses the sources and `train_pairs`."""

    reference_sets: Sequence[Lines]
    language: str
    pretokenized: bool = False
    sources: Lines | None = None
    source_language: str | None = None
    train_pairs: Iterable[TextPair] | None = None

    @property
    def sentence_count(self) -> int:
        return len(self.reference_sets[0])

    def check_alignment(self, hypotheses: Lines) -> None:
        for references in self.reference_sets:
            _check_sentence_counts("hypotheses", hypotheses, references)
        if self.sources is not None:
            _check_sentence_counts("sources", self.sources, self.reference_sets[0])

    def tokenize(self, line: str) -> list[str]:
        """Return the words of a line in the target language, after normalization."""
        return split_words(normalize_line(line), self.language, self.pretokenized)


def _check_sentence_counts(name: str, lines: Lines, references: Lines) -> None:
    if isinstance(lines, str):
        raise UserError(f"{name} must be a list of sentences, got one string.")
    if isinstance(references, str):
        raise UserError("references, and each item of extra_references, must be a list of sentences, got one string.")
    if len(lines) != len(references):
        raise UserError(f"Got {len(lines)} {name} and {len(references)} references. The counts must be equal.")
    if len(references) == 0:
        raise UserError("There are no sentences to score.")
