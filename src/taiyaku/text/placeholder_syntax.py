"""Find the substrings that a translation must keep unchanged: format fields, markup, paths and addresses.

Every repeat that can fail is bounded or anchored by a lookbehind, which keeps a scan linear.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple, cast

from taiyaku.utils.errors import UserError

PlaceholderKind = Literal["tag", "field", "literal", "custom"]

EMOJI_RANGES = "\U0001f000-\U0001faff\u2600-\u27bf\u231a\u231b\u23e9-\u23fa\u2b1b\u2b1c\u2b50\u2b55"
EMOJI_PATTERN = re.compile(f"[{EMOJI_RANGES}]")
# Private use characters: the model's sentinels, and the markers that stand for positional fields.
FIRST_FIELD_MARKER = 0xF0000
_FIELD_MARKERS = "\U000f0000-\U000ffffd"
FIELD_MARKER_PATTERN = re.compile(f"[{_FIELD_MARKERS}]")
_RESERVED_CHARACTERS = f"\ue000-\ue00f{_FIELD_MARKERS}"
_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
_START = r"(?<![A-Za-z0-9_])"
_END = r"(?![A-Za-z0-9_])"
_WIDTH = r"(?:[1-9][0-9]{0,3}|\*(?:[0-9]{1,2}\$)?)?(?:\.(?:[0-9]{1,4}|\*(?:[0-9]{1,2}\$)?)?)?"
_POSITION = r"(?:[0-9]{1,2}\$)?"
_LENGTH = r"(?:hh?|ll?|wf?[0-9]{1,2}|[LqjzZt])?"
_C = rf"%%|%{_POSITION}[-+ #0'I]{{0,6}}{_WIDTH}(?:<PRI\w{{2,12}}>|{_LENGTH}[diouxXbBeEfFgGaAcCsSpnm])"
_APPLE = rf"%{_POSITION}(?:#@{_NAME}@|[-0-9]{{0,4}}@)"
_PYTHON = rf"%%|%(?:\([^()\n]{{1,64}}\))?[-+ #0]{{0,5}}{_WIDTH}[hlL]?[diouxXeEfFgGcrsa]"
_JAVA = rf"%%|%{_POSITION}[-#+ 0,(<]{{0,6}}{_WIDTH}(?:[tT][A-Za-z]|[bBhHsScCdoxXeEfgGaAn])"
_RUBY_NAMED = rf"%[-+#0-9.]{{0,8}}(?:\{{{_NAME}\}}|<{_NAME}>[-+#0]{{0,4}}{_WIDTH}[bBdiouxXeEfgGaAcps])"
_PRINTF = rf"%%|%{_POSITION}(?:'.|[-+ #0]){{0,6}}{_WIDTH}{_LENGTH}[A-Za-z]"
_QT = r"%L?(?:[0-9]{1,2}|n)"
_STRFTIME_FIELD = r"%[-_0^#:]?[EO]?[A-Za-z]"
_BRACE = r"\{(?:[\w.$\[\]-]{0,99})(?:[!:,](?:[^{}\n]|\{[^{}\n]{0,64}\}){0,99})?\}"
_FLUENT = r"\{ {0,4}(?:[$-][A-Za-z][\w.-]{0,63}|[A-Z]{2,20}\([^{}\n]{0,199}\)|\"[^\"\n]{0,20}\") {0,4}\}"
_SHELL = rf"\$\{{[^{{}}\n]{{1,99}}\}}|\${_NAME}"

# Without a format name, a field must be unlikely in prose: "50% of" and "100%sure" have none.
_GENERIC_PRINTF = (
    rf"%(?:[0-9]{{1,2}}\$|\([\w .-]{{1,64}}\))?[-+#0',]{{0,4}}{_WIDTH}"
    rf"(?:<PRI\w{{2,12}}>|{_LENGTH}[diouxXeEfFgGcspr])"
)
_GENERIC_FIELDS = "|".join(
    [
        rf"%%|{_APPLE}|{_RUBY_NAMED}",
        rf"%[A-Za-z0-9_]{{2,64}}%{_END}(?<!%[a-z0-9][a-z0-9]%)|(?<![0-9])%[A-Z][A-Z0-9_]{{1,63}}",
        rf"{_STRFTIME_FIELD}(?<![sd])(?:[-/:.]{_STRFTIME_FIELD}){{1,6}}{_END}",
        rf"{_GENERIC_PRINTF}(?![A-Za-z0-9])|(?<![0-9])%[a-z]{{4,63}}[0-9]?{_END}|(?<![0-9]){_GENERIC_PRINTF}",
        rf"(?<![0-9])(?:%L?[0-9]{{1,2}}(?![0-9])|{_STRFTIME_FIELD}{_END})",
        rf"\{{\{{\{{[^{{}}\n]{{1,99}}\}}\}}\}}|\{{\{{[^{{}}\n]{{1,99}}\}}\}}|{_FLUENT}",
        rf"''{_BRACE}''|[$#]?{_BRACE}",
        rf"\$\({_NAME}\)|(?:\$[A-Z]{{1,3}}\$[0-9]{{1,7}})|\${_NAME}\$?|\$[1-9]\$",
        rf"(?<![^\s(\"']):[a-z][a-z_]{{1,63}}{_END}",
    ]
)
_FIELD_PATTERNS = {
    "c": _C,
    "objc": f"{_APPLE}|{_C}",
    "python": _PYTHON,
    "java-printf": _JAVA,
    "ruby": f"{_RUBY_NAMED}|{_PRINTF}",
    "sh": _SHELL,
    "strftime": f"%%|{_STRFTIME_FIELD}",
    "boost": rf"%[0-9]{{1,2}}%|%\|[^|\n]{{1,30}}\||{_C}",
    "go": rf"%%|%[-+ #0]{{0,5}}{_WIDTH}(?:\[[0-9]{{1,2}}\])?[A-Za-z]",
    **dict.fromkeys(["qt", "qt-plural", "kde", "kde-kuit", "smalltalk", "ycp"], _QT),
    **dict.fromkeys(["python-brace", "csharp", "rust", "c++"], rf"\{{\{{|\}}\}}|{_BRACE}"),
    **dict.fromkeys(["java", "perl-brace", "icu"], _BRACE),
    **dict.fromkeys(["php", "perl", "awk", "tcl", "lua", "javascript", "elisp", "librep", "d"], _PRINTF),
    **dict.fromkeys(["lisp", "scheme"], r"~[0-9,#vV:@]{0,12}[A-Za-z%&~{}\[\];*^]"),
    "fluent": _FLUENT,
}

NUMBERED_PRINTF_DIALECTS = {
    "c",
    "objc",
    "java-printf",
    "ruby",
    "php",
    "perl",
    "awk",
    "tcl",
    "javascript",
    "elisp",
    "boost",
}

_TAG = "|".join(
    [
        r"</?[A-Za-z0-9][A-Za-z0-9_:.-]{0,63}(?:\s[^<>=]{1,99}=[^<>]{1,2000}|\s?/?)>",
        r"\{[0-9]{1,3}>|<[0-9]{1,3}\}",
        rf"\{{\{{[#/]?{_NAME}\}}\}}",
    ]
)
_URL_CHARACTER = r"[A-Za-z0-9À-ÖØ-öø-ɏ/#@$&+=%~_-]"
_URL_TAIL = rf"(?:[.,:;!?*']{{0,8}}(?:{_URL_CHARACTER}|\((?:{_URL_CHARACTER}|[.,]){{0,99}}\)))+"
_SEGMENT = r"\.?[A-Za-z0-9_~*-]{1,99}(?:\.[A-Za-z0-9_*-]{1,99}){0,8}"
_DOMAINS = "com|org|net|edu|gov|info|io|dev|app|de|jp|uk|fr|cn|eu|ru|ch|nl|kr"
_EXTENSIONS = (
    "txt|md|rst|pdf|rtf|csv|tsv|log|ini|cfg|conf|toml|ya?ml|jsonl?|xml|x?html?|css|jsx?|tsx?|py|sh|bat|exe|dll|jar|"
    "java|cpp|rs|rb|php|sql|db|zip|gz|xz|tar|png|jpe?g|gif|svg|bmp|tiff?|webp|mp[34]|wav|mov|avi|docx?|xlsx?|pptx?|"
    "od[tspgbfm]|ot[tspg]|oxt|pot?|tmx|xlf|xliff|bak|tmp|dat|bin|iso|msi|deb|rpm|apk|dmg"
)
_LITERALS = "|".join(
    [
        rf"{_START}(?:[a-z]{{2,10}}://|mailto:|www\.){_URL_TAIL}",
        r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63})+",
        rf"(?:{_START}[A-Za-z]:|\\\\{_SEGMENT})(?:\\(?:Program Files(?: \(x86\))?|"
        rf"{_SEGMENT}(?:(?: {_SEGMENT}){{1,2}}(?=\\))?))+\\?",
        r"(?<![A-Za-z0-9_.])[A-Za-z_][A-Za-z0-9_.]{0,63}\(\)|&&",
        r"(?<![^\s(\u3000-\u9fff])\.[a-z]{2,20}(?![A-Za-z0-9])",
        rf"(?<![^\s(\"'“„=\u3000-\u30ff])(?:~|\.\.?)?(?:/(?=[.A-Za-z]){_SEGMENT})+/?",
        rf"(?<![A-Za-z0-9_./-])(?:{_SEGMENT}/){{0,8}}[A-Za-z0-9_*-]{{1,99}}(?:\.[A-Za-z0-9_-]{{1,63}}){{0,8}}"
        rf"\.(?:(?:{_DOMAINS})(?:(?=[/:][A-Za-z0-9]){_URL_TAIL})?|{_EXTENSIONS}|JPE?G|PNG|PDF|TXT|EXE){_END}",
        r"(?<![^\s(\[\"'“„\u3000-\u30ff])--[a-z][a-z0-9]{0,30}(?:-[a-z0-9]{1,30}){0,8}",
        rf"(?<![^\s(\[\"'])-[A-Za-z](?![\w-])|{_START}@{_NAME}",
        r"\[X[0-9]{1,5}X\]|`[^`\n]{1,199}`|(?:\\[nrt])+",
        rf"(?:[{EMOJI_RANGES}][\ufe0f\u200d\U000e0020-\U000e007f]*|[0-9#*©®‼-㊙]\ufe0f\u20e3?)+",
        f"[{_RESERVED_CHARACTERS}]",
    ]
)
_HINT = re.compile(
    rf"[<%{{}}$@/\\`~\[\ufe0f{EMOJI_RANGES}{_RESERVED_CHARACTERS}]"
    r"|[.:][A-Za-z0-9]|-(?<![A-Za-z0-9]-)|&&|\(\)"
)
_SCAN_CHARACTERS = 1000  # a regular expression holds the GIL, so one scan of a long text would stall other threads
_TAG_NAME = re.compile(r"[\w:.-]+")


class PlaceholderMatch(NamedTuple):
    start: int
    end: int
    text: str
    kind: PlaceholderKind


@dataclass(frozen=True)
class PlaceholderSyntax:
    """`format_name` is a gettext flag such as `c-format`; with None or an unknown name, all common fields match."""

    format_name: str | None = None
    custom_patterns: tuple[str, ...] = ()
    is_wrapped: bool = False  # whether a line break inside a sentence is only line wrapping

    def __post_init__(self) -> None:
        for pattern in self.custom_patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(f"Placeholder pattern {pattern!r} is not a regular expression: {error}.") from error

    @property
    def dialect(self) -> str:
        """`c` for `c-format`; empty without a format name."""
        return (self.format_name or "").removesuffix("-format")

    @property
    def needs_field_order(self) -> bool:
        """Whether printf fields must stay in order, because they cannot be numbered or may be Python's."""
        return self.dialect not in NUMBERED_PRINTF_DIALECTS


