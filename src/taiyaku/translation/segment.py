"""One sentence on its way through the model: placeholders and terms go in as sentinels and come out as text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np

from taiyaku.memory.matches import Match
from taiyaku.text.languages import lacks_word_spaces
from taiyaku.text.placeholder_syntax import EMOJI_PATTERN
from taiyaku.text.placeholders import (
    TAG_SENTINELS,
    VALUE_SENTINELS,
    FixedSpan,
    Placeholder,
    find_tag_pairs,
    mask_placeholders,
    restore_placeholders,
)
from taiyaku.tokenizers.base import Tokenizer
from taiyaku.translation.source_analysis import SourceAnalyzer
from taiyaku.translation.tag_projection import TagInsertion, TagPair, extract_tag_pairs

_OUTER_TAGS = re.compile(f"([{TAG_SENTINELS}]*)([^{TAG_SENTINELS}]*)([{TAG_SENTINELS}]*)")
_OPENING_TAG = re.compile("<[^/].*(?<!/)>", re.DOTALL)
_SENTINEL_BOUNDARY = re.compile(rf"(?<=\w)(?=[{VALUE_SENTINELS}])|(?<=[{VALUE_SENTINELS}])(?=[\w{VALUE_SENTINELS}])")
_SPACE_BETWEEN_SENTINELS = re.compile(f"(?<=([{VALUE_SENTINELS}])) (?=([{VALUE_SENTINELS}]))")
_SPACE_AFTER_LEADING_TAGS = re.compile(f"^([{TAG_SENTINELS}]+) ")
_VALUE_SENTINELS = tuple(VALUE_SENTINELS)


@dataclass
class Segment:
    """The model sees only `masked_text`. Sentinels at its ends stay in `prefix` and `suffix`.

    `source_ids` is empty if there is nothing to translate. `biased_phrases` should appear in the translation.
    """

    sentence: str
    prefix: str
    masked_text: str
    suffix: str
    placeholders: list[Placeholder]
    tag_pairs: list[TagPair]
    tokenizer: Tokenizer
    source_ids: list[int]
    biased_phrases: list[str] = field(default_factory=list)
    matches: Sequence[Match] = ()  # the fuzzy matches that guide search, best first
    guide_scale: float = 1.0
    decoded_texts: dict[tuple[int, ...], str] = field(default_factory=dict)  # the detokenizer's cache, by target ids

    @classmethod
    def from_text(
        cls, sentence: str, analyzer: SourceAnalyzer, fixed_spans: Sequence[FixedSpan] = (), projects_tags: bool = False
    ) -> Self:
        """Tag pairs stay in the text if the model has learned them, unless `projects_tags` is set."""
        tokenizer = analyzer.source_tokenizer
        term_spans = [span for span in fixed_spans if span.is_term]
        spans = [*term_spans, *analyzer.find_copied_spans(sentence), *fixed_spans]
        masked = mask_placeholders(sentence, spans, analyzer.syntax)
        if not masked.placeholders:
            return cls(sentence, "", sentence, "", [], [], tokenizer, analyzer.encode_text(sentence))
        has_words = any(map(str.isalnum, masked.text))
        tag_pairs: list[TagPair] = []
        tag_count = sum(placeholder.sentinel in TAG_SENTINELS for placeholder in masked.placeholders)
        if (
            has_words
            and tag_count
            and (projects_tags or tag_count > len(TAG_SENTINELS) or not analyzer.has_learned_tags)
        ):
            masked, tag_pairs = extract_tag_pairs(masked)
        match = _OUTER_TAGS.fullmatch(masked.text)
        prefix, text, suffix = match.groups() if match else ("", masked.text, "")
        # Move a sentence-final emoji to `suffix` so that the model cannot reorder it.
        ends_with_value = has_words and text.endswith(_VALUE_SENTINELS)
        if ends_with_value and EMOJI_PATTERN.match(masked.placeholders[-1 - len(suffix)].text):
            suffix = text[-1] + suffix
            text = text[:-1]
        source_ids = analyzer.encode_text(text) if has_words else []
        return cls(sentence, prefix, text, suffix, masked.placeholders, tag_pairs, tokenizer, source_ids)

    def find_missing_placeholders(self, target_ids: list[int]) -> list[int]:
        """Return the source positions of the placeholders that `target_ids` lacks."""
        if not self.placeholders:
            return []
        remaining_counts = Counter(target_ids)
        positions = []
        for position, token_id in enumerate(self.source_ids):
            remaining_counts[token_id] -= 1
            if self.tokenizer.special_tokens.is_placeholder(token_id) and remaining_counts[token_id] < 0:
                positions.append(position)
        return positions

    def has_valid_tag_pairs(self, translation: str) -> bool:
        """Whether each pair in `masked_text` is in the masked `translation`: in order, nested and not newly empty."""
        source = self.prefix + self.masked_text + self.suffix
        translation = self.prefix + translation + self.suffix
        spans = []
        for opening_index, closing_index in find_tag_pairs(self.placeholders):
            opening = self.placeholders[opening_index].sentinel
            closing = self.placeholders[closing_index].sentinel
            start = translation.find(opening)
            end = translation.find(closing)
            had_words = any(map(_is_content, source[source.find(opening) : source.find(closing)]))
            if not 0 <= start < end or had_words != any(map(_is_content, translation[start:end])):
                return False
            spans.append((start, end))
        return not any(
            start < other_start < end < other_end for start, end in spans for other_start, other_end in spans
        )

    def list_unplaced_texts(self, target_ids: list[int]) -> list[str]:
        """Return the texts that attention would insert: all tag pairs, and the missing placeholders but not terms."""
        missing_counts = Counter(self.source_ids[position] for position in self.find_missing_placeholders(target_ids))
        texts = []
        for placeholder in reversed(self.placeholders):
            token_id = self.tokenizer.special_tokens.placeholder_ids[placeholder.sentinel]
            missing_counts[token_id] -= 1
            if missing_counts[token_id] >= 0 and not placeholder.is_term:
                texts.append(placeholder.text)
        pairs = list(self.tag_pairs)
        while pairs:
            pair = pairs.pop()
            texts += [pair.opening, pair.closing]
            pairs += pair.children
        return texts

    def needs_attention(self, target_ids: list[int]) -> bool:
        has_unknown_token = self.tokenizer.special_tokens.unk_id in target_ids
        return has_unknown_token or bool(self.tag_pairs or self.find_missing_placeholders(target_ids))

    def repair_hypothesis(self, target_ids: list[int], attention_TS: np.ndarray) -> tuple[list[int], list[str]]:
        """Return the ids with missing placeholders inserted by attention, and the source word for each UNK."""
        special_tokens = self.tokenizer.special_tokens
        term_ids = {
            special_tokens.placeholder_ids.get(placeholder.sentinel)
            for placeholder in self.placeholders
            if placeholder.is_term
        }
        attended_positions = attention_TS.argmax(1)
        token_groups = [[token_id] for token_id in target_ids]
        for source_position in self.find_missing_placeholders(target_ids):
            placeholder_id = self.source_ids[source_position]
            target_position = int(attention_TS[:, source_position].argmax())
            target_id = target_ids[target_position]
            is_replaceable = (
                attended_positions[target_position] == source_position
                and token_groups[target_position] == [target_id]
                and not special_tokens.is_placeholder(target_id)
            )
            if is_replaceable and (placeholder_id in term_ids or target_id == special_tokens.unk_id):
                token_groups[target_position] = [placeholder_id]
            elif placeholder_id not in term_ids:  # a term without a clear position is reported as missed instead
                token_groups[target_position].insert(-1, placeholder_id)
        unknown_positions = [
            attended_positions[position]
            for position, group in enumerate(token_groups)
            if special_tokens.unk_id in group
        ]
        source_tokens = self.tokenizer.tokenize(self.masked_text) if unknown_positions else []
        copied_words = [source_tokens[position] for position in unknown_positions]
        copied_words = ["" if word in special_tokens.placeholder_ids else word for word in copied_words]
        return [token_id for group in token_groups for token_id in group], copied_words

    def restore_token_labels(self, tokens: list[str]) -> list[str]:
        """Return `tokens` with each sentinel replaced by its text."""
        if not (self.placeholders and tokens):
            return tokens
        return restore_placeholders("\n".join(tokens), self.placeholders).split("\n")

    def fix_spacing(self, translation: str, language: str) -> str:
        if not self.placeholders:
            return translation
        has_word_spaces = not lacks_word_spaces(language)

        def separate_words(match: re.Match[str]) -> str:
            """A sentinel gets a space beside a word, unless the source has none there, as in "%d%%" or "%dx"."""
            neighbours = translation[match.start() - 1 : match.start() + 1]
            if neighbours in self.masked_text:
                return ""
            # In any language, these would merge with a masked number or name.
            would_merge = all(
                character in VALUE_SENTINELS or character.isdigit() or character.isascii() for character in neighbours
            )
            return " " if has_word_spaces or would_merge else ""

        translation = _SENTINEL_BOUNDARY.sub(separate_words, translation)
        translation = _SPACE_BETWEEN_SENTINELS.sub(
            lambda match: "" if match[1] + match[2] in self.masked_text else " ", translation
        )
        opening_sentinels = "".join(
            placeholder.sentinel for placeholder in self.placeholders if _OPENING_TAG.fullmatch(placeholder.text)
        )
        translation = _SPACE_AFTER_LEADING_TAGS.sub(r"\1", translation)
        if opening_sentinels:  # the tokenizer moves the space before an opening tag to after it
            translation = re.sub(f" ?([{opening_sentinels}]+) ", r" \1", translation).strip()
        if has_word_spaces and self.suffix.startswith(_VALUE_SENTINELS):
            translation += " "
        return translation

    def restore_text(self, translation: str, insertions: Sequence[TagInsertion] = ()) -> str:
        """Add `prefix` and `suffix`, replace the sentinels by their texts, and insert the projected tags."""
        text = self.prefix + translation + self.suffix
        if not (self.placeholders or insertions):
            return text
        boundaries = pairwise([0, *(insertion.offset for insertion in insertions), len(text)])
        first_part, *parts = self.restore_token_labels([text[start:end] for start, end in boundaries])
        return first_part + "".join(insertion.tag + part for insertion, part in zip(insertions, parts, strict=True))


def _is_content(character: str) -> bool:
    return not (character.isspace() or character in TAG_SENTINELS)
