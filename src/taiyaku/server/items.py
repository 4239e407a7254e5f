"""One item of `q`, as plain text or HTML: the texts that it needs translated, and its result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from taiyaku.formats.documents.html import parse_html_string
from taiyaku.memory.matches import Match, combine_matches
from taiyaku.translation.documents import translate_document
from taiyaku.translation.results import TranslationResult


class TranslatedItem(NamedTuple):
    text: str
    alternatives: list[str]
    missed_terms: list[str]
    warnings: list[str]
    match: Match | None = None


class TextItem:
    def __init__(self, text: str) -> None:
        self.texts = [text]

    def build_result(self, results: Mapping[str, TranslationResult]) -> TranslatedItem:
        result = results[self.texts[0]]
        alternatives = [alternative.text for alternative in result.n_best[1:]]
        return TranslatedItem(result.text, alternatives, result.missed_terms, result.warnings, result.match)


class HtmlItem:
    def __init__(self, html: str, target: str) -> None:
        self.document = parse_html_string(html, target)
        self.texts = [segment.text for segment in self.document.segments]

    def build_result(self, results: Mapping[str, TranslationResult]) -> TranslatedItem:
        """Alternative k uses hypothesis k of each segment, or the last hypothesis of a segment that has fewer."""
        rank_count = max((len(results[text].n_best) for text in self.texts), default=1)
        renderings = [self._render_rank(results, rank) for rank in range(rank_count)]
        html, warnings = renderings[0]
        alternatives = [alternative for alternative, _ in renderings[1:] if alternative != html]
        missed_terms = [term for text in self.texts for term in results[text].missed_terms]
        matches = [(text, results[text].match) for text in self.texts]
        match = matches[0][1] if len(matches) == 1 else combine_matches(matches)
        return TranslatedItem(html, alternatives, missed_terms, warnings, match)

    def _render_rank(self, results: Mapping[str, TranslationResult], rank: int) -> tuple[str, list[str]]:
        def select_results(texts: list[str], syntax: object) -> list[TranslationResult]:
            return [replace(results[text], text=results[text].get_ranked(rank).text) for text in texts]

        warnings: list[str] = []
        content = translate_document(self.document, select_results, report_warning=warnings.append)
        return content.decode(), warnings
