"""Aligns the words of a pair, from the attention between its tokens and from the model's lexicon."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.text.languages import LanguagePair
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholder_syntax import PlaceholderSyntax, find_placeholders
from taiyaku.text.words import split_words
from taiyaku.translation.pair_encoding import EncodedPair
from taiyaku.translation.tag_projection import LEXICAL_SCORE_FLOOR, MIN_ALIGNMENT_SCORE


def split_alignment_words(text: str, language: str, pretokenized: bool, syntax: PlaceholderSyntax) -> list[str]:
    """Return the words that BLEU counts, except that a placeholder in raw text is one word."""
    text = normalize_line(text)
    words = []
    position = 0
    for match in () if pretokenized else find_placeholders(text, syntax):
        words += [*split_words(text[position : match.start], language), match.text]
        position = match.end
    return words + split_words(text[position:], language, pretokenized)


def compute_token_alignment(
    artifacts: ModelArtifacts, language_pair: LanguagePair, pair: EncodedPair, attention_TS: np.ndarray
) -> np.ndarray:
    if artifacts.lexicon is None or not attention_TS.size:
        return attention_TS
    lexical_scores_TS = artifacts.lexicon.compute_alignment_scores(
        language_pair, pair.source_ids, pair.target_ids, artifacts.special_tokens
    )
    return attention_TS * (lexical_scores_TS + LEXICAL_SCORE_FLOOR)


def align_words(
    source_words: list[str], target_words: list[str], pairs: Sequence[EncodedPair], token_scores: Sequence[np.ndarray]
) -> list[tuple[int, int]]:
    """Link each target word to its best source word, if that scores enough. `pairs` are the line's sentences."""
    source_overlaps = iter(_find_overlaps([token for pair in pairs for token in pair.source_tokens], source_words))
    target_overlaps = iter(_find_overlaps([token for pair in pairs for token in pair.target_tokens], target_words))
    links = set()
    for pair, scores_TS in zip(pairs, token_scores, strict=True):
        source_indices, source_matrix = _build_overlap_matrix([next(source_overlaps) for _ in pair.source_tokens])
        target_indices, target_matrix = _build_overlap_matrix([next(target_overlaps) for _ in pair.target_tokens])
        if not source_indices:
            continue
        word_scores = target_matrix.T @ scores_TS @ source_matrix
        # Punctuation collects the attention of target words that have no counterpart, such as particles.
        is_source_punctuation = [_is_punctuation(source_words[index]) for index in source_indices]
        is_target_word = [not _is_punctuation(target_words[index]) for index in target_indices]
        word_scores[np.logical_and.outer(is_target_word, is_source_punctuation)] = 0
        for target_index, scores in zip(target_indices, word_scores, strict=True):
            if scores.max() >= MIN_ALIGNMENT_SCORE:
                links.add((source_indices[scores.argmax()], target_index))
    return sorted(links)


def _is_punctuation(word: str) -> bool:
    return all(unicodedata.category(character).startswith("P") and character not in "%&" for character in word)


def _find_overlaps(tokens: list[str], words: list[str]) -> list[set[int]]:
    """Return the indices of the words that each token overlaps.

    The characters are aligned by edit distance, because the tokens may differ in case and width, and lack markup.
    """
    token_text, token_indices = _concatenate_pieces(tokens)
    word_text, word_indices = _concatenate_pieces(words)
    overlaps: list[set[int]] = [set() for _ in tokens]
    for operation in Levenshtein.opcodes(token_text, word_text):
        token_range = token_indices[operation.src_start : operation.src_end]
        word_range = word_indices[operation.dest_start : operation.dest_end]
        for token_index, word_index in zip(token_range, word_range, strict=False):
            overlaps[token_index].add(word_index)
    return overlaps


def _concatenate_pieces(pieces: list[str]) -> tuple[str, list[int]]:
    """Return the case-folded text without whitespace, and the piece index of each of its characters."""
    folded_pieces = ["".join(piece.casefold().split()) for piece in pieces]
    return "".join(folded_pieces), [index for index, piece in enumerate(folded_pieces) for _ in piece]


def _build_overlap_matrix(overlaps: list[set[int]]) -> tuple[list[int], np.ndarray]:
    """Return the indices of the overlapped words, and a token × word matrix of 0 and 1."""
    word_indices = sorted(set().union(*overlaps))
    rows = [[index in overlap for index in word_indices] for overlap in overlaps]
    return word_indices, np.array(rows, np.float32).reshape(len(overlaps), len(word_indices))
