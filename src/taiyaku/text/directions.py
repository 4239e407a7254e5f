"""Selects one of a model's directions from the languages that a user names."""

import operator
from collections.abc import Callable, Iterable, Sequence

from taiyaku.text.languages import LanguagePair, is_same_language
from taiyaku.utils.errors import UserError

MAX_LISTED_DIRECTIONS = 4  # a model with more has no default direction
MAX_LISTED_LANGUAGES = 30


def resolve_language_pair(
    language_pairs: Sequence[LanguagePair], source: str | None, target: str | None
) -> LanguagePair:
    """Return the first direction that matches the given languages, preferring exactly equal codes."""
    sources = list(dict.fromkeys(pair.source for pair in language_pairs))
    targets = list(dict.fromkeys(pair.target for pair in language_pairs))
    is_multilingual = len(language_pairs) > MAX_LISTED_DIRECTIONS
    for is_match in (operator.eq, is_same_language):
        matching_sources = _select_languages(sources, source, is_match)
        matching_targets = _select_languages(targets, target, is_match)
        matches = [
            pair for pair in language_pairs if pair.source in matching_sources and pair.target in matching_targets
        ]
        if is_multilingual and len(matches) > 1 and None in (source, target):
            raise UserError(f"This model has {len(language_pairs):,} directions. Give both --source and --target.")
        if matches:
            return matches[0]
    supported = ", ".join(f"{pair.source} to {pair.target}" for pair in language_pairs[:MAX_LISTED_DIRECTIONS])
    if is_multilingual:
        supported = f"from {_list_languages(sources)} to {_list_languages(targets)}"
    requested = f"{source or 'any language'} to {target or 'any language'}"
    raise UserError(f"This model translates {supported}, but not {requested}.")


def _select_languages(languages: Iterable[str], code: str | None, is_match: Callable[[str, str], bool]) -> set[str]:
    return {language for language in languages if code is None or is_match(code, language)}


def _list_languages(languages: list[str]) -> str:
    listed = ", ".join(languages[:MAX_LISTED_LANGUAGES])
    return (
        listed
        if len(languages) <= MAX_LISTED_LANGUAGES
        else f"{listed} and {len(languages) - MAX_LISTED_LANGUAGES} more"
    )