DEFAULT_SYNTAX = PlaceholderSyntax()


def find_placeholders(text: str, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> list[PlaceholderMatch]:
    """Return non-overlapping placeholders in text order. Custom patterns take precedence over built-in ones."""
    if not syntax.custom_patterns:
        return list(_find_builtin(text, syntax.dialect, 0, len(text))) if _HINT.search(text) else []
    spans = [match.span() for pattern in syntax.custom_patterns for match in re.finditer(pattern, text) if match[0]]
    placeholders: list[PlaceholderMatch] = []
    offset = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= offset:
            placeholders += _find_builtin(text, syntax.dialect, offset, start)
            placeholders.append(PlaceholderMatch(start, end, text[start:end], "custom"))
            offset = end
    return [*placeholders, *_find_builtin(text, syntax.dialect, offset, len(text))]


def blank_placeholders(text: str, placeholders: Sequence[PlaceholderMatch]) -> str:
    """Overwrite each placeholder character with U+FFFC, so that offsets are preserved."""
    if not placeholders:
        return text
    characters = list(text)
    for start, end, _, _ in placeholders:
        characters[start:end] = "\ufffc" * (end - start)
    return "".join(characters)


def blank_all_placeholders(text: str, syntax: PlaceholderSyntax) -> str:
    return blank_placeholders(text, find_placeholders(text, syntax))


def pair_tags(texts: Iterable[str]) -> list[tuple[int, int]]:
    """Return the (opening, closing) indices of `<b>…</b>`, `{1>…<1}` and `{{b}}…{{/b}}`. An empty text is no tag."""
    open_indices: dict[str, list[int]] = defaultdict(list)  # a stack per tag name
    pairs = []
    for index, text in enumerate(texts):
        name = _TAG_NAME.search(text)
        if not name or text.endswith("/>"):
            continue
        stack = open_indices[name[0].lower()]
        if not is_closing_tag(text):
            stack.append(index)
        elif stack:
            pairs.append((stack.pop(), index))
    return pairs


def is_closing_tag(text: str) -> bool:
    return text.startswith(("</", "{{/")) or (text[0] == "<" and text[-1] == "}")


def _classify_mustaches(matches: list[PlaceholderMatch]) -> list[PlaceholderMatch]:
    """`{{name}}` is a tag only if it is one of a pair. Alone, it is a field, which stands for a word."""
    if not any(match.kind == "tag" and match.text.startswith("{{") for match in matches):
        return matches
    paired_indices = set(chain(*pair_tags(match.text if match.kind == "tag" else "" for match in matches)))
    return [
        match._replace(kind="field") if match.text.startswith("{{") and index not in paired_indices else match
        for index, match in enumerate(matches)
    ]


@lru_cache(maxsize=16)  # consecutive rules scan the same sentence
def _find_builtin(text: str, dialect: str, start: int, end: int) -> tuple[PlaceholderMatch, ...]:
    pattern = _compile_pattern(dialect)
    matches = []
    while start < end:
        if match := pattern.match(text, start, end):
            kind = cast(PlaceholderKind, match.lastgroup)
            matches.append(PlaceholderMatch(*match.span(kind), match[kind], kind))
        start = match.end() if match else start + _SCAN_CHARACTERS
    return tuple(_classify_mustaches(matches))


@lru_cache(maxsize=64)
def _compile_pattern(dialect: str) -> re.Pattern[str]:
    """The pattern skips to the first placeholder that starts within `_SCAN_CHARACTERS`."""
    if dialect in _FIELD_PATTERNS:
        syntax = f"(?P<field>{_FIELD_PATTERNS[dialect]})|(?P<tag>{_TAG})"
    else:
        syntax = f"(?P<tag>{_TAG})|(?P<field>{_GENERIC_FIELDS})"
    return re.compile(f"(?s:.{{0,{_SCAN_CHARACTERS}}}?)(?:{syntax}|(?P<literal>{_LITERALS}))")
