"""Synthetic pairs that teach a model to copy placeholders and tags, which few corpora contain."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping

from taiyaku.models.lexicon import Lexicon
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.placeholders import SENTINEL_CHARACTERS, TAG_SENTINELS, VALUE_SENTINELS
from taiyaku.text.words import split_words
from taiyaku.tokenizers.base import Tokenizer

MIN_TRANSLATION_PROBABILITY = 0.3
VALUE_PROBABILITY = 0.7  # of replacing a word by a value placeholder; otherwise it is wrapped in tags
PLACEHOLDER_COUNT_CHOICES = [1, 1, 1, 2, 2, 3, 4]
# Placeholders are numbered in order of appearance, so the first ones need the most examples.
FIRST_SENTINEL_CHOICES = [0, 0, 0, 0, 0, 0, 2, 4]
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_CONTENT_WORD = re.compile(r"[^\W\u3040-\u309f]+")  # in Japanese, hiragana marks particles and inflection


def generate_placeholder_examples(
    pairs: Iterable[TextPair], language_pair: LanguagePair, tokenizers: Mapping[str, Tokenizer], lexicon: Lexicon
) -> Iterator[TextPair]:
    """Yield copies of `pairs` in which aligned words are replaced by a placeholder or wrapped in tags."""
    generator = random.Random(0)
    for source, target in pairs:
        if any(sentinel in source for sentinel in SENTINEL_CHARACTERS):
            continue
        aligned_words = _find_aligned_words(source, target, language_pair, tokenizers, lexicon)
        if not aligned_words:
            continue
        count = min(len(aligned_words), generator.choice(PLACEHOLDER_COUNT_CHOICES))
        aligned_words = generator.sample(aligned_words, count)
        first_index = generator.choice(FIRST_SENTINEL_CHOICES)
        value_sentinels = iter((VALUE_SENTINELS * 2)[first_index:])
        tag_sentinels = iter((TAG_SENTINELS * 2)[first_index:])
        for source_word, target_word in sorted(aligned_words, key=lambda words: source.index(words[0])):
            if generator.random() < VALUE_PROBABILITY:
                template = next(value_sentinels)
            else:
                template = next(tag_sentinels) + "{}" + next(tag_sentinels)
            source = source.replace(source_word, template.format(source_word))
            target = target.replace(target_word, template.format(target_word))
        yield source, target


def _find_aligned_words(
    source: str, target: str, language_pair: LanguagePair, tokenizers: Mapping[str, Tokenizer], lexicon: Lexicon
) -> list[TextPair]:
    """Return the whole words that occur once on each side and are each other's most probable translation."""
    source_language, target_language = language_pair
    [source_ids] = tokenizers[source_language].encode([source])
    [target_ids] = tokenizers[target_language].encode([target])
    # Numbers that a model fails to copy are masked at inference, so it must know a placeholder in their position too.
    numbers = _NUMBER.findall(source)
    aligned_words = [(number, number) for number in numbers if source.count(number) == target.count(number) == 1]
    if aligned_words:
        return aligned_words
    for source_id in source_ids:
        target_id = int(lexicon.candidate_ids[source_language][source_id, 0])
        is_aligned = (
            lexicon.probabilities[source_language][source_id, 0] > MIN_TRANSLATION_PROBABILITY
            and target_id in target_ids
            and lexicon.candidate_ids[target_language][target_id, 0] == source_id
        )
        if not is_aligned:
            continue
        [source_word] = tokenizers[source_language].ids_to_tokens([source_id])
        [target_word] = tokenizers[target_language].ids_to_tokens([target_id])
        if _is_unique_word(source_word, source, source_language) and _is_unique_word(
            target_word, target, target_language
        ):
            aligned_words.append((source_word, target_word))
    return aligned_words


def _is_unique_word(word: str, text: str, language: str) -> bool:
    return bool(_CONTENT_WORD.fullmatch(word)) and text.count(word) == 1 and word in split_words(text, language)
