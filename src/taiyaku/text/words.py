"""Word segmentation: MeCab or Moses for the tokenizers, and sacreBLEU's tokenizers for the metrics."""

import html
import operator
import re
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from taiyaku.text.languages import get_base_language, get_primary_subtag, lacks_word_spaces
from taiyaku.text.placeholders import SENTINEL_CHARACTERS
from taiyaku.text.spans import Span, locate_pieces

if TYPE_CHECKING:
    from sacrebleu import BLEU

_SENTINEL = re.compile(f"([{SENTINEL_CHARACTERS}])")
_LATIN_WORD_OR_CHARACTER = re.compile(r"[A-Za-z0-9]+|\S")
# The three patterns below define the default spacing, which stored vocabularies depend on.
_SPACE_OUTSIDE_LATIN_TEXT = re.compile(r"(?<![A-Za-z]) | (?![A-Za-z])")
_SPACE_AT_PUNCTUATION = re.compile(
    r" (?:(?=[,.:;!?%)\]}…”’/](?:\.*(?: |$))|'\w)|(?<=[(\[{¿¡$£“‘„’/] )|(?<=\w' ))"  # "it 's" and "l' eau" too
)
_SPACED_QUOTATION = re.compile(r'" ([^"]*?) "')
# The only strings that sacreBLEU's 13a tokenizer rewrites or deletes.
_13A_ENTITY = re.compile(r"&(?:quot|amp|lt|gt);")
_13A_DELETED_TEXT = re.compile(r"<skipped>|-\n")
# The words that 13a returns for any text without a match of `_13A_SPECIAL_CASE`.
_13A_WORD = re.compile(r"(?:[^\s!-&(-/:-@\[-`{-~]++|(?<=[0-9])[.,](?=[0-9])|(?<![0-9])-)++|\S")
_13A_SPECIAL_CASE = re.compile(rf"{_13A_ENTITY.pattern}|{_13A_DELETED_TEXT.pattern}|[.,][.,]")

_thread_state = threading.local()


class Segmenter(NamedTuple):
    """`join` guesses the spacing, so it is only an approximate inverse of `split`."""

    split: Callable[[str], list[str]]
    join: Callable[[list[str]], str]


@cache
def get_segmenter(language: str, pretokenized: bool) -> Segmenter:
    if pretokenized:
        return Segmenter(_split_on_spaces, " ".join)
    if get_base_language(language) == "ja":
        return Segmenter(_split_japanese, _join_without_word_spaces)
    if lacks_word_spaces(language):
        return Segmenter(split_characters, _join_without_word_spaces)
    return Segmenter(_make_moses_splitter(get_base_language(language)), _join_with_word_spaces)


@cache
def get_format_1_segmenter(language: str, pretokenized: bool) -> Segmenter:
    """Format 1 joins words with Moses's detokenizer, and treats an alias such as `jpn` as a language with spaces."""
    subtag = get_primary_subtag(language)
    if pretokenized or (lacks_word_spaces(language) and subtag == get_base_language(language)):
        return get_segmenter(language, pretokenized)
    from sacremoses import MosesDetokenizer

    return Segmenter(_make_moses_splitter(subtag), partial(MosesDetokenizer(subtag).detokenize, unescape=False))


def split_characters(text: str) -> list[str]:
    """Return each run of ASCII letters and digits, and each other character that is not whitespace."""
    return _LATIN_WORD_OR_CHARACTER.findall(text)


def get_mecab_tagger() -> Any:
    """Return a `MeCab.Tagger` with sacreBLEU's settings. A tagger holds its last parse, so each thread has its own."""
    if not hasattr(_thread_state, "tagger"):
        import ipadic
        import MeCab

        _thread_state.tagger = MeCab.Tagger(f"{ipadic.MECAB_ARGS} -Owakati")
    return _thread_state.tagger


@lru_cache(maxsize=1024)
def get_bleu_tokenizer_name(language: str, pretokenized: bool = False) -> str:
    if pretokenized:
        return "none"
    if not lacks_word_spaces(language):
        return "13a"
    return {"ja": "ja-mecab", "zh": "zh"}.get(get_base_language(language), "char")


@cache
def get_bleu_metric(language: str, pretokenized: bool = False) -> "BLEU":
    return _make_bleu_metric(get_bleu_tokenizer_name(language, pretokenized))


