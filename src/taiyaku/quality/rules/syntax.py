"""Placeholders, tags, URLs and accelerators that differ between a source and its translation."""

import re
import unicodedata
from collections.abc import Iterator

from taiyaku.quality.results import ErrorKind, ErrorSpan, make_span, make_whole_span
from taiyaku.text.icu import expand_message, is_icu_message, list_sentences
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholder_syntax import EMOJI_PATTERN, PlaceholderMatch, PlaceholderSyntax, find_placeholders
from taiyaku.text.verification import Problem, verify_translation
from taiyaku.utils.errors import UserError

_URL = re.compile(r"[a-z]+://|www\.|mailto:|[^@\s]+@")
_KINDS: dict[str, ErrorKind] = {"placeholder_order": "placeholder", "tag_order": "tag", "accelerator": "accelerator"}
# A string of strftime fields, which each locale chooses for itself.
_DATE_FORMAT = re.compile(r"(?=.*%[-_0]?[YyHMBbIA](?![A-Za-z]))(?:%[-_0]?[A-Za-z]|[^\w%])+")


def check_syntax(
    source: str, translation: str, language_pair: LanguagePair, syntax: PlaceholderSyntax
) -> Iterator[ErrorSpan]:
    if is_icu_message(source):
        yield from _check_icu_message(source, translation, language_pair)
        return
    if syntax.dialect != "c" and _DATE_FORMAT.fullmatch(source):
        return
    problems = verify_translation(source, translation, *language_pair, syntax)
    if not problems:
        return
    texts = {"source": source, "translation": translation}
    placeholders = {
        (side, (match.start, match.end)): match
        for side, text in texts.items()
        for match in find_placeholders(text, syntax)
    }
    for problem in problems:
        kind = _KINDS.get(problem.kind)
        if problem.kind in ("placeholder_lost", "placeholder_invented"):
            kind = _classify_placeholder(problem, placeholders[problem.side, problem.span], source, translation)
        if kind:
            yield make_span(kind, problem.side, texts[problem.side], problem.span, problem.message)


def _classify_placeholder(
    problem: Problem, placeholder: PlaceholderMatch, source: str, translation: str
) -> ErrorKind | None:
    """Return None for a literal, such as a file name, that is added or only set off differently."""
    if placeholder.kind != "literal":
        return "tag" if placeholder.kind == "tag" else "placeholder"
    is_url = bool(_URL.match(placeholder.text))
    if is_url and problem.side == "translation":
        return None if placeholder.text in source else "url"
    if problem.side == "translation":
        return None
    is_kept = _normalize_literal(placeholder.text) in _normalize_literal(translation)
    is_repeated = source.count(placeholder.text) > 1 and not EMOJI_PATTERN.match(placeholder.text)
    if is_kept and not is_repeated:
        return None
    return "url" if is_url else "placeholder"


def _normalize_literal(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\ufe0f", "")


def _check_icu_message(source: str, translation: str, language_pair: LanguagePair) -> Iterator[ErrorSpan]:
    """Languages have different branches, so only the sets of arguments are compared."""
    try:
        expected = _list_icu_arguments(source, language_pair.source)
    except UserError:
        return
    try:
        actual = _list_icu_arguments(translation, language_pair.target)
    except UserError as error:
        yield make_whole_span("placeholder", "translation", translation, str(error))
        return
    for argument in sorted(expected - actual):
        yield make_whole_span("placeholder", "source", source, f"The translation lacks {argument!r}.")
    for argument in sorted(actual - expected):
        yield make_whole_span("placeholder", "translation", translation, f"The translation has an extra {argument!r}.")


def _list_icu_arguments(text: str, language: str) -> set[str]:
    sentences = list_sentences(expand_message(text, language))
    matches = (match for sentence in sentences for match in find_placeholders(sentence, PlaceholderSyntax("icu")))
    return {match.text.replace(",#}", "}") for match in matches if match.kind != "literal"}
