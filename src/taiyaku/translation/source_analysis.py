"""Selects the case and width that a model's vocabulary encodes best, and the spans to copy untranslated."""

import math
import re
import unicodedata
from functools import cached_property, lru_cache

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.text.entities import find_opaque_entities
from taiyaku.text.languages import LanguagePair, has_script_letter
from taiyaku.text.letter_case import LetterCase, detect_case, normalize_case, normalize_width
from taiyaku.text.passthrough import should_copy
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.text.placeholders import TAG_SENTINELS, FixedSpan

# Costs are in nats, under a Zipf distribution over the vocabulary.
MIN_CASE_GAIN_PER_WORD = 1.0  # a model that knows a phrase in title case keeps that form
LOWERCASE_PREFERENCE = 3.0  # words such as "Please" are more frequent with a capital only because they start sentences
UNKNOWN_TOKEN_COST = 20.0
MAX_LEARNED_TAG_RANK = 20  # by frequency. The synthetic examples of `data.slot_examples` alone rank far lower
MIN_WORDS_TO_DETECT_LANGUAGE = 4
MAX_TARGET_TOKEN_RATIO = 0.62  # of the token counts under the target's and the source's tokenizer
MAX_CACHED_CHARACTERS = 16384
MAX_CACHED_ENCODINGS = 64
_IDENTIFIER = re.compile(r"(?<![A-Za-z0-9_~])[A-Za-z0-9]*(?:[_~]+[A-Za-z0-9]+)+_*")
_SYNTAX_CHARACTER = re.compile(r"[\d%$<>{}\[\]@\\_~`]")