def split_words(text: str, language: str, pretokenized: bool = False) -> list[str]:
    """Return the words that every metric counts: sacreBLEU's. The common cases skip its import and its overhead."""
    tokenizer_name = get_bleu_tokenizer_name(language, pretokenized)
    if tokenizer_name == "ja-mecab":
        return get_mecab_tagger().parse(text.strip()).split()
    if tokenizer_name == "13a" and not _13A_SPECIAL_CASE.search(text):
        return _13A_WORD.findall(text)
    return get_bleu_metric(language, pretokenized).tokenizer(text.rstrip()).split()


def find_word_spans(text: str, language: str, pretokenized: bool = False) -> list[Span]:
    """Return the span of each word of `split_words`."""
    if get_bleu_tokenizer_name(language, pretokenized) == "13a":
        # Apply the tokenizer's rewrites first, padded so that no offset changes.
        text = _13A_DELETED_TEXT.sub(lambda match: " " * len(match[0]), text)
        text = _13A_ENTITY.sub(lambda match: html.unescape(match[0]).ljust(len(match[0])), text)
    return locate_pieces(text, split_words(text, language, pretokenized))


def count_bigrams[T: Hashable](tokens: Iterable[T]) -> Counter[tuple[T, T]]:
    return Counter(pairwise(tokens))


def count_repeats(text: str, language: str, pretokenized: bool = False) -> int:
    """Each later occurrence of a word bigram counts once, and so does each doubled word."""
    is_slow_to_split = get_bleu_tokenizer_name(language, pretokenized) == "ja-mecab"
    if is_slow_to_split and not _count_repeated_tokens("".join(text.split())):
        return 0  # repeated words imply repeated characters
    return _count_repeated_tokens(split_words(text, language, pretokenized))


def _count_repeated_tokens(tokens: Sequence[str]) -> int:
    bigram_count = max(0, len(tokens) - 1)
    doubled_count = sum(map(operator.eq, tokens, tokens[1:]))
    return bigram_count - len(set(pairwise(tokens))) + doubled_count


@cache
def _make_bleu_metric(tokenizer_name: str) -> "BLEU":
    from sacrebleu import BLEU

    return BLEU(tokenize=tokenizer_name, force=True)


def _isolate_sentinels(text: str) -> str:
    return _SENTINEL.sub(r" \1 ", text)


def _split_on_spaces(text: str) -> list[str]:
    return list(filter(None, _isolate_sentinels(text).split(" ")))


def _split_japanese(text: str) -> list[str]:
    return get_mecab_tagger().parse(_isolate_sentinels(text)).split()


def _join_without_word_spaces(words: list[str]) -> str:
    return _SPACE_OUTSIDE_LATIN_TEXT.sub("", " ".join(words))


def _join_with_word_spaces(words: list[str]) -> str:
    """Approximate Moses's detokenizer, which is too slow to run on every training sentence."""
    text = " ".join(words)
    if '"' in text:
        text = _SPACED_QUOTATION.sub(r'"\1"', text)
    return _SPACE_AT_PUNCTUATION.sub("", text)


@cache
def _make_moses_splitter(language: str) -> Callable[[str], list[str]]:
    """Return a function that equals Moses's tokenizer, but caches the result for each whitespace-separated chunk.

    Moses's only context is whether a chunk is the first, and the class of the next chunk's first character.
    """
    from sacremoses import MosesTokenizer

    tokenizer = MosesTokenizer(language)

    @lru_cache(maxsize=2**19)
    def split_chunk(left_context: str, chunk: str, right_context: str) -> list[str]:
        words = tokenizer.tokenize(f"{left_context} {chunk} {right_context}", escape=False)
        start = 1 if left_context else 0
        end = -1 if right_context else None
        return words[start:end]

    def split_text(text: str) -> list[str]:
        chunks = text.split()
        words = []
        for index, chunk in enumerate(chunks):
            if chunk.isalnum() and chunk.isascii():
                words.append(chunk)
                continue
            left_context = "a" if index > 0 else ""
            right_context = _get_character_class(chunks[index + 1][0]) if index + 1 < len(chunks) else ""
            words += split_chunk(left_context, chunk, right_context)
        return words

    return split_text


def _get_character_class(character: str) -> str:
    """Return one representative for lower-case letters, one for digits and one for all other characters."""
    if character.islower():
        return "a"
    return "1" if character.isdigit() else "A"
