"""What checking returns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

type Side = Literal["source", "translation"]
type ErrorKind = Literal[
    "omitted",
    "repeated",
    "added",
    "unrelated",
    "shifted",
    "number",
    "placeholder",
    "tag",
    "url",
    "accelerator",
    "untranslated",
    "glossary",
    "inconsistent",
]

SIDES: tuple[Side, Side] = ("source", "translation")
RULE_RISK = 0.9  # a rule has no probability, and its findings are listed before most that have one


@dataclass(frozen=True)
class ErrorSpan:
    """Characters `start` to `end` of the text that `side` names. `message` says what the kind does not."""

    kind: ErrorKind
    side: Side
    start: int
    end: int
    text: str
    message: str = ""


@dataclass(frozen=True)
class Verdict:
    """Both risks run from 0 to 1. `judged` is false if only the rules could be applied.

    A verdict that is not flagged can still have issues, which are often intended.
    """

    risk: float
    flagged: bool
    issues: list[ErrorSpan]
    omission_risk: float = 0.0
    judged: bool = True

    def add_issues(self, issues: Iterable[ErrorSpan], is_flagged: bool = True) -> "Verdict":
        issues = list(issues)
        if issues and is_flagged:
            return replace(self, risk=max(self.risk, RULE_RISK), flagged=True, issues=self.issues + issues)
        return replace(self, issues=self.issues + issues)


def make_span(kind: ErrorKind, side: Side, text: str, span: tuple[int, int], message: str = "") -> ErrorSpan:
    start, end = span
    return ErrorSpan(kind, side, start, end, text[start:end], message)


def make_whole_span(kind: ErrorKind, side: Side, text: str, message: str = "") -> ErrorSpan:
    """The span excludes outer whitespace."""
    start = len(text) - len(text.lstrip())
    return make_span(kind, side, text, (start, max(start, len(text.rstrip()))), message)


def check_blank_pair(source: str, translation: str) -> Verdict:
    """Return the verdict on a pair of which at least one side is blank."""
    if source.strip():
        return Verdict(1.0, True, [make_whole_span("omitted", "source", source)], omission_risk=1.0)
    if translation.strip():
        return Verdict(1.0, True, [make_whole_span("added", "translation", translation)])
    return Verdict(0.0, False, [])
