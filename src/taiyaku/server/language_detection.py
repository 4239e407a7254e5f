"""Detects which of the served languages a text is in: by script, and by character n-grams within one script."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TypedDict

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from taiyaku.text.languages import compute_script_ratio, get_base_language, lacks_word_spaces
from taiyaku.text.placeholder_syntax import find_placeholders
from taiyaku.text.spans import replace_spans

SAMPLE_CHARACTERS = 2000
# A letter of an unspaced script counts as several, so that a product name does not make a Japanese sentence English.
_UNSPACED_LETTER_WEIGHT = 4
# Short strings are ambiguous, and a wrong guess of the target language would leave a text untranslated.
_MIN_PROBABILITY_TO_OVERRIDE = 0.8


class DetectedLanguage(TypedDict):
    """`confidence` is the percentage of the letters that are in the language's script."""

    confidence: int
    language: str


class LanguageDetector:
    def __init__(self, languages: Sequence[str]) -> None:
        self.languages = languages

    def rank_languages(self, texts: Sequence[str], preferred: Collection[str] = ()) -> list[DetectedLanguage]:
        """Return the likeliest language first. A `preferred` language wins unless the evidence against it is strong."""
        sample = " ".join(texts)[:SAMPLE_CHARACTERS]
        sample = replace_spans(sample, [((field.start, field.end), " ") for field in find_placeholders(sample)])
        ratios = {language: compute_script_ratio(sample, language) for language in self.languages}
        scores = {
            language: ratio * (_UNSPACED_LETTER_WEIGHT if lacks_word_spaces(language) else 1)
            for language, ratio in ratios.items()
        }
        best_score = max(scores.values())
        candidates = [language for language in self.languages if scores[language] == best_score]
        probabilities = self._compute_probabilities(sample, candidates) if best_score else {}

        def get_sort_key(language: str) -> tuple[float, bool, bool, float]:
            probability = probabilities.get(language, 0.0)
            return scores[language], probability >= _MIN_PROBABILITY_TO_OVERRIDE, language in preferred, probability

        ranking = sorted(self.languages, key=get_sort_key, reverse=True)
        return [{"confidence": round(100 * ratios[language]), "language": language} for language in ranking]

    def _compute_probabilities(self, text: str, candidates: list[str]) -> dict[str, float]:
        """Normalize over `candidates`. Return nothing if there is no choice to make."""
        if len(set(map(get_base_language, candidates))) < 2:
            return {}
        weights = dict(self._identifier.rank(text))
        probabilities = {language: weights.get(get_base_language(language), 0.0) for language in candidates}
        total = sum(weights.get(code, 0.0) for code in set(map(get_base_language, candidates)))
        return {language: weight / total for language, weight in probabilities.items()} if total else {}

    @cached_property
    def _identifier(self) -> LanguageIdentifier:
        return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
