"""The public JSON forms of results, which the command line and the server share."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from taiyaku.memory.matches import Match
from taiyaku.text.languages import LanguagePair
from taiyaku.translation.results import AttentionMap, TranslationResult

if TYPE_CHECKING:
    from taiyaku.api.model import Model

type Json = dict[str, Any]


def serialize_translation(result: TranslationResult) -> Json:
    """The attention maps are left out; see `serialize_attention`."""
    return {
        "text": result.text,
        "score": result.score,
        "n_best": [{"text": scored_text.text, "score": scored_text.score} for scored_text in result.n_best],
        "missed_terms": result.missed_terms,
        "warnings": result.warnings,
        "log_probability": result.log_probability,
        "match": serialize_match(result.match),
    }


def serialize_match(match: Match | None) -> Json | None:
    if match is None:
        return None
    return {
        "source": match.source,
        "target": match.target,
        "similarity": match.similarity,
        "origin": match.origin,
        "kind": match.kind,
    }


def serialize_attention(attention: AttentionMap) -> Json:
    return {"source": attention.source, "target": attention.target, "weights": attention.weights}


def check_results(
    model: "Model", language_pair: LanguagePair, sources: Sequence[str], results: Sequence[TranslationResult]
) -> list[Json | None]:
    """Return each result's serialized verdict, or None if the model has no error detector."""
    if not model.can_check(*language_pair):
        return [None] * len(results)
    verdicts = model.check(sources, [result.text for result in results], *language_pair)
    return [asdict(verdict) for verdict in verdicts]
