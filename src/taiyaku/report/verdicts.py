"""Formats the output of `check`: lines in descending order of risk, with their error spans highlighted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from taiyaku.formats.locations import Location
from taiyaku.quality.results import Side, Verdict
from taiyaku.report.formatting import replace_control_characters
from taiyaku.report.highlighting import Fragment, Highlight, split_fragments
from taiyaku.report.html import render_template
from taiyaku.text.languages import LanguagePair


@dataclass(frozen=True)
class CheckedLine:
    location: Location
    source: str
    translation: str
    verdict: Verdict

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(issue.kind for issue in self.verdict.issues))

    def highlight_errors(self, side: Side) -> list[Fragment]:
        highlights = [Highlight(span.start, span.end, span.kind) for span in self.verdict.issues if span.side == side]
        return split_fragments(self.source if side == "source" else self.translation, highlights)


def format_verdicts(lines: Sequence[CheckedLine]) -> str:
    """Use plain text markers instead of colors, so that they survive a pipe."""
    return "\n\n".join([format_summary(lines), *(_format_line(line) for _, line in _sort_by_risk(lines))])


def render_verdicts_page(lines: Sequence[CheckedLine], language_pair: LanguagePair) -> str:
    """The browser selects fonts by `language_pair`."""
    return render_template(
        "verdicts.html",
        lines=_sort_by_risk(lines),
        summary=format_summary(lines),
        kind_counts=_count_kinds(lines),
        language_pair=language_pair,
    )


def format_summary(lines: Sequence[CheckedLine]) -> str:
    flagged_lines = [line for line in lines if line.verdict.flagged]
    summary = f"{len(flagged_lines):,} of {len(lines):,} lines flagged"
    if flagged_lines:
        summary += ": " + ", ".join(f"{count:,} {kind}" for kind, count in _count_kinds(flagged_lines))
    if unjudged_count := sum(not line.verdict.judged for line in lines):
        summary += (
            f". Only the rules checked {unjudged_count:,} lines, which are too long or too unlike the model's training"
            " data to judge. Without MODEL, `check` judges text of any domain"
        )
    return f"{summary}."


def _count_kinds(lines: Sequence[CheckedLine]) -> list[tuple[str, int]]:
    return Counter(kind for line in lines for kind in line.kinds).most_common()


def _sort_by_risk(lines: Sequence[CheckedLine]) -> list[tuple[int, CheckedLine]]:
    """Return the lines with their indices, the flagged ones first."""
    return sorted(enumerate(lines), key=lambda item: (item[1].verdict.flagged, item[1].verdict.risk), reverse=True)


def _format_line(line: CheckedLine) -> str:
    heading = f"{line.location}  risk {line.verdict.risk:.2f}"
    if line.verdict.flagged:
        heading += "  FLAGGED"
    if not line.verdict.judged:
        heading += "  not judged"
    rows = [heading, _format_fragments(line.highlight_errors("source"))]
    rows.append(_format_fragments(line.highlight_errors("translation")))
    rows += dict.fromkeys(f"- {issue.kind}: {issue.message}" for issue in line.verdict.issues if issue.message)
    return "\n  ".join(map(replace_control_characters, rows))


def _format_fragments(fragments: list[Fragment]) -> str:
    return "".join(f"[[{kind}: {text}]]" if kind else text for text, kind in fragments)
