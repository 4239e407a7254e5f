"""Inline codes as the numbered tags `<g1>…</g1>` and `<x2/>`, and the markup of a translation that has those tags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from taiyaku.formats.bilingual_xml import XML_SPACE, Element, get_inherited_attribute
from taiyaku.formats.inline_tokens import Kind, Token
from taiyaku.formats.xml_source import XmlSource, set_attributes
from taiyaku.text.icu import is_icu_message

_TAG = re.compile(r"(</?g[0-9]+>|<x[0-9]+/>)")
_TAG_FORMATS = {Kind.START: "<g{}>", Kind.END: "</g{}>", Kind.STANDALONE: "<x{}/>"}
_INDENTATION = re.compile(r"\n[ \t]+")


class TaggedText(NamedTuple):
    text: str
    tokens_by_tag: dict[str, Token]


class InlineTagEncoder:
    """Use one encoder for both sides of a pair, so that corresponding codes get the same number.

    Annotations get no tag unless `keep_annotations` is set.
    """

    def __init__(self, keep_annotations: bool = False) -> None:
        self._keep_annotations = keep_annotations
        self._numbers: dict[tuple[Kind, str, int], int] = {}  # by kind, identifier and occurrence
        self._candidate_numbers = count(1)

    def encode_tokens(self, tokens: list[Token], segment: Element | None) -> TaggedText:
        """`segment` is the element that `tokens` come from."""
        # Numbers that the text itself uses are skipped, so that a literal "<g1>" is never read as a tag.
        literal_numbers = {tag.strip("</gx>") for tag in _TAG.findall("".join(token.text for token in tokens))}
        unused_numbers = (number for number in self._candidate_numbers if str(number) not in literal_numbers)
        occurrence_counts: Counter[tuple[Kind, str]] = Counter()
        numbers_by_token: dict[Token | None, int] = {}
        tokens_by_tag = {}
        parts = []
        for token in tokens:
            if token.kind is Kind.TEXT:
                parts.append(token.text)
            elif self._keep_annotations or not token.is_annotation:
                if token.paired_token not in numbers_by_token:
                    code = (token.kind, token.identifier)
                    occurrence_counts[code] += 1
                    key = (*code, occurrence_counts[code])
                    numbers_by_token[token] = self._numbers[key] = self._numbers.get(key) or next(unused_numbers)
                tag = _TAG_FORMATS[token.kind].format(
                    numbers_by_token.get(token) or numbers_by_token[token.paired_token]
                )
                tokens_by_tag[tag] = token
                parts.append(tag)
        text = "".join(parts)
        if "\n" in text and get_inherited_attribute(segment, XML_SPACE) != "preserve":
            text = _INDENTATION.sub(" ", text)  # a line break before indentation is XML formatting, not text
        return TaggedText(text, tokens_by_tag)


def decode_tags(translation: str, source: TaggedText) -> list[Token]:
    """Return `translation` as tokens in which each range ends after it starts and containers nest.

    Each code of `source` occurs once: a repeated one is dropped, and a missing one appended. An ICU message is exempt,
    because its translation has other branches.
    """
    is_icu = is_icu_message(source.text)
    tokens: list[Token] = []
    used_tokens: set[Token] = set()
    open_tokens: dict[Token, None] = {}  # the END of each open range, outermost first

    def close_range(end: Token) -> None:
        inner_ends = []
        if end.is_container:  # elements cannot overlap, so inner ones are closed first
            for other in reversed(open_tokens):
                if other is end:
                    break
                inner_ends.append(other)
        for token in [*inner_ends, end]:
            tokens.append(token)
            del open_tokens[token]

    def append_code(token: Token) -> None:
        if token in open_tokens:
            close_range(token)
        elif (
            token.kind is not Kind.END
            and token.paired_token not in open_tokens
            and (is_icu or token not in used_tokens)
        ):
            tokens.append(token)
            used_tokens.add(token)
            if token.paired_token:
                open_tokens[token.paired_token] = None

    for piece in filter(None, _TAG.split(translation)):
        if piece in source.tokens_by_tag:
            append_code(source.tokens_by_tag[piece])
        else:
            tokens.append(Token(Kind.TEXT, piece))
    tokens += reversed(open_tokens)
    open_tokens.clear()
    if not is_icu:
        for token in source.tokens_by_tag.values():
            append_code(token)
    return tokens


def remove_inline_codes(text: str, source: str = "") -> str:
    """Remove the numbered tags that `source` lacks."""
    return _TAG.sub(lambda tag: tag[0] if tag[0] in source else "", text)


def keeps_code_order(tokens: list[Token], source: TaggedText) -> bool:
    """Return whether each sequence of XLIFF 2 codes with `canReorder` set is still consecutive and in order."""
    codes = [token for token in tokens if token.kind is not Kind.TEXT and not token.is_annotation]
    source_codes = [token for token in source.tokens_by_tag.values() if not token.is_annotation]
    return set(_iterate_fixed_neighbors(source_codes)) <= set(_iterate_fixed_neighbors(codes))


def serialize_tokens(tokens: Sequence[Token], xml: XmlSource) -> str:
    """Return the markup of `tokens`. Codes are copied from the file as it spells them."""
    parts = []
    occurrence_counts: Counter[Token] = Counter()
    for token in tokens:
        if token.protected_tokens:
            parts.append(serialize_tokens(token.protected_tokens, xml))
        elif token.element is None:
            parts.append(xml.escape_text(token.text))
        elif token.is_container and token.kind is Kind.END:
            parts.append(xml.get_end_tag(token.element))
        else:
            occurrence_counts[token] += 1
            parts.append(_copy_code(token, occurrence_counts[token], xml))
    return "".join(parts)


def _copy_code(token: Token, occurrence: int, xml: XmlSource) -> str:
    element: Element = token.element
    start_tag = xml.get_start_tag(element)
    remainder = "" if token.is_container else xml.get_markup(element).removeprefix(start_tag)
    if occurrence > 1 and (element.get("equiv") or element.get("equivStart")):  # ids are unique in XLIFF 2
        start_tag = set_attributes(start_tag, {"id": f"{element.get('id')}-{occurrence}"})
    return start_tag + remainder


def _iterate_fixed_neighbors(codes: list[Token]) -> Iterator[tuple[Token, Token]]:
    """Yield the start of each code with canReorder="no", or an `ec` with it, together with the tag before it."""
    for previous, token in pairwise(codes):
        is_end_tag = token.is_container and token.kind is Kind.END
        if token.element is not None and token.element.get("canReorder") == "no" and not is_end_tag:
            yield previous, token
