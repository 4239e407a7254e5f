"""Text in, text out. The command line, the server, validation and experiments all translate through this pipeline.

A text is one string, or an ICU message of several. A string has cells, and a cell has sentences. A translation memory
is consulted at each of these levels, the largest first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.schema import get_max_input_length
from taiyaku.inference.backend import InferenceBackend
from taiyaku.memory.matches import combine_matches
from taiyaku.text.icu import Selector, build_message, expand_message, is_icu_message, list_sentences
from taiyaku.text.languages import LanguagePair
from taiyaku.text.letter_case import LetterCase
from taiyaku.text.placeholder_syntax import find_placeholders
from taiyaku.text.sentences import join_sentences, split_near_midpoint, split_sentences
from taiyaku.text.strings import StringTemplate
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.results import ScoredText, TranslationResult, copy_repeated_results, make_result
from taiyaku.translation.segment import Segment
from taiyaku.translation.sentence_translator import SentenceTranslator
from taiyaku.translation.source_analysis import SourceAnalyzer
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.translation.reuse import MemoryReuse

MAX_PLACEHOLDERS_PER_SENTENCE = 200


@dataclass
class _Sentences:
    """The distinct sentences of one call. Each is either waiting for the model or has its result."""

    segments: dict[str, Segment] = field(default_factory=dict)
    letter_cases: list[LetterCase] = field(default_factory=list)
    results: dict[str, TranslationResult] = field(default_factory=dict)


class TranslationPipeline:
    def __init__(
        self,
        artifacts: ModelArtifacts,
        backend: InferenceBackend,
        language_pair: LanguagePair,
        options: TranslationOptions,
        analyzer: SourceAnalyzer | None = None,
    ) -> None:
        """Pass the `analyzer` of `language_pair` and `options.syntax` to keep its caches between pipelines."""
        self.backend = backend
        self.language_pair = language_pair
        self.options = options
        self.is_raw_text = not artifacts.config.data.pretokenized
        self.max_input_length = get_max_input_length(artifacts.config.data.max_length)
        self.analyzer = analyzer or SourceAnalyzer(artifacts, language_pair, options.syntax)
        self.sentence_translator = SentenceTranslator(artifacts, backend, language_pair, options, self.analyzer)
        self.memory = _create_memory_reuse(language_pair, options) if options.memories else None

    def translate(self, texts: Sequence[str]) -> list[TranslationResult]:
        """Return one result per text. Each distinct sentence is translated once."""
        messages = [self._parse_message(text) for text in texts]
        strings = [
            string for message in messages if not isinstance(message, UserError) for string in list_sentences(message)
        ]
        string_results = self._translate_strings(list(dict.fromkeys(strings)))
        return copy_repeated_results(
            self._build_result(text, message, string_results) for text, message in zip(texts, messages, strict=True)
        )

    def _parse_message(self, text: str) -> str | Selector | UserError:
        if text.isspace():
            return "".join(character for character in text if character in "\r\n")
        if "{" not in text or not is_icu_message(text):
            return text
        if self.memory and self.memory.find_result(text):
            return text
        try:
            return expand_message(text, self.language_pair.target)
        except UserError as error:
            return error

    def _build_result(
        self, text: str, message: str | Selector | UserError, string_results: dict[str, TranslationResult]
    ) -> TranslationResult:
        if isinstance(message, UserError):
            return _copy_text(text, f"{message} The message was copied.")
        if isinstance(message, str):
            return string_results[message]
        branches = {string: string_results[string] for string in list_sentences(message)}
        scored_texts = []
        for rank in range(self.options.n_best):
            selected = {string: result.get_ranked(rank) for string, result in branches.items()}
            translation = build_message(message, {string: scored.text for string, scored in selected.items()})
            scored_texts.append(ScoredText(translation, sum(scored.score for scored in selected.values())))
        result = make_result(scored_texts, branches.values())
        result.match = combine_matches([(string, branch.match) for string, branch in branches.items()])
        return result

    def _translate_strings(self, strings: list[str]) -> dict[str, TranslationResult]:
        string_results = self.memory.find_results(strings) if self.memory else {}
        templates = [
            StringTemplate(string, self.language_pair, self.options.syntax, self.is_raw_text)
            for string in strings
            if string not in string_results
        ]
        sentences = _Sentences()
        cell_lists = [[self._add_cell(cell, sentences) for cell in template.cells] for template in templates]
        translations = self.sentence_translator.translate(list(sentences.segments.values()), sentences.letter_cases)
        results = sentences.results | dict(zip(sentences.segments, translations, strict=True))
        for template, cells in zip(templates, cell_lists, strict=True):
            result = self._render_string(template, [[results[sentence] for sentence in cell] for cell in cells])
            if self.memory:
                result.match = combine_matches([(text, results[text].match) for cell in cells for text in cell])
            string_results[template.source] = result
        return string_results

    def _add_cell(self, cell: str, sentences: _Sentences) -> list[str]:
        """Return the cell's sentences. One that is far longer than the training data is split into clauses."""
        if self._reuse_translation(cell, sentences):
            return [cell]
        stack = (
            split_sentences(cell, self.language_pair.source, self.options.syntax)[::-1] if self.is_raw_text else [cell]
        )
        cell_sentences = []
        while stack:
            sentence = stack.pop()
            is_known = sentence in sentences.segments or sentence in sentences.results
            halves = None if is_known else self._add_sentence(sentence, sentences)
            if halves:
                stack += reversed(halves)
            else:
                cell_sentences.append(sentence)
        return cell_sentences

    def _reuse_translation(self, text: str, sentences: _Sentences) -> bool:
        """Add the memory's translation of `text` to `sentences`, if it has one."""
        result = self.memory.find_partial_result(text) if self.memory else None
        if result:
            sentences.results[text] = result
        return result is not None

    def _add_sentence(self, sentence: str, sentences: _Sentences) -> tuple[str, str] | None:
        """Add `sentence` to `sentences`, or return its halves if it is too long for the model."""
        if self._reuse_translation(sentence, sentences):
            return None
        if self.analyzer.is_untranslatable(sentence):
            sentences.results[sentence] = _copy_text(sentence)
            return None
        is_long = len(sentence) > MAX_PLACEHOLDERS_PER_SENTENCE
        if is_long and len(find_placeholders(sentence, self.options.syntax)) > MAX_PLACEHOLDERS_PER_SENTENCE:
            warning = f"A sentence has more than {MAX_PLACEHOLDERS_PER_SENTENCE} placeholders, so it was copied."
            sentences.results[sentence] = _copy_text(sentence, warning)
            return None
        normalized_sentence, letter_case = self.analyzer.normalize_spelling(sentence)
        segment = Segment.from_text(normalized_sentence, self.analyzer)
        if len(segment.source_ids) > self.max_input_length:
            halves = split_near_midpoint(sentence, self.options.syntax)
            if all(halves):
                return halves
        if segment.source_ids:
            segment.matches = self.memory.find_guiding_matches(sentence) if self.memory else ()
            sentences.segments[sentence] = segment
            sentences.letter_cases.append(letter_case)
        else:
            sentences.results[sentence] = _copy_text(sentence)
        return None

    def _render_string(self, template: StringTemplate, cells: list[list[TranslationResult]]) -> TranslationResult:
        """The k-th best text joins each sentence's k-th best. An alternative that fails verification is left out."""
        if self.options.n_best == 1 and len(cells) == 1 and len(cells[0]) == 1:
            return self._render_sentence(template, cells[0][0])
        scored_texts = []
        best_warnings: list[str] = []
        for rank in range(self.options.n_best):
            selected_cells = [[result.get_ranked(rank) for result in cell] for cell in cells]
            text, warnings = template.render([self._join_sentences(cell) for cell in selected_cells])
            if rank == 0:
                best_warnings = warnings
            if rank == 0 or not warnings:
                scored_texts.append(ScoredText(text, sum(scored.score for cell in selected_cells for scored in cell)))
        result = make_result(scored_texts, (result for cell in cells for result in cell))
        result.warnings += best_warnings
        result.attention = [attention.replace_characters(template.field_texts) for attention in result.attention]
        return result

    def _render_sentence(self, template: StringTemplate, sentence: TranslationResult) -> TranslationResult:
        """The fast path of `_render_string`, for the best translation of a string that is one sentence."""
        text, warnings = template.render([sentence.text])
        score = sentence.score
        attention = [attention_map.replace_characters(template.field_texts) for attention_map in sentence.attention]
        return TranslationResult(
            text,
            score,
            [ScoredText(text, score)],
            [*sentence.missed_terms],
            attention,
            sentence.warnings + warnings,
            log_probability=sentence.log_probability,
        )

    def _join_sentences(self, sentences: list[ScoredText]) -> str:
        texts = [sentence.text for sentence in sentences]
        return join_sentences(texts, self.language_pair.target) if self.is_raw_text else " ".join(filter(None, texts))


def _create_memory_reuse(language_pair: LanguagePair, options: TranslationOptions) -> "MemoryReuse":
    from taiyaku.translation.reuse import MemoryReuse

    return MemoryReuse(language_pair, options)


def _copy_text(text: str, *warnings: str) -> TranslationResult:
    result = make_result([ScoredText(text, 0.0)])
    result.warnings += warnings
    return result
