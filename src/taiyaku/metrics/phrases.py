"""Splits a sentence into phrases, and finds the phrases whose deletion leaves it fluent."""

import re
from itertools import pairwise
from typing import NamedTuple

from taiyaku.text.languages import is_same_language, lacks_word_spaces
from taiyaku.text.spans import Span
from taiyaku.text.words import get_mecab_tagger

MIN_WORDS_BEFORE_OPTIONAL_SPAN = 3

_PHRASE = re.compile(r"(?:\w{1,3}\s+){0,2}\S+\s*")  # up to two short words attach to the following word
_UNSPACED_PHRASE = re.compile(r".{1,2}\W*")
_CLAUSE_AFTER_COMMA = re.compile(r"(?:,\s|，)[^,，;.。!?]+(?=[,，;]|$)")
_ENGLISH_ADJUNCT = re.compile(
    r"(?<!\bis|\bam|'s|'m)(?<!\bare|\bwas|'re)(?<!\bwere|\bbeen)(?<!\bbe)(?=(,?\s(?:in|on|at|with|without|for|from|by"
    r"|during|after|before|until|since|near|under|through|because|when|while|although|if|but)\s[^,;.!?]+)(?:[,;]|$))"
)

# IPADIC's parts of speech, as prefixes of its feature strings.
_BUNSETSU_INITIAL_TAGS = (
    "名詞",
    "動詞,自立",
    "形容詞,自立",
    "副詞",
    "連体詞",
    "接続詞",
    "感動詞",
    "接頭詞",
    "記号,括弧開",
)
_BOUND_NOUN_TAGS = ("名詞,非自立", "名詞,接尾", "名詞,特殊")
_ADNOMINAL_FINAL_TAGS = ("助詞,連体化", "助詞,並立助詞", "連体詞")
_PREDICATE_FINAL_TAGS = ("動詞", "形容詞", "助動詞")
_OPTIONAL_FINAL_TAGS = ("助詞,格助詞,一般", "助詞,係助詞", "助詞,連体化", "助詞,副詞化", "副詞", "名詞,副詞可能")
_LIGHT_VERBS = ("する", "なる", "ある", "いる", "ない", "できる")


class _Morpheme(NamedTuple):
    start: int
    features: str

    def has_tag(self, *tags: str) -> bool:
        return self.features.startswith(tags)

    @property
    def conjugated_form(self) -> str:
        return self.features.split(",")[5]

    @property
    def lemma(self) -> str:
        return self.features.split(",")[6]


type _Bunsetsu = list[_Morpheme]  # a content word, with the particles and endings that follow it


def find_phrase_spans(text: str, language: str) -> list[Span]:
    if is_same_language(language, "ja"):
        starts = [bunsetsu[0].start for bunsetsu in _split_bunsetsu(text)]
        return list(pairwise([*starts, len(text)]))
    pattern = _UNSPACED_PHRASE if lacks_word_spaces(language) else _PHRASE
    return [match.span() for match in pattern.finditer(text)]


def find_optional_spans(text: str, language: str) -> list[Span]:
    """Return arguments and modifiers in Japanese; otherwise clauses after a comma, and English adjuncts."""
    if is_same_language(language, "ja"):
        return _find_optional_bunsetsu(text)
    spans = [match.span() for match in _CLAUSE_AFTER_COMMA.finditer(text)]
    if is_same_language(language, "en"):
        spans += [match.span(1) for match in _ENGLISH_ADJUNCT.finditer(text)]
    if lacks_word_spaces(language):
        return spans
    return [(start, end) for start, end in spans if len(text[:start].split()) >= MIN_WORDS_BEFORE_OPTIONAL_SPAN]


def _split_bunsetsu(text: str) -> list[_Bunsetsu]:
    phrases: list[_Bunsetsu] = []
    position = 0
    node = get_mecab_tagger().parseToNode(text).next
    while node:
        if node.surface:
            morpheme = _Morpheme(text.index(node.surface, position), node.feature)
            position = morpheme.start + len(node.surface)
            if not phrases or _starts_bunsetsu(phrases[-1][-1], morpheme):
                phrases.append([])
            phrases[-1].append(morpheme)
        node = node.next
    return phrases


def _starts_bunsetsu(previous: _Morpheme, morpheme: _Morpheme) -> bool:
    if not morpheme.has_tag(*_BUNSETSU_INITIAL_TAGS) or morpheme.has_tag(*_BOUND_NOUN_TAGS):
        return False
    if previous.has_tag("接頭詞", "記号,括弧開"):
        return False
    is_compound = previous.has_tag("名詞") and (morpheme.has_tag("名詞") or morpheme.lemma in ("する", "できる"))
    return not is_compound or previous.has_tag("名詞,副詞可能")


def _find_optional_bunsetsu(text: str) -> list[Span]:
    """Return the spans of arguments and modifiers, each including the modifiers that depend on it."""
    phrases = _split_bunsetsu(text)
    spans = []
    for index, (bunsetsu, next_bunsetsu) in enumerate(pairwise(phrases)):
        if not _is_optional(bunsetsu, next_bunsetsu):
            continue
        first_index = index
        while first_index > 0 and phrases[first_index - 1][-1].has_tag(*_ADNOMINAL_FINAL_TAGS):
            first_index -= 1
        # Deleting the head of a relative clause would leave the clause without a noun.
        heads_relative_clause = first_index > 0 and phrases[first_index - 1][-1].has_tag(*_PREDICATE_FINAL_TAGS)
        if not heads_relative_clause:
            spans.append((phrases[first_index][0].start, next_bunsetsu[0].start))
    return spans


def _is_optional(bunsetsu: _Bunsetsu, next_bunsetsu: _Bunsetsu) -> bool:
    # Japanese omits pronouns freely, so deleting one is not an error.
    if any(morpheme.has_tag("名詞,代名詞", "動詞") for morpheme in bunsetsu) or next_bunsetsu[0].lemma in _LIGHT_VERBS:
        return False
    final = next((morpheme for morpheme in reversed(bunsetsu) if not morpheme.has_tag("記号,読点")), bunsetsu[-1])
    is_adjectival = final.has_tag("形容詞") or final.conjugated_form == "体言接続"
    return final.has_tag(*_OPTIONAL_FINAL_TAGS) or (is_adjectival and next_bunsetsu[0].has_tag("名詞"))
