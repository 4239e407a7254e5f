"""Separate translatable text from list marks, tabs, indents, line endings and final punctuation."""

import re

_SEPARATOR = re.compile(r"([\t\r\n]+)")
_PREFIX = re.compile(r"\s*(?:(?:[-*+•>]|#{1,6}|\d{1,2}[.)]|\(\d{1,2}\))\s+|[・•])*")
_HARD_WRAP = re.compile(r"(?<=[^\n\t]{30}[\w,]) ?\r?\n(?=[a-z])")
_ENDINGS = (":", "：", "...", "…")


def split_layout(text: str, unwrap: bool = False) -> list[str]:
    """Return layout at even indices and translatable text at odd ones. `unwrap` joins hard-wrapped lines."""
    parts = [""]
    for cell in _SEPARATOR.split(_HARD_WRAP.sub(" ", text) if unwrap else text):
        start = match.end() if (match := _PREFIX.match(cell)) else 0
        content = cell[start:].rstrip()
        parts[-1] += cell[:start]
        if content:
            parts += [content, cell[start + len(content) :]]
    return parts


def restore_ending(source: str, translation: str) -> str:
    """Give `translation` a final colon or ellipsis if and only if `source` has one."""
    if not (source.endswith(_ENDINGS) or translation.endswith(_ENDINGS)):
        return translation
    for endings in ((":", "："), ("...", "…")):
        if source.endswith(endings) and not translation.endswith(endings):
            return translation.rstrip(".。:：… ") + next(filter(source.endswith, endings))
    if translation.endswith(_ENDINGS) and not any(ending in source for ending in (":", "：", "..", "…")):
        return (translation.rstrip(".:：… ") or translation) + ("." if source.endswith(".") else "")
    return translation
