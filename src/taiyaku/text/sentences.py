"""Sentence splitting and joining."""

import re
from collections.abc import Iterable
from itertools import pairwise

from taiyaku.text.abbreviations import mask_abbreviations
from taiyaku.text.languages import get_base_language, lacks_word_spaces
from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    PlaceholderMatch,
    PlaceholderSyntax,
    find_placeholders,
    is_closing_tag,
)
from taiyaku.text.spans import replace_spans

_WINDOW_CHARACTERS = 4000  # the length of one call to sentencex
_TERMINATOR_BEFORE_WORD = re.compile(r"[.!?。．！？｡…؟۔।॥։።။។\n].*\w", re.DOTALL)
# The periods in ３．５, photo.JPG and a list item's "1." do not end a sentence.
_NON_TERMINAL_PERIOD = re.compile(r"(?<=\d)．(?=\d)|(?<=[A-Za-z0-9])\.(?=[A-Z]{2})|(?:(?<=^\d)|(?<=^\d\d))[.．]")
# A Japanese sentence that continues after a quotation, as in 「はい。」と言った。
_QUOTATION_CONTINUATION = re.compile(
    r"(?<=[」』）)])(?:[とのをがはにも、，]|など)|って|(?<=[！？!?])と[言思聞尋叫い、]"
)
_CLAUSE_BOUNDARY = re.compile(r"[,;:.!?]\s|[、，；：。！？—]")
_WORD_BOUNDARY = re.compile(r"\s")
_CHARACTER_BOUNDARY = re.compile(r".", re.DOTALL)


def split_sentences(text: str, language: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> list[str]:
    """Return the stripped sentences of `text`; none if it is blank."""
    if len(text) <= _WINDOW_CHARACTERS and not _TERMINATOR_BEFORE_WORD.search(text):
        return [sentence] if (sentence := text.strip()) else []
    matches = find_placeholders(text, syntax)
    offsets = _adjust_boundaries(text, matches, _detect_boundaries(text, matches, language))
    sentences = (text[start:end].strip() for start, end in pairwise([0, *offsets, len(text)]))
    return [sentence for sentence in sentences if sentence]


def split_near_midpoint(sentence: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> tuple[str, str]:
    """Split at a clause, word or character boundary, in that order of preference, but never inside a placeholder.

    The second part is empty if there is no such boundary.
    """
    sentence = sentence.strip()
    length = len(sentence)
    forbidden_offsets = _get_interior_offsets(find_placeholders(sentence, syntax))
    for boundary, margin in ((_CLAUSE_BOUNDARY, length // 4), (_WORD_BOUNDARY, length // 8), (_CHARACTER_BOUNDARY, 0)):
        offsets = [
            match.end()
            for match in boundary.finditer(sentence)
            if margin < match.end() < length - margin and match.end() not in forbidden_offsets
        ]
        if offsets:
            best_offset = min(offsets, key=lambda offset: abs(2 * offset - length))
            return sentence[:best_offset].rstrip(), sentence[best_offset:].lstrip()
    return sentence, ""


def join_sentences(sentences: Iterable[str], language: str) -> str:
    # Thai and Lao have no spaces between words, but do have them between sentences.
    has_sentence_spaces = not lacks_word_spaces(language) or get_base_language(language) in ("th", "lo")
    separator = " " if has_sentence_spaces else ""
    return separator.join(filter(None, sentences))


def _detect_boundaries(text: str, matches: list[PlaceholderMatch], language: str) -> list[int]:
    """Return the start offset of each sentence after the first, according to sentencex."""
    from sentencex import get_sentence_boundaries

    # A tag becomes spaces and any other placeholder one word, so that its punctuation ends no sentence.
    fillers = (((match.start, match.end), (" " if match.kind == "tag" else "X") * len(match.text)) for match in matches)
    masked_text = mask_abbreviations(_NON_TERMINAL_PERIOD.sub("0", replace_spans(text, fillers)), language)
    offsets = []
    window_start = 0
    while window_start < len(text):
        window_end = window_start + _WINDOW_CHARACTERS
        boundaries = get_sentence_boundaries(get_base_language(language), masked_text[window_start:window_end])
        window_offsets = [window_start + boundary["start_index"] for boundary in boundaries[1:]]
        offsets += window_offsets
        # The next window starts at the last, possibly truncated, sentence if that advances by half a window.
        if window_offsets and window_end < len(text) and window_offsets[-1] > window_end - _WINDOW_CHARACTERS // 2:
            window_start = window_offsets[-1]
        else:
            window_start = window_end
    return offsets


def _adjust_boundaries(text: str, matches: list[PlaceholderMatch], offsets: list[int]) -> list[int]:
    forbidden_offsets = _get_interior_offsets(matches)
    opening_tag_starts = {
        match.end: match.start for match in matches if match.kind == "tag" and not is_closing_tag(match.text)
    }
    adjusted_offsets = set()
    for offset in offsets:
        if offset in forbidden_offsets or _QUOTATION_CONTINUATION.match(text, offset):
            continue
        while offset in opening_tag_starts:  # an opening tag belongs to the sentence that follows it
            offset = opening_tag_starts[offset]
        adjusted_offsets.add(offset)
    return sorted(adjusted_offsets)


def _get_interior_offsets(matches: Iterable[PlaceholderMatch]) -> set[int]:
    return {offset for match in matches for offset in range(match.start + 1, match.end)}
