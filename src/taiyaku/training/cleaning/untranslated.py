"""Detects untranslated pairs: targets that copy a source which the rest of the corpus would translate."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from taiyaku.text.languages import TextPair
from taiyaku.text.placeholders import mask_placeholders

MAX_TRANSLATED_COPY_RATE = 0.2  # a word that is copied to the target less often than this counts as translated
MAX_INCIDENTAL_COPY_SHARE = 0.1  # of the sample; above it, one translated word makes a copy untranslated
MIN_LOWERCASE_WORDS = 2  # in running text; names and symbols have fewer

# Kana, Han, Thai, Lao, Myanmar and Khmer are written without spaces, so each character counts as a word.
_UNSPACED_CHARACTERS = r"\u3041-\u30fa\u4e00-\u9fff\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[{_UNSPACED_CHARACTERS}]|[^\W{_UNSPACED_CHARACTERS}]{{2,}}")
_ACCELERATOR_MARKER = re.compile(r"[_~&]")  # as in "Sa_ve"
_WHITESPACE_DELIMITED_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?=[.,:;!?]?(?:\s|$))")
_UNSPACED_CLAUSE = re.compile(r"[\u3041-\u3096]{2}|[\u0e01-\u0e4e\u4e00-\u9fff]{12}|\w。")


class UntranslatedPairFilter:
    """Classifies identical pairs by how the other pairs of `sample` treat their words.

    "Save" is untranslated if other targets replace that word, and "Linux" is not if they keep it. A corpus within one
    language, such as en-US to en-GB, therefore keeps its identical pairs.
    """

    def __init__(self, sample: Sequence[TextPair]) -> None:
        self.sample = sample

    def is_untranslated(self, pair: TextPair) -> bool:
        source, target = pair
        return source == target and self._needs_translation(source, is_strict=self._has_many_copies)

    @cached_property
    def _has_many_copies(self) -> bool:
        copies = (source for source, target in self.sample if source == target)
        untranslated_count = sum(self._needs_translation(source, is_strict=False) for source in copies)
        return untranslated_count > MAX_INCIDENTAL_COPY_SHARE * len(self.sample)

    def _needs_translation(self, source: str, is_strict: bool) -> bool:
        words = _find_words(mask_placeholders(source).text)
        copy_rates = [self._copy_rates[word] for word in words if word in self._copy_rates]
        translated_count = sum(copy_rate < MAX_TRANSLATED_COPY_RATE for copy_rate in copy_rates)
        copied_count = len(copy_rates) - translated_count
        if translated_count > (0 if is_strict else len(words) / 2):
            return True
        if copied_count > len(words) / 2:
            return False
        return _is_running_text(source)

    @cached_property
    def _copy_rates(self) -> dict[str, float]:
        """For each source word of the non-identical pairs, the fraction of those pairs whose target has it too."""
        source_counts: Counter[str] = Counter()
        copy_counts: Counter[str] = Counter()
        for source, target in self.sample:
            if source != target:
                source_words = _find_words(source)
                source_counts.update(source_words)
                copy_counts.update(source_words & _find_words(target))
        return {word: copy_counts[word] / count for word, count in source_counts.items()}


def _find_words(text: str) -> set[str]:
    """Return the distinct words. Acronyms keep their case, so that "SUM" is distinct from "sum"."""
    words = _WORD.findall(_ACCELERATOR_MARKER.sub("", text))
    return {word if word.isupper() else word.lower() for word in words if word.isalpha()}


def _is_running_text(text: str) -> bool:
    lowercase_count = sum(word.islower() for word in _WHITESPACE_DELIMITED_WORD.findall(text))
    return lowercase_count >= MIN_LOWERCASE_WORDS or bool(_UNSPACED_CLAUSE.search(text))
