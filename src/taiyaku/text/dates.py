"""Find dates whose month is written as a word, and write them in another language."""

import re
from datetime import date
from functools import cache
from typing import NamedTuple

from babel import Locale, localedata

from taiyaku.text.languages import get_base_language

_LEAP_YEAR = 2000  # validates a date without a year


class DateMatch(NamedTuple):
    start: int
    end: int
    year: int | None
    month: int
    day: int


def get_locale(language: str) -> Locale:
    """Return the closest locale that Babel has, or English."""
    return Locale.parse(
        next(filter(localedata.exists, [language.replace("-", "_"), get_base_language(language)]), "en")
    )


def find_dates(text: str, language: str) -> list[DateMatch]:
    """Return the valid dates such as `March 17, 2031` and `17. März`."""
    months, pattern = _compile_pattern(language)
    dates = []
    for match in pattern.finditer(text):
        year = int(match["year"]) if match["year"] else None
        month = months[match["leading_month"] or match["trailing_month"]]
        day = int(match["leading_day"] or match["trailing_day"])
        try:
            date(year or _LEAP_YEAR, month, day)
        except ValueError:
            continue
        dates.append(DateMatch(*match.span(), year, month, day))
    return dates


def write_date(match: DateMatch, language: str) -> str:
    from babel.dates import format_date, format_skeleton

    value = date(match.year or _LEAP_YEAR, match.month, match.day)
    locale = get_locale(language)
    return format_date(value, "long", locale) if match.year else format_skeleton("MMMMd", value, locale=locale)


@cache
def _compile_pattern(language: str) -> tuple[dict[str, int], re.Pattern[str]]:
    from babel.dates import get_month_names

    months = {name: month for month, name in get_month_names(locale=get_locale(language)).items() if name.isalpha()}
    names = "|".join(months) or "(?!)"
    ordinal = "(?:st|nd|rd|th)?"
    return months, re.compile(
        rf"\b(?:(?P<leading_month>{names}) (?P<trailing_day>\d\d?){ordinal}"
        rf"|(?<![.,:])(?P<leading_day>\d\d?){ordinal}\.? (?P<trailing_month>{names}))"
        r"(?:,? (?P<year>[1-9]\d{2,3}))?\b(?![.,:]\d)"
    )
