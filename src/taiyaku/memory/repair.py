"""Adapts a stored translation to a source that has the same wording, and refuses wherever grammar could change."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from taiyaku.memory.structure import Part, SegmentStructure, parse_structure
from taiyaku.text.accelerators import insert_accelerator
from taiyaku.text.dates import get_locale
from taiyaku.text.icu import is_icu_message
from taiyaku.text.languages import LanguagePair, get_base_language, lacks_word_spaces
from taiyaku.text.letter_case import detect_case, restore_case
from taiyaku.text.numbers import localize_number
from taiyaku.text.placeholder_syntax import PlaceholderSyntax, pair_tags
from taiyaku.text.spans import Span, replace_spans
from taiyaku.text.verification import verify_translation

MAX_COUNT_DIGITS = 18  # a longer number is an identifier, and has no plural category

_PUNCTUATION_CLASSES = str.maketrans({"。": ".", "।": ".", "：": ":", "！": "!", "？": "?", "؟": "?", "…": "..."})
_ENDINGS_BY_LANGUAGE = {
    "ja": {".": "。", "!": "！"},
    "zh": {".": "。", "!": "！", ":": "："},
    "hi": {".": "।"},
    "bn": {".": "।"},
    "hy": {".": "։"},
    "th": {".": ""},
    "fr": {":": "\xa0:", "!": "\xa0!"},
}
_LANGUAGES_WITH_CAPITALIZED_NOUNS = ("de", "lb")
_WORD = re.compile(r"[^\W\d_]+")
_ATTACHED_LETTERS = re.compile(r"(?:['’:-]?[^\W\d_]+)?")
_SEPARATOR_SWAP = str.maketrans(".,", ",.")
_REPEATED_SPACES = re.compile("  +")

type Replacement = tuple[Span, str]


class _UnsafeRepairError(Exception):
    """The difference between the two sources may need more than a rule can change."""


class MatchRepairer:
    """Repairs matches for one `source`."""

    def __init__(self, source: str, language_pair: LanguagePair, syntax: PlaceholderSyntax) -> None:
        self.source = source
        self.language_pair = language_pair
        self.language = get_base_language(language_pair.target)
        self.syntax = syntax
        self.new = parse_structure(source, syntax)
        self.wording = self.new.get_wording()

    def repair_target(self, stored_source: str, stored_target: str) -> str | None:
        """Return the translation of `source`, or None if its wording differs or the repair is not safe."""
        old = parse_structure(stored_source, self.syntax)
        if old.get_wording().lower() != self.wording.lower() or is_icu_message(self.source):
            return None
        target = parse_structure(stored_target, self.syntax, old.accelerator.marker if old.accelerator else "")
        try:
            body = replace_spans(target.body, [*self._replace_values(old, target), *self._replace_tags(old, target)])
            if old.tags and not self.new.tags:
                body = _REPEATED_SPACES.sub(" ", body).strip()
            text = self._restore_case(old, body) + self._select_ending(old, target)
            text = self._add_outer_tags(old, target, self._add_accelerator(old, target, text))
        except _UnsafeRepairError:
            return None
        return None if verify_translation(self.source, text, *self.language_pair, self.syntax) else text

    def _replace_values(self, old: SegmentStructure, target: SegmentStructure) -> Iterator[Replacement]:
        new_indices = []
        for index, part in _match_parts(old.values, self.new.values, target.values):
            new_value = self.new.values[index]
            text = new_value.text
            if part.kind == "number":
                text = self._format_number(old.values[index].text, new_value, part, target.body)
            yield (part.start, part.end), text
            new_indices.append(index)
        # `{a} {b}` may be translated as `{b} {a}`, but `%s %s` would then take its arguments in the wrong order.
        fields = [value for value in self.new.values if value.is_positional]
        if len(fields) > 1 and new_indices != sorted(new_indices):
            raise _UnsafeRepairError

    def _format_number(self, old_text: str, new_value: Part, target_value: Part, target_body: str) -> str:
        if new_value.text == old_text:
            return target_value.text
        following_text = target_body[target_value.end :]
        if self._affects_grammar(old_text, new_value, following_text):
            raise _UnsafeRepairError
        if target_value.text != old_text:
            return new_value.text.translate(_SEPARATOR_SWAP)
        if re.sub(r"\d", "", old_text) != re.sub(r"\d", "", new_value.text):
            raise _UnsafeRepairError  # the stored pair does not show how to write this separator
        return localize_number(new_value.text, *self.language_pair)

    def _affects_grammar(self, old_text: str, new_value: Part, following_text: str) -> bool:
        """Whether the words after a number in the translation may depend on its value."""
        if lacks_word_spaces(self.language):
            return following_text.startswith("つ") and len(new_value.text) > 1  # this counter ends at nine
        # A suffix that the translator added is an ordinal or a case ending: 1st, 1er, 3'te.
        suffix = _ATTACHED_LETTERS.match(following_text)
        if suffix and not self.new.body.startswith(suffix[0], new_value.end):
            return True
        if not _WORD.search(following_text):
            return False
        return self._get_plural_category(old_text) != self._get_plural_category(new_value.text)

    def _get_plural_category(self, number: str) -> str:
        is_count = number.isdecimal() and len(number) <= MAX_COUNT_DIGITS
        if not is_count:
            return "other" if get_locale(self.language).plural_form.tags <= {"one"} and number[0] > "1" else number
        return get_locale(self.language).plural_form(Decimal(number))

    def _replace_tags(self, old: SegmentStructure, target: SegmentStructure) -> Iterator[Replacement]:
        new_tags = self.new.tags
        if not new_tags:
            if 2 * len(pair_tags(tag.text for tag in old.tags)) < len(old.tags):
                raise _UnsafeRepairError  # a single tag may stand for a word or a line break
            yield from (((tag.start, tag.end), "") for tag in target.tags)
            return
        has_same_positions = old.get_wording(True).lower() == self.new.get_wording(True).lower()
        has_same_pairs = pair_tags(tag.text for tag in old.tags) == pair_tags(tag.text for tag in new_tags)
        if not (has_same_positions and has_same_pairs):
            raise _UnsafeRepairError
        for index, tag in _match_parts(old.tags, new_tags, target.tags):
            yield (tag.start, tag.end), new_tags[index].text

    def _restore_case(self, old: SegmentStructure, body: str) -> str:
        old_wording = old.get_wording()
        if old_wording == self.wording:
            return body
        if detect_case(self.wording) == "upper":
            if body.upper() != body.lower() and " " not in self.wording:
                raise _UnsafeRepairError  # one word in capitals is often a name, as POWER is a function's
            return restore_case(body, "upper", self.syntax)
        word_pairs = list(zip(_WORD.findall(old_wording), _WORD.findall(self.wording), strict=False))
        if any(old_word[1:] != new_word[1:] for old_word, new_word in word_pairs):
            raise _UnsafeRepairError  # US and us
        first_word = _WORD.match(body)
        if not word_pairs or not first_word or word_pairs[0][0] == word_pairs[0][1]:
            return body  # title case is a convention of the source language
        if word_pairs[0][1][0].isupper():
            return body[0].upper() + body[1:]
        is_name = first_word[0] in old_wording or not first_word[0][1:].islower()
        return body if is_name or self.language in _LANGUAGES_WITH_CAPITALIZED_NOUNS else body[0].lower() + body[1:]

    def _select_ending(self, old: SegmentStructure, target: SegmentStructure) -> str:
        old_ending, new_ending = (part.ending.strip().translate(_PUNCTUATION_CLASSES) for part in (old, self.new))
        if old_ending == new_ending:
            return target.ending
        endings = {old_ending, new_ending}
        is_single_word = " " not in self.wording and not lacks_word_spaces(self.language_pair.source)
        may_be_abbreviation = "." in endings and is_single_word
        has_own_ending = target.ending.strip().translate(_PUNCTUATION_CLASSES) not in ("", ".", old_ending)
        has_opening_mark = "!" in endings and self.language == "es"
        if "?" in endings or may_be_abbreviation or has_own_ending or has_opening_mark:
            raise _UnsafeRepairError
        if new_ending == "...":
            return self.new.ending
        if target.ending == "." and not old_ending and is_single_word:  # "Number" is translated as "Nr."
            return "." + new_ending
        return _ENDINGS_BY_LANGUAGE.get(self.language, {}).get(new_ending, new_ending)

    def _add_accelerator(self, old: SegmentStructure, target: SegmentStructure, text: str) -> str:
        accelerator = self.new.accelerator
        if accelerator is None:
            return text
        if "\t" in text:
            raise _UnsafeRepairError  # what follows the tab is a shortcut, which the model's path handles
        if target.accelerator and old.accelerator and old.accelerator.key.lower() == accelerator.key.lower():
            accelerator = accelerator._replace(key=target.accelerator.key)  # the translator's choice avoids clashes
        return insert_accelerator(text, accelerator, self.language_pair.target, self.syntax)

    def _add_outer_tags(self, old: SegmentStructure, target: SegmentStructure, text: str) -> str:
        if (old.prefix, old.suffix) == (self.new.prefix, self.new.suffix):
            return target.prefix + text + target.suffix
        return self.new.prefix + text + self.new.suffix


def _match_parts(old_parts: list[Part], new_parts: list[Part], target_parts: list[Part]) -> Iterator[tuple[int, Part]]:
    """Yield each of `target_parts` that occurs in `old_parts`, with its index there."""
    indices_by_text: dict[str, list[int]] = defaultdict(list)
    for index, part in enumerate(old_parts):
        indices_by_text[part.text].append(index)
    remaining_indices = {text: indices[::-1] for text, indices in indices_by_text.items()}
    for part in target_parts:
        is_localized = part.kind == "number" and part.text not in remaining_indices
        indices = remaining_indices.get(part.text.translate(_SEPARATOR_SWAP) if is_localized else part.text)
        if indices:
            yield indices.pop(), part
    for text, indices in indices_by_text.items():
        new_texts = {new_parts[index].text for index in indices}
        # Equal parts can be told apart only by their order, which only positional fields must keep.
        is_ambiguous = len(new_texts) > 1 and not old_parts[indices[0]].is_positional
        if new_texts != {text} and (remaining_indices[text] or is_ambiguous):
            raise _UnsafeRepairError
