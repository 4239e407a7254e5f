"""Implements `Model.rescore`: the log-probabilities and word alignments of given pairs."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import batched, chain, islice

from taiyaku.config.schema import MAX_SEQUENCE_LENGTH
from taiyaku.inference.backend import InferenceBackend
from taiyaku.inference.requests import get_max_output_length
from taiyaku.text.languages import TextPair
from taiyaku.translation.pair_encoding import EncodedPair, PairEncoder
from taiyaku.translation.source_analysis import SourceAnalyzer
from taiyaku.translation.word_alignment import align_words, compute_token_alignment, split_alignment_words
from taiyaku.utils.errors import UserError

RESCORE_CHUNK_SIZE = 512  # pairs
EOS_LABEL = "</s>"


@dataclass
class RescoredPair:
    """`token_log_probabilities` has one value per item of `tokens`, in nats, and sums to `log_probability`.

    Each link of `alignment` is an index into `source_words` and one into `target_words`.
    """

    source: str
    text: str
    log_probability: float
    tokens: list[str]
    token_log_probabilities: list[float]
    source_words: list[str] = field(default_factory=list)
    target_words: list[str] = field(default_factory=list)
    alignment: list[tuple[int, int]] = field(default_factory=list)


class Rescorer:
    def __init__(
        self,
        backend: InferenceBackend,
        lock: AbstractContextManager[object],
        analyzer: SourceAnalyzer,
        return_alignment: bool,
    ) -> None:
        self.backend = backend
        self.lock = lock
        self.artifacts = analyzer.artifacts
        self.language_pair = analyzer.language_pair
        self.syntax = analyzer.syntax
        self.encoder = PairEncoder(analyzer)
        self.return_alignment = return_alignment

    def rescore_chunks(self, pairs: Iterable[TextPair]) -> Iterator[list[RescoredPair]]:
        """Read one chunk of `pairs` at a time."""
        for chunk in batched(enumerate(pairs, 1), RESCORE_CHUNK_SIZE):
            sentence_lists = [self._encode_line(line_number, pair) for line_number, pair in chunk]
            with self.lock:
                results = self._rescore_chunk([pair for _, pair in chunk], sentence_lists)
            yield results

    def _encode_line(self, line_number: int, pair: TextPair) -> list[EncodedPair]:
        sentences = self.encoder.encode_pair(*pair)
        for sentence in sentences:
            for side, ids, limit in (
                ("source", sentence.source_ids, MAX_SEQUENCE_LENGTH),
                ("translation", sentence.target_ids, get_max_output_length(MAX_SEQUENCE_LENGTH)),
            ):
                if len(ids) > limit:
                    raise UserError(
                        f"Line {line_number}: the {side} has {len(ids):,} tokens in one segment, over the limit of "
                        f"{limit:,}. Split the pair into shorter lines."
                    )
        return sentences

    def _rescore_chunk(self, pairs: list[TextPair], sentence_lists: list[list[EncodedPair]]) -> list[RescoredPair]:
        source_ids = [sentence.source_ids for sentence in chain(*sentence_lists)]
        target_ids = [sentence.target_ids for sentence in chain(*sentence_lists)]
        token_scores = iter(self.backend.score_tokens(source_ids, target_ids, self.language_pair))
        results = []
        for (source, translation), sentences in zip(pairs, sentence_lists, strict=True):
            log_probs = [value for _ in sentences for value in next(token_scores).log_probs.tolist()]
            tokens = [token for sentence in sentences for token in (*sentence.target_tokens, EOS_LABEL)]
            results.append(RescoredPair(source, translation, sum(log_probs), tokens, log_probs))
        if not self.return_alignment:
            return results
        attentions = iter(self.backend.compute_attention(source_ids, target_ids, self.language_pair))
        for result, sentences in zip(results, sentence_lists, strict=True):
            result.source_words = self._split_words(result.source, self.language_pair.source)
            result.target_words = self._split_words(result.text, self.language_pair.target)
            alignment_scores = [
                compute_token_alignment(self.artifacts, self.language_pair, sentence, attention_TS)
                for sentence, attention_TS in zip(sentences, islice(attentions, len(sentences)), strict=True)
            ]
            result.alignment = align_words(result.source_words, result.target_words, sentences, alignment_scores)
        return results

    def _split_words(self, text: str, language: str) -> list[str]:
        return split_alignment_words(text, language, self.artifacts.config.data.pretokenized, self.syntax)
