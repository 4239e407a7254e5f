"""Number positional format fields, so that a translation can reorder them."""

import re
from collections.abc import Sequence
from itertools import count

from taiyaku.text.placeholder_syntax import (
    DEFAULT_SYNTAX,
    NUMBERED_PRINTF_DIALECTS,
    PlaceholderMatch,
    PlaceholderSyntax,
)

_BRACE_DIALECTS = {"", "python-brace", "rust", "c++"}
_POSITIONAL_PRINTF = re.compile(
    r"%(?![0-9]+\$)[-+ #0',I]*[0-9*]*(?:\.[0-9*]*)?(?:<PRI\w+>|(?:hh?|ll?|[LqjzZtT])?[A-Za-z@]|#@\w+@)"
)
_POSITIONAL_BRACE = re.compile(r"(?<![$#])\{(?=[}:!.\[])")
_GENERIC_CONVERSION = re.compile(r"(?:[diouxXeEfFgGcspr@>])$")


def is_positional(placeholder: PlaceholderMatch, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> bool:
    """Whether the field consumes the next argument, as `%s` and `{}` do."""
    text = placeholder.text
    if placeholder.kind != "field" or text in ("%m", "%n") or syntax.dialect == "strftime":
        return False
    if _POSITIONAL_PRINTF.fullmatch(text):
        return bool(syntax.dialect or _GENERIC_CONVERSION.search(text))
    return bool(_POSITIONAL_BRACE.match(text))


def number_fields(placeholders: Sequence[PlaceholderMatch], syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> list[str]:
    """Return each placeholder's text with explicit argument numbers: `%d %s` gives `%1$d` and `%2$s`."""
    printf_numbers = count(1)
    brace_numbers = count(0)
    texts = []
    for placeholder in placeholders:
        text = placeholder.text
        if is_positional(placeholder, syntax):
            if text[0] == "{":
                text = _POSITIONAL_BRACE.sub(lambda _: f"{{{next(brace_numbers)}", text)
            else:
                # A `*` width or precision consumes its argument before the value does.
                specifier = re.sub(r"\*", lambda _: f"*{next(printf_numbers)}$", text[1:])
                text = f"%{next(printf_numbers)}${specifier}"
        texts.append(text)
    return texts


def supports_numbering(placeholder: PlaceholderMatch, syntax: PlaceholderSyntax = DEFAULT_SYNTAX) -> bool:
    """Without a format name, `%s` may be Python's, which has no numbered form; `%@` can only be Apple's."""
    if placeholder.text[0] == "{":
        return syntax.dialect in _BRACE_DIALECTS
    return syntax.dialect in NUMBERED_PRINTF_DIALECTS or placeholder.text.endswith("@")
