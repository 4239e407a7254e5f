"""Checks translations with a pretrained encoder, a trained model or both, and with the rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from taiyaku.api.texts import split_chunks, validate_pairs
from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.kernels.device_name import resolve_device_name
from taiyaku.quality.alignment_features import LAYER_NUMBERS
from taiyaku.quality.checker import check_translations, compute_lexical_similarities
from taiyaku.quality.encoder_checker import check_with_encoder, combine_verdicts
from taiyaku.quality.encoder_weights import DEFAULT_ENCODER, check_encoder_is_supported, load_checker_weights
from taiyaku.quality.results import Verdict
from taiyaku.quality.rules.consistency import find_inconsistencies
from taiyaku.quality.rules.pair import apply_pair_rules
from taiyaku.quality.rules.terms import check_terms
from taiyaku.quality.shifts import mark_shifts
from taiyaku.text.languages import LanguagePair, TextPair, check_language_codes, check_language_order
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX, PlaceholderSyntax
from taiyaku.translation.glossary import Glossary, GlossarySource, resolve_glossary
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.model import Model
    from taiyaku.inference.token_encoder import TokenEncoder


def check(
    sources: Iterable[str],
    translations: Iterable[str],
    source: str | None = None,
    target: str | None = None,
    *,
    model: "Model | None" = None,
    encoder: str | Path | None = None,
    glossary: GlossarySource | None = None,
    placeholders: Sequence[str] = (),
    device: str | None = None,
) -> list[Verdict]:
    """Rate the consecutive translations of one file without a reference, and locate their errors.

    `encoder` is `hf:OWNER/NAME` or a directory. Without `model` it defaults to LaBSE, which is downloaded once.
    """
    language_pair = resolve_checked_languages(model, source, target, encoder)
    patterns = (placeholders,) if isinstance(placeholders, str) else tuple(placeholders)
    checker = FileChecker(language_pair, model, encoder, resolve_glossary(glossary, language_pair), patterns, device)
    pairs = validate_pairs(sources, translations)
    return checker.check_pairs([LocatedPair(*pair, Location(number)) for number, pair in enumerate(pairs, 1)])


def resolve_checked_languages(
    model: "Model | None", source: str | None, target: str | None, encoder: str | Path | None
) -> LanguagePair:
    if model:
        if encoder is None:
            require_error_detector(model, source, target)
        return model.resolve_language_pair(source, target)
    if not (source and target):
        raise UserError("Without a model, give both languages, as in --source en --target ja.")
    check_language_codes(source, target)
    return LanguagePair(source, target)


@dataclass(frozen=True)
class FileChecker:
    """Besides each pair, it checks what only a whole file shows: shifted lines and inconsistent translations."""

    language_pair: LanguagePair
    model: "Model | None" = None
    encoder: str | Path | None = None
    glossary: Glossary | None = None
    placeholder_patterns: tuple[str, ...] = ()
    device: str | None = None

    def check_pairs(self, pairs: Sequence[LocatedPair]) -> list[Verdict]:
        check_language_order(pairs, *self.language_pair)
        syntaxes_by_name = {
            name: PlaceholderSyntax(name, self.placeholder_patterns)
            for name in {pair.placeholder_syntax for pair in pairs}
        }
        syntaxes = [syntaxes_by_name[pair.placeholder_syntax] for pair in pairs]
        locations = [pair.location for pair in pairs]
        if not pairs:
            return []
        verdicts, similarities = self._judge_pairs(pairs, syntaxes)
        verdicts = mark_shifts(verdicts, similarities, pairs, locations)
        for index, (pair, syntax) in enumerate(zip(pairs, syntaxes, strict=True)):
            verdict = apply_pair_rules(verdicts[index], pair, self.language_pair, syntax)
            if self.glossary:
                verdict = verdict.add_issues(check_terms(*pair, self.language_pair.target, self.glossary, syntax))
            verdicts[index] = verdict
        inconsistencies, is_flagged = find_inconsistencies(pairs, locations)
        for index, issue in inconsistencies.items():
            verdicts[index] = verdicts[index].add_issues([issue], is_flagged)
        return verdicts

    def _judge_pairs(
        self, pairs: Sequence[TextPair], syntaxes: list[PlaceholderSyntax]
    ) -> tuple[list[Verdict], np.ndarray]:
        """Return the verdicts before the rules, and the similarities that `mark_shifts` takes."""
        if self.model and self.encoder is None:
            similarities = compute_lexical_similarities(self.model.artifacts, self.language_pair, pairs)
            return _judge_with_model(self.model, self.language_pair, pairs), similarities
        encoder = load_encoder(str(self.encoder or DEFAULT_ENCODER), resolve_device_name(self.device))
        verdicts, similarities = check_with_encoder(
            encoder, load_checker_weights(), self.language_pair, pairs, syntaxes
        )
        if self.model and can_check(self.model, *self.language_pair):
            verdicts = list(map(combine_verdicts, verdicts, _judge_with_model(self.model, self.language_pair, pairs)))
        return verdicts, similarities


@lru_cache(maxsize=1)
def load_encoder(name: str, device: str) -> "TokenEncoder":
    from taiyaku.inference.token_encoder import build_token_encoder
    from taiyaku.interop.huggingface.bert import read_bert_encoder

    pretrained = read_bert_encoder(name, max(LAYER_NUMBERS))
    check_encoder_is_supported(name, pretrained)
    return build_token_encoder(pretrained, device)


def can_check(model: "Model", source: str | None, target: str | None) -> bool:
    return bool(model.artifacts.get_calibration(model.resolve_language_pair(source, target)).detector_weights)


def require_error_detector(model: "Model", source: str | None, target: str | None) -> None:
    if not can_check(model, source, target):
        raise UserError(
            "This model cannot check translations. That needs both directions and a finished training run: "
            "train with the default recipe, or add --set tasks.reverse=1 to another. `check` also runs with no model."
        )


def check_texts(
    model: "Model", sources: Iterable[str], translations: Iterable[str], source: str | None, target: str | None
) -> list[Verdict]:
    """Implements `Model.check`, whose verdict on a pair does not depend on the other pairs."""
    require_error_detector(model, source, target)
    language_pair = model.resolve_language_pair(source, target)
    pairs = validate_pairs(sources, translations)
    verdicts = _judge_with_model(model, language_pair, pairs)
    return [
        apply_pair_rules(verdict, pair, language_pair, DEFAULT_SYNTAX)
        for verdict, pair in zip(verdicts, pairs, strict=True)
    ]


def _judge_with_model(model: "Model", language_pair: LanguagePair, pairs: Sequence[TextPair]) -> list[Verdict]:
    verdicts = []
    for chunk in split_chunks([len(source) + len(translation) for source, translation in pairs]):
        with model.lock_backend():
            verdicts += check_translations(model.artifacts, model.backend, language_pair, pairs[chunk])
    return verdicts
