"""The content of a TMX or XLIFF segment as a flat list of text and inline codes, with tracked changes accepted."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from taiyaku.formats.bilingual_xml import Element, get_local_name

_CONTAINER_NAMES = {"g", "hi", "pc", "mrk"}  # their content is text, and not native code
_RANGE_START_NAMES = {"bpt", "bx", "sc", "sm"}
_RANGE_END_NAMES = {"ept", "ex", "ec", "em"}
_ANNOTATION_NAMES = {"mrk", "sm", "em"}
_TRADOS_CHANGES = {
    "x-sdl-added": "ins",
    "x-sdl-deleted": "del",
    "x-sdl-feedback-added": "ins",
    "x-sdl-feedback-deleted": "del",
}
# Angular numbers only the opening placeholder: START_LINK_1 ends at CLOSE_LINK.
_ANGULAR_TAG = re.compile(r"(?P<side>START|CLOSE)_(?P<name>.+?)(?:_[0-9]+)?")
# Phrase writes its codes as text: {1>paired<1}, {b>bold<b} and {2}.
_PHRASE_CODE = re.compile(r"(\{(?:[0-9]+|[biu_^]+)>|<(?:[0-9]+|[biu_^]+)\}|\{(?:[0-9]+|j)\})")


class Kind(Enum):
    TEXT = auto()
    START = auto()
    END = auto()
    STANDALONE = auto()


@dataclass(eq=False, slots=True)
class Token:
    """A code without an `element` is written as `text`."""

    kind: Kind
    text: str = ""
    element: Element | None = None
    range_key: Hashable = None  # equal for a START and its END
    paired_token: "Token | None" = None
    is_container: bool = False  # whether it is only the start tag or the end tag of `element`
    protected_tokens: Sequence["Token"] = ()  # the content of a code that stands for a translate="no" range

    @property
    def identifier(self) -> str:
        """What the corresponding code in the other language shares with this one."""
        if self.protected_tokens:
            return self.protected_tokens[0].identifier
        if self.element is None:
            return "" if self.kind is Kind.TEXT else self.text
        names = ("x", "id", "i", "rid", "startRef")
        return next(filter(None, map(self.element.get, names)), self.element.text or "")

    @property
    def is_annotation(self) -> bool:
        """Whether it marks a term, a comment or the like. A protected `mrk` holds text, and is not one."""
        element = self.element
        return element is not None and get_local_name(element) in _ANNOTATION_NAMES and not _is_protected(element)


@dataclass
class TranslateScope:
    """The `translate` attribute in effect. An `sm` marker may end in a later segment, so a unit shares one scope."""

    is_translatable_by_default: bool = True
    _overrides: dict[Hashable, bool] = field(default_factory=dict)

    @property
    def is_translatable(self) -> bool:
        return next(reversed(self._overrides.values()), self.is_translatable_by_default)

    def visit_token(self, token: Token) -> bool:
        """Apply any annotation that `token` starts or ends, and return whether `token` is inside a protected range."""
        if token.kind is Kind.START and token.element is not None and token.element.get("translate"):
            self._overrides[token.range_key] = token.element.get("translate") != "no"
        is_protected = not self.is_translatable
        if token.kind is Kind.END:
            self._overrides.pop(token.range_key, None)
        return is_protected


def tokenize_segment(
    segment: Element | None, scope: TranslateScope | None = None, is_phrase: bool = False
) -> list[Token]:
    """Return the tokens of `segment`. Every START has an END: a code whose paired token is elsewhere is STANDALONE."""
    if segment is None:
        return []
    tokens = list(_flatten_content(segment))
    if is_phrase:
        tokens = [part for token in tokens for part in _split_phrase_codes(token)]
    tokens = _merge_protected_ranges(tokens, scope or TranslateScope())
    _pair_ranges(tokens)
    return tokens


def has_text(tokens: list[Token]) -> bool:
    return any(token.kind is Kind.TEXT and token.text.strip() for token in tokens)


def get_tracked_change(element: Element) -> str | None:
    """Return "ins" or "del" for a tracked change of Trados or memoQ."""
    marker_type = element.get("mtype")
    return element.get("{MQXliff}tctype") if marker_type == "x-mq-tc" else _TRADOS_CHANGES.get(marker_type)


def _flatten_content(segment: Element) -> Iterator[Token]:
    """Iterative, because nesting may be deeper than the recursion limit."""
    stack = _list_content(segment)
    while stack:
        node = stack.pop()
        if isinstance(node, Token):
            yield node
        elif not get_local_name(node):
            if str(node).startswith("&"):  # an unexpanded entity such as &nbsp;, and not a comment
                yield Token(Kind.TEXT, str(node))
        elif change := get_tracked_change(node):
            stack += [] if change == "del" else _list_content(node)
        elif get_local_name(node) in _CONTAINER_NAMES and (node.text or len(node)) and not _is_protected(node):
            yield Token(Kind.START, element=node, range_key=node, is_container=True)
            stack += [Token(Kind.END, element=node, range_key=node, is_container=True), *_list_content(node)]
        else:
            yield _make_code(node)


def _list_content(element: Element) -> list[Token | Element]:
    """Return the text and the children of `element`, last first."""
    nodes = [Token(Kind.TEXT, element.text)] if element.text else []
    for child in element:
        nodes += [child, Token(Kind.TEXT, child.tail)] if child.tail else [child]
    return nodes[::-1]


def _is_protected(element: Element) -> bool:
    if element.get("translate") == "no" and get_local_name(element) != "sm":
        return element.find(".//*[@translate='yes']") is None
    return element.get("mtype") == "protected"


def _make_code(element: Element) -> Token:
    name = get_local_name(element)
    if name in _RANGE_START_NAMES or name in _RANGE_END_NAMES:
        range_id = element.get("i") or element.get("rid") or element.get("startRef") or element.get("id")
        return Token(Kind.START if name in _RANGE_START_NAMES else Kind.END, element=element, range_key=range_id)
    if match := _ANGULAR_TAG.fullmatch(element.get("equiv") or element.get("id", "")):
        return Token(Kind.START if match["side"] == "START" else Kind.END, element=element, range_key=match["name"])
    return Token(Kind.STANDALONE, element=element)


def _split_phrase_codes(token: Token) -> Iterator[Token]:
    if token.kind is not Kind.TEXT:
        yield token
        return
    for index, text in enumerate(_PHRASE_CODE.split(token.text)):
        if index % 2 == 0:
            yield Token(Kind.TEXT, text)
        else:
            kind = Kind.START if text.endswith(">") else Kind.END if text.startswith("<") else Kind.STANDALONE
            yield Token(kind, text, range_key=text[1:-1])


def _merge_protected_ranges(tokens: list[Token], scope: TranslateScope) -> list[Token]:
    """Replace each run of protected tokens by one code. The tags of containers stay apart, so that they can nest."""
    merged: list[Token] = []
    run: list[Token] = []
    for token in tokens:
        is_protected = scope.visit_token(token)
        if (
            is_protected
            and (token.kind in (Kind.TEXT, Kind.STANDALONE) or token.is_annotation)
            and not token.is_container
        ):
            if not run:
                merged.append(Token(Kind.STANDALONE, protected_tokens=run))
            run.append(token)
        else:
            merged.append(token)
            run = []
    return merged


def _pair_ranges(tokens: list[Token]) -> None:
    _pair_tokens([(token, token.range_key) for token in tokens if token.kind in (Kind.START, Kind.END)])
    # Some tools give bx and ex unrelated ids and no rid. They are paired by nesting.
    _pair_tokens([(token, None) for token in tokens if token.paired_token is None and _lacks_range_reference(token)])
    for token in tokens:
        if token.kind is not Kind.TEXT and token.paired_token is None:
            token.kind = Kind.STANDALONE


def _pair_tokens(keyed_tokens: list[tuple[Token, Hashable]]) -> None:
    open_tokens: dict[Hashable, list[Token]] = defaultdict(list)
    for token, key in keyed_tokens:
        if token.kind is Kind.START:
            open_tokens[key].append(token)
        elif open_tokens[key]:
            token.paired_token = start = open_tokens[key].pop()
            start.paired_token = token


def _lacks_range_reference(token: Token) -> bool:
    element = token.element
    is_xliff_range = element is not None and get_local_name(element) in ("bx", "ex", "bpt", "ept")
    return element is not None and is_xliff_range and not element.get("rid") and not element.get("i")
