"""Source text that was copied instead of translated, and translated text that is doubled."""

import re
from collections.abc import Iterator
from itertools import groupby

import regex

from taiyaku.quality.results import ErrorSpan, make_span
from taiyaku.quality.rules.prose import UNSPACED_SCRIPTS, ZERO_WIDTH_CHARACTER
from taiyaku.text.languages import LanguagePair, compute_script_ratio, get_base_language

MIN_COPIED_WORDS = 5  # of a stretch inside a translation; shorter ones are mostly names and quoted labels
# In UTF-8. Shorter repetitions are often grammar ("die die") or, with a comma or in kana, style.
MIN_DOUBLED_BYTES = 6
MIN_DOUBLED_KANA_BYTES = 15
MIN_DOUBLED_CLAUSE_BYTES = 30
# Two characters count as a word in a script without word spaces.
_WORD = regex.compile(
    rf"[{UNSPACED_SCRIPTS}]{{1,2}}|(?:(?![{UNSPACED_SCRIPTS}])[\p{{L}}\p{{M}}{ZERO_WIDTH_CHARACTER}])+"
)
_WORD_START = rf"(?:(?<![\p{{L}}\p{{M}}])(?=\p{{L}})|(?=[{UNSPACED_SCRIPTS}]))"
_WORD_END = rf"(?:(?![\p{{L}}\p{{M}}])|(?<=[{UNSPACED_SCRIPTS}]))"
_DOUBLED_PHRASE = regex.compile(
    rf"{_WORD_START}([^\ufffc]{{2,400}}?)(?P<comma>[,、，])? ?(?P<copy>(?i:\1)){_WORD_END}", regex.DOTALL
)
_KANA_WORD = re.compile("[ぁ-ヿ]+")
_IDENTIFIER = re.compile(r"\S+[_:=]\w\S*")
_CODE_PUNCTUATION = re.compile(r"[=_\\]|\w[(\[]\w.*;")


def find_untranslated_text(
    translation: str, proses: tuple[str, str], language_pair: LanguagePair
) -> tuple[list[ErrorSpan], bool]:
    """Return the copied stretches, and whether they are certain enough to flag."""
    if get_base_language(language_pair.source) == get_base_language(language_pair.target):
        return [], False
    source_words, words = ([_normalize_word(match[0]) for match in _WORD.finditer(prose)] for prose in proses)
    spans = [match.span() for match in _WORD.finditer(proses[1])]
    if words and words == source_words:
        issue = make_span("untranslated", "translation", translation, (spans[0][0], spans[-1][1]))
        ordinary_words = [word for word in words if _is_ordinary_word(word)]
        # "Format" is German too, but no Latin word is Japanese.
        is_foreign_script = compute_script_ratio("".join(words), language_pair.target) < 0.5
        is_certain = (is_foreign_script or len(words) > 1) and not _IDENTIFIER.fullmatch(proses[1].strip())
        return [issue] if ordinary_words else [], is_certain

    source_phrases = set(_list_phrases(source_words))
    copied_indices = {
        index + offset
        for index, phrase in enumerate(_list_phrases(words))
        if phrase in source_phrases
        for offset in range(MIN_COPIED_WORDS)
    }
    issues = []
    for is_copied, run in groupby(range(len(words)), copied_indices.__contains__):
        indices = list(run)
        span = (spans[indices[0]][0], spans[indices[-1]][1])
        lowercase_count = sum(words[index] == words[index].lower() for index in indices)
        if is_copied and 2 * lowercase_count > len(indices) and not _CODE_PUNCTUATION.search(proses[1], *span):
            issues.append(make_span("untranslated", "translation", translation, span))
    return issues, True


def find_doubled_text(translation: str, proses: tuple[str, str]) -> Iterator[ErrorSpan]:
    """Yield each immediate repetition, unless the source has one too."""
    matches = list(filter(_is_unlikely_repetition, _DOUBLED_PHRASE.finditer(proses[1])))
    if matches and not _DOUBLED_PHRASE.search(proses[0]):
        for match in matches:
            yield make_span("repeated", "translation", translation, match.span("copy"))


def _is_unlikely_repetition(match: regex.Match[str]) -> bool:
    byte_count = len(match[1].encode())
    if match["comma"]:
        return byte_count >= MIN_DOUBLED_CLAUSE_BYTES
    return byte_count >= (MIN_DOUBLED_KANA_BYTES if _KANA_WORD.fullmatch(match[1]) else MIN_DOUBLED_BYTES)


def _normalize_word(word: str) -> str:
    return word.replace(ZERO_WIDTH_CHARACTER, "")


def _is_ordinary_word(word: str) -> bool:
    """False for a unit, an acronym and a name such as YouTube."""
    return len(word) > (2 if word.isascii() else 1) and word[1:] == word[1:].lower()


def _list_phrases(words: list[str]) -> list[tuple[str, ...]]:
    return [tuple(words[index : index + MIN_COPIED_WORDS]) for index in range(len(words) - MIN_COPIED_WORDS + 1)]
