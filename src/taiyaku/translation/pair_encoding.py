"""Encodes a source and a given translation as the token ids that the translation pipeline would read and write."""

from collections.abc import Iterator
from dataclasses import dataclass

from taiyaku.text.languages import TextPair
from taiyaku.text.letter_case import LetterCase
from taiyaku.text.placeholder_syntax import find_placeholders
from taiyaku.text.sentences import join_sentences, split_sentences
from taiyaku.text.spans import Span, replace_spans
from taiyaku.text.strings import StringTemplate
from taiyaku.translation.segment import Segment
from taiyaku.translation.source_analysis import SourceAnalyzer


@dataclass(frozen=True)
class EncodedPair:
    """One sentence pair. Each token list has the text of each id, with the placeholders restored."""

    source_ids: list[int]
    target_ids: list[int]
    source_tokens: list[str]
    target_tokens: list[str]


class PairEncoder:
    def __init__(self, analyzer: SourceAnalyzer) -> None:
        self.analyzer = analyzer
        self.target_analyzer = SourceAnalyzer(analyzer.artifacts, analyzer.language_pair.reversed(), analyzer.syntax)

    def encode_pair(self, source: str, translation: str) -> list[EncodedPair]:
        """Return one pair per sentence if both sides have the same sentence count, and otherwise one pair in all."""
        source_template = self._parse_string(source, self.analyzer)
        for marker, numbered_text in source_template.numbered_field_texts.items():
            translation = translation.replace(numbered_text, chr(marker), 1)
        target_template = self._parse_string(translation, self.target_analyzer)
        sources = _split_cells(source_template, self.analyzer)
        targets = _split_cells(target_template, self.target_analyzer)
        pairs: list[TextPair]
        if sources and len(sources) == len(targets):
            pairs = list(zip(sources, targets, strict=True))
        else:
            pairs = [(_join_cells(source_template, self.analyzer), _join_cells(target_template, self.target_analyzer))]
        return [self._encode_sentence_pair(*pair, source_template.field_texts) for pair in pairs]

    def _parse_string(self, text: str, analyzer: SourceAnalyzer) -> StringTemplate:
        return StringTemplate(text, analyzer.language_pair, analyzer.syntax, analyzer.is_raw_text)

    def _encode_sentence_pair(self, source: str, target: str, field_texts: dict[int, str]) -> EncodedPair:
        source, letter_case = self.analyzer.normalize_spelling(source)
        segment = Segment.from_text(source, self.analyzer)
        masked_target = self._mask_target(segment, target, letter_case)

        def list_tokens(analyzer: SourceAnalyzer, masked_text: str) -> list[str]:
            tokens = segment.restore_token_labels(analyzer.source_tokenizer.tokenize(masked_text))
            return [token.translate(field_texts) for token in tokens]

        return EncodedPair(
            self.analyzer.encode_text(segment.masked_text),
            self.target_analyzer.encode_text(masked_target),
            list_tokens(self.analyzer, segment.masked_text),
            list_tokens(self.target_analyzer, masked_target),
        )

    def _mask_target(self, segment: Segment, target: str, letter_case: LetterCase) -> str:
        """Undo what the pipeline does to the model's output. A placeholder that the source lacks stays text."""
        if letter_case != "plain":
            target, _ = self.target_analyzer.normalize_spelling(target)
        if not (segment.placeholders or segment.tag_pairs):
            return target
        unused_spans = [(match.start, match.end) for match in find_placeholders(target, self.analyzer.syntax)]
        is_claimed = bytearray(len(target))
        for start, end in unused_spans:
            is_claimed[start:end] = b"\1" * (end - start)
        replacements = []
        for text, replacement in _list_replacements(segment):
            span = next((span for span in unused_spans if target[span[0] : span[1]] == text), None)
            if span:
                unused_spans.remove(span)
            else:
                span = _claim_occurrence(target, text, is_claimed)
            if span:
                replacements.append((span, replacement))
        return replace_spans(target, replacements).strip()


def _split_cells(template: StringTemplate, analyzer: SourceAnalyzer) -> list[str]:
    if not analyzer.is_raw_text:
        return template.cells
    language = analyzer.language_pair.source
    return [sentence for cell in template.cells for sentence in split_sentences(cell, language, analyzer.syntax)]


def _join_cells(template: StringTemplate, analyzer: SourceAnalyzer) -> str:
    cells = template.cells
    return join_sentences(cells, analyzer.language_pair.source) if analyzer.is_raw_text else " ".join(cells)


def _list_replacements(segment: Segment) -> Iterator[tuple[str, str]]:
    """Yield each fixed text with its sentinel, or with "" if the model does not see it."""
    visible_indices = range(len(segment.prefix), len(segment.placeholders) - len(segment.suffix))
    for index, placeholder in enumerate(segment.placeholders):
        yield placeholder.text, placeholder.sentinel if index in visible_indices else ""
    tag_pairs = list(segment.tag_pairs)
    while tag_pairs:
        tag_pair = tag_pairs.pop()
        yield tag_pair.opening, ""
        yield tag_pair.closing, ""
        tag_pairs += tag_pair.children


def _claim_occurrence(text: str, substring: str, is_claimed: bytearray) -> Span | None:
    """Return the first occurrence of `substring` that has no claimed character, and claim its characters."""
    start = text.find(substring)
    while start >= 0 and 1 in is_claimed[start : start + len(substring)]:
        start = text.find(substring, start + 1)
    if start < 0:
        return None
    is_claimed[start : start + len(substring)] = b"\1" * len(substring)
    return start, start + len(substring)
