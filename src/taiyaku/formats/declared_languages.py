"""Comparison of the languages that a bilingual file declares with the requested ones."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

from taiyaku.formats.base import ReaderOptions
from taiyaku.text.language_tags import compute_tag_distance, parse_language_tag
from taiyaku.text.languages import LanguagePair, compute_label_distance, find_language_labels
from taiyaku.utils.errors import UserError


def matches_direction(declared_pair: LanguagePair, options: ReaderOptions) -> bool:
    """Return whether `declared_pair` is from the source to the target. An empty code matches any language."""
    return _compute_pair_distance(declared_pair, options) is not None


@lru_cache(maxsize=64)
def find_direction(declared_pair: LanguagePair, options: ReaderOptions) -> Literal["forward", "backward"] | None:
    """Return the direction in which `declared_pair` is closer to the source and target; None if neither matches."""
    forward_distance = _compute_pair_distance(declared_pair, options)
    backward_distance = _compute_pair_distance(declared_pair.reversed(), options)
    if backward_distance is not None and (forward_distance is None or backward_distance < forward_distance):
        return "backward"
    return None if forward_distance is None else "forward"


def select_variants(codes: Sequence[str], options: ReaderOptions) -> tuple[int | None, int | None]:
    """Return the indices of the closest source and target among the languages of one multilingual entry."""
    source_index = next(iter(find_language_labels(codes, options.source)), None)
    other_codes = ["" if index == source_index else code for index, code in enumerate(codes)]
    return source_index, next(iter(find_language_labels(other_codes, options.target)), None)


def check_languages_occur(path: Path, declared_codes: Iterable[str], options: ReaderOptions) -> None:
    codes = sorted(declared_codes)
    if not find_language_labels(codes, options.source) or not find_language_labels(codes, options.target):
        raise make_language_error(path, codes, options)


def make_language_error(path: Path | str, declared_codes: Iterable[str], options: ReaderOptions) -> UserError:
    codes = [code for code in declared_codes if code]
    reason = (
        f"it is declared for {', '.join(codes)}. Check --source and --target" if codes else "it has no entries at all"
    )
    for language in (options.source, options.target):
        requested_tag = parse_language_tag(language).add_likely_subtags()
        has_language = any(parse_language_tag(code).language == requested_tag.language for code in codes)
        if has_language and not find_language_labels(codes, language):
            reason += f": {language} denotes the script {requested_tag.script}, and another script never matches"
    return UserError(f"{path} has no entries from {options.source} to {options.target}: {reason}.")


def _compute_pair_distance(declared_pair: LanguagePair, options: ReaderOptions) -> int | None:
    total_distance = 0
    for code, language in zip(declared_pair, (options.source, options.target), strict=True):
        distance = compute_label_distance(code, language) if code else 0
        if distance is None:  # a declared tag may have any variant, as in en-custom
            distance = compute_tag_distance(parse_language_tag(code), parse_language_tag(language))
        if distance is None:
            return None
        total_distance += distance
    return total_distance
