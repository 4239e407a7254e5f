"""Turns texts into token vectors, a sentence at a time and in bounded memory."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from taiyaku.inference.token_encoder import TokenEncoder
from taiyaku.quality.rules.prose import SYNTAX_CHARACTER, extract_prose
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.text.sentences import split_sentences
from taiyaku.text.spans import Span, locate_pieces

MAX_SENTENCE_TOKENS = 250  # a longer sentence is encoded in parts
MAX_TEXT_TOKENS = 2048  # comparing two texts takes quadratic memory, so a longer one is not encoded
BATCH_TOKENS = 2048
CACHED_TOKENS = 16_384  # of recent sentences, which recur where several translations share a source

type Sentence = tuple[int, ...]


@dataclass(frozen=True)
class EncodedText:
    """`prose` has the offsets of the original text. The vectors have unit length, and are None for a text too long."""

    prose: str
    ids_T: np.ndarray
    spans: list[Span]
    sentences: list[Sentence]
    vectors_LTD: np.ndarray | None = None


class TextEncoder:
    def __init__(self, encoder: TokenEncoder, layer_numbers: tuple[int, ...]) -> None:
        self._encoder = encoder
        self._layer_numbers = layer_numbers
        self._vectors_by_sentence: OrderedDict[Sentence, np.ndarray] = OrderedDict()
        self._cached_token_count = 0

    def encode_texts(self, texts: Iterable[tuple[str, str, PlaceholderSyntax]]) -> Iterator[EncodedText]:
        """Encode each (text, language, syntax). Placeholders are left out, because the rules check them."""
        batch = []
        token_count = 0
        for text, language, syntax in texts:
            batch.append(self._tokenize_text(text, language, syntax))
            token_count += len(batch[-1].ids_T) + 1
            if token_count >= BATCH_TOKENS:
                yield from self._encode_batch(batch)
                batch = []
                token_count = 0
        yield from self._encode_batch(batch)

    def _tokenize_text(self, text: str, language: str, syntax: PlaceholderSyntax) -> EncodedText:
        prose = extract_prose(text, syntax).replace(SYNTAX_CHARACTER, " ")
        encoding = self._encoder.pretrained.tokenizer.encode(prose, add_special_tokens=False)
        ids_T = np.array(encoding.ids, int)
        spans = encoding.offsets
        if len(ids_T) > MAX_TEXT_TOKENS:
            return EncodedText(prose, ids_T, spans, [])
        sentence_starts = [start for start, _ in locate_pieces(prose, split_sentences(prose, language))]
        sentences = [
            tuple(ids[start : start + MAX_SENTENCE_TOKENS].tolist())
            for ids in np.split(ids_T, np.searchsorted([start for start, _ in spans], sentence_starts))
            for start in range(0, len(ids), MAX_SENTENCE_TOKENS)
        ]
        return EncodedText(prose, ids_T, spans, sentences)

    def _encode_batch(self, texts: list[EncodedText]) -> Iterator[EncodedText]:
        cache = self._vectors_by_sentence
        sentences = dict.fromkeys(sentence for text in texts for sentence in text.sentences)
        new_sentences = [sentence for sentence in sentences if sentence not in cache]
        outputs = self._encoder.encode_sequences(new_sentences, self._layer_numbers)
        for sentence, vectors_LTD in zip(new_sentences, outputs, strict=True):
            cache[sentence] = vectors_LTD / np.linalg.norm(vectors_LTD, axis=2, keepdims=True)
            self._cached_token_count += len(sentence)
        for text in texts:
            parts = [cache[sentence] for sentence in text.sentences]
            yield replace(text, vectors_LTD=np.concatenate(parts, axis=1)) if parts else text
        for sentence in sentences:
            cache.move_to_end(sentence)
        while self._cached_token_count > CACHED_TOKENS:
            sentence, _ = cache.popitem(last=False)
            self._cached_token_count -= len(sentence)
