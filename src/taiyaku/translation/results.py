"""What translating returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from taiyaku.memory.matches import Match


@dataclass(frozen=True)
class AttentionMap:
    """`weights[j][i]` is the attention of target token j to source token i."""

    source: list[str]
    target: list[str]
    weights: list[list[float]]

    def replace_characters(self, table: Mapping[int, str]) -> "AttentionMap":
        source = [token.translate(table) for token in self.source]
        target = [token.translate(table) for token in self.target]
        return AttentionMap(source, target, self.weights)


@dataclass(frozen=True)
class ScoredText:
    text: str
    score: float


@dataclass
class TranslationResult:
    """One text's result. `n_best` starts with `text`. `attention` has one map per sentence, if it was requested.

    `warnings` names each number, placeholder or accelerator that `text` fails to keep. `match` is the translation
    memory's entry that was reused, or that guided the model. `log_probability` is the model's, summed over the
    sentences that it translated. It is None if there are none, or if it was not requested.
    """

    text: str
    score: float
    n_best: list[ScoredText]
    missed_terms: list[str] = field(default_factory=list)
    attention: list[AttentionMap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    match: Match | None = None
    log_probability: float | None = None

    def get_ranked(self, rank: int) -> ScoredText:
        """Return the translation at `rank`, or the last one if there are fewer."""
        return self.n_best[min(rank, len(self.n_best) - 1)]


def make_result(scored_texts: list[ScoredText], parts: Iterable[TranslationResult] = ()) -> TranslationResult:
    """Keep the first of any equal texts, and collect the reports of the `parts` that they were built from."""
    distinct: dict[str, ScoredText] = {}
    for scored_text in scored_texts:
        distinct.setdefault(scored_text.text, scored_text)
    result = TranslationResult(scored_texts[0].text, scored_texts[0].score, list(distinct.values()))
    for part in parts:
        result.missed_terms += part.missed_terms
        result.attention += part.attention
        result.warnings += part.warnings
        if part.log_probability is not None:
            result.log_probability = (result.log_probability or 0.0) + part.log_probability
    return result


def copy_repeated_results(results: Iterable[TranslationResult]) -> list[TranslationResult]:
    """Return `results` with a copy for each later occurrence of an object, so that a caller may change any one."""
    distinct_results: dict[int, TranslationResult] = {}
    for result in results:
        distinct_result = replace(result) if id(result) in distinct_results else result
        distinct_results[id(distinct_result)] = distinct_result
    return list(distinct_results.values())