class SourceAnalyzer:
    """It caches what it derives from the vocabulary, so a model keeps it between calls. Threads may share it."""

    def __init__(self, artifacts: ModelArtifacts, language_pair: LanguagePair, syntax: PlaceholderSyntax) -> None:
        self.artifacts = artifacts
        self.language_pair = language_pair
        self.syntax = syntax
        self.source_tokenizer = artifacts.tokenizers[language_pair.source]
        self.target_tokenizer = artifacts.tokenizers[language_pair.target]
        self.is_raw_text = not artifacts.config.data.pretokenized
        self._is_copied = lru_cache(MAX_CACHED_CHARACTERS)(self._should_copy_character)
        # Several rules encode the same sentence in turn. The result must not be modified.
        self.encode_text = lru_cache(MAX_CACHED_ENCODINGS)(self._encode_text)

    def _encode_text(self, text: str) -> list[int]:
        return self.source_tokenizer.encode([text])[0]

    def is_untranslatable(self, sentence: str) -> bool:
        """Whether `sentence` has no letters of the source language, or is already in the target language."""
        if should_copy(sentence, self.language_pair.source, self.syntax):
            return True
        if not (self.is_raw_text and self.language_pair.is_translation):
            return False
        sentence = unicodedata.normalize("NFKC", sentence)
        word_count = sentence.count(" ") + 1
        if word_count < MIN_WORDS_TO_DETECT_LANGUAGE or sentence.isupper():
            return False
        source_length = len(self.encode_text(sentence))
        if source_length < 2 * word_count:
            return False
        [target_ids] = self.target_tokenizer.encode([sentence])
        is_spelled = self.artifacts.special_tokens.unk_id not in target_ids
        return is_spelled and len(target_ids) < MAX_TARGET_TOKEN_RATIO * source_length

    def normalize_spelling(self, sentence: str) -> tuple[str, LetterCase]:
        """Return the width and case variant that the vocabulary encodes best, and the case to restore afterwards."""
        if not self.is_raw_text:
            return sentence, "plain"
        if not sentence.isascii():
            narrow_sentence = normalize_width(sentence)
            if narrow_sentence != sentence and self._compute_cost(narrow_sentence) < self._compute_cost(sentence):
                sentence = narrow_sentence
        letter_case = detect_case(sentence, self.syntax)
        if letter_case == "plain":
            return sentence, letter_case
        truecased = normalize_case(sentence, self._get_usual_form, self.syntax)
        gain = self._compute_cost(sentence) - self._compute_cost(truecased)
        if gain < MIN_CASE_GAIN_PER_WORD * (sentence.count(" ") + 1):
            return sentence, letter_case
        return truecased, letter_case

    def _get_usual_form(self, word: str) -> str:
        costs = {form: self._compute_cost(form) + LOWERCASE_PREFERENCE for form in (word.upper(), word.capitalize())}
        costs[word] = self._compute_cost(word)
        return min(costs, key=costs.__getitem__)

    def _compute_cost(self, text: str) -> float:
        return float(self._token_costs[self.encode_text(text)].sum())

    @cached_property
    def _token_costs(self) -> np.ndarray:
        """Without a lexicon, ids stand in for frequency ranks, because vocabularies list frequent pieces first."""
        vocab_size = len(self.source_tokenizer)
        ranks = np.arange(vocab_size)
        if self.artifacts.lexicon and not self.artifacts.origin:
            ranks = self.artifacts.lexicon.get_frequency_ranks(self.language_pair.source)
        costs = np.log(ranks + 1) + math.log(math.log(vocab_size + 2))
        costs[self.artifacts.special_tokens.unk_id] = UNKNOWN_TOKEN_COST
        return costs

    @cached_property
    def has_learned_tags(self) -> bool:
        """Whether tags were common in training. Such a model positions them better than projection does."""
        lexicon = self.artifacts.lexicon
        tag_id = self.artifacts.special_tokens.placeholder_ids.get(TAG_SENTINELS[0])
        if lexicon is None or tag_id is None:
            return False
        return tag_id in lexicon.ids_by_frequency[self.language_pair.target][:MAX_LEARNED_TAG_RANK]

    def find_copied_spans(self, sentence: str) -> list[FixedSpan]:
        """Return identifiers, undecodable entities, words in a foreign script, and what the vocabulary cannot spell."""
        spans = []
        if "_" in sentence or "~" in sentence:
            spans += [match.span() for match in _IDENTIFIER.finditer(sentence)]
        if "&" in sentence and self.is_raw_text:
            spans += find_opaque_entities(sentence)
        copied_characters = "".join(filter(self._is_copied, set(sentence)))
        if copied_characters:
            run = f"[{re.escape(copied_characters)}]+"
            spans += [match.span() for match in re.finditer(f"{run}(?: {run})*", sentence)]
        return [FixedSpan(start, end, sentence[start:end]) for start, end in spans]

    def _should_copy_character(self, character: str) -> bool:
        return self._is_foreign(character) or self._is_unspellable(character)

    def _is_foreign(self, character: str) -> bool:
        """Latin letters occur in text of every script, so they are left to the model."""
        if character.isascii() or not character.isalpha() or has_script_letter(character, "en"):
            return False
        return should_copy(character, self.language_pair.source)

    def _is_unspellable(self, character: str) -> bool:
        if unicodedata.category(character) == "Co":  # a field marker, which is a placeholder already
            return False
        is_symbol = unicodedata.category(character)[0] == "S"
        is_lost_in_target = is_symbol and not self.target_tokenizer.can_spell(character)
        return is_lost_in_target or not self.source_tokenizer.can_spell(character)

    def find_syntax_spans(self, sentence: str) -> list[FixedSpan]:
        """Return the characters that `syntax_token_ids` would keep the model from writing."""
        return [FixedSpan(*match.span(), match[0]) for match in _SYNTAX_CHARACTER.finditer(sentence)]

    @cached_property
    def syntax_token_ids(self) -> tuple[int, ...]:
        """The target tokens from which a model could invent a number or a placeholder."""
        reserved_ids = set(self.artifacts.special_tokens.reserved_ids)
        ids = (token_id for token_id in range(len(self.target_tokenizer)) if token_id not in reserved_ids)
        return tuple(
            token_id for token_id in ids if _SYNTAX_CHARACTER.search(self.target_tokenizer.ids_to_tokens([token_id])[0])
        )
