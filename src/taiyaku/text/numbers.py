"""Extract numeric values in any written form, and compare those of a source and its translation."""

import re
from collections import Counter
from decimal import Decimal
from functools import cache
from itertools import pairwise, product, zip_longest
from typing import NamedTuple

from taiyaku.text.dates import find_dates, get_locale, write_date
from taiyaku.text.languages import get_base_language
from taiyaku.text.number_words import SCALES, combine_terms, extract_word_values

# A string is an identifier, such as a version, a phone number or digits with leading zeros.
Value = Decimal | str
Reading = tuple[Value, ...]

_DIGIT = re.compile(r"\d")
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(ord("！"), ord("～"))} | str.maketrans("−٫٬", "-.,")
_DIGITS = r"\d+(?:[.,]\d+|[\u00a0\u202f\u2009'’]\d{3}(?!\d))*"
_CJK_SCALE = "[十百千万萬億亿兆천만억]"
_SCALE_WORD = "|".join(sorted(filter(str.isascii, SCALES), key=len, reverse=True))
_VERBATIM = "|".join(
    [
        r"(?:\+\d{1,3}[ -])?(?:\(\d{2,4}\) ?|\d{1,4}-){1,2}\d{2,4}-\d{4}|\d{3}-\d\d(?!00)\d\d",  # phone numbers
        r"\d{4}-\d\d-\d\d|\d{1,4}(?:/\d{1,4}){1,2}|\d{1,3}:\d",  # dates, fractions and ratios
        r"\d{1,4}(?:\.\d{1,4}){2,3}(?::\d{1,5}|-[a-z]{1,8}\.?\d{1,4})",  # addresses with a port, pre-releases
        r"0x[0-9A-Fa-f]{1,16}|[A-Z]{1,8}[-.v]?\d{1,9}(?:[-.]\d{1,9}){0,4}",  # codes
    ]
)
# Compiled on first use, because that takes milliseconds and most sentences have no digit.
_NUMBER = (
    rf"(?P<verbatim>(?<![A-Za-z\d])(?:(?=[A-Z])|(?<!\d[.,:/-]))(?:{_VERBATIM})(?!\d|[.,:/-]\d))"
    r"|(?P<time>(?<![\d:])\d\d?:\d\d(?::\d\d)?(?!\d))"
    r"|(?P<spaced>\d{1,3}(?: \d{3}){1,6}(?![\d]|[.,]\d{3}))"
    rf"|(?P<scaled>(?:{_DIGITS}{_CJK_SCALE}{{1,2}}){{1,6}}(?:{_DIGITS})?|{_DIGITS}\s(?i:{_SCALE_WORD})\b)"
    rf"|{_DIGITS}"
)
_TERM = re.compile(rf"{_DIGITS}|{_CJK_SCALE}|[a-z]+")
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?"),
    ",": re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
}
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d{4}\.\d\d?\.\d\d?")
_ERA_OFFSETS = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018}
_ERA_YEAR = r"[一-鿿]{2,4}(?:\d\d?|元)年?"
_ERA_YEARS = rf"{_ERA_YEAR}(?:[/／、・]{_ERA_YEAR})?"
_ERA_BESIDE_YEAR = re.compile(rf"{_ERA_YEARS}\s?[(（、]\d{{3,4}}年?|\d{{3,4}}年\s?[(（]{_ERA_YEARS}")
_COUNT_OF_ONE = re.compile("[1１] ?[つ度回人個]")
_AFTERNOON = re.compile(r"\s?(?:[pP]\.?[mM]\b)")


class Number(NamedTuple):
    """Each reading is one interpretation, as the values that a translation must then contain."""

    start: int
    end: int
    readings: tuple[Reading, ...]
    is_ordered: bool = False  # whether a reading's values must stay adjacent and in order, as a time's do


def extract_numbers(text: str, language: str) -> list[Number]:
    """Return the numbers that are written with digits. Blank the placeholders of `text` first."""
    if not _DIGIT.search(text):
        return []
    text = text.translate(_HALF_WIDTH)
    decimal_symbol = _get_decimal_symbol(language)
    numbers = []
    date_indices: set[int] = set()
    for start, end, *fields in find_dates(text, language):
        numbers.append(Number(start, end, (tuple(Decimal(field) for field in fields if field),)))
        date_indices.update(range(start, end))
    for match in re.finditer(_NUMBER, text):
        if match.start() not in date_indices:
            readings = _read_match(match, decimal_symbol)
            numbers.append(Number(*match.span(), tuple(_apply_context(readings, match)), bool(match["time"])))
    return sorted(numbers, key=lambda number: number.start)


def compare_numbers(
    source: str, translation: str, source_language: str, target_language: str
) -> tuple[list[Number], list[Number]]:
    """Return the source numbers that the translation lacks, and the translation's that the source lacks."""
    if not (_DIGIT.search(source) or _DIGIT.search(translation)):
        return [], []
    source_numbers = extract_numbers(source, source_language)
    target_numbers = extract_numbers(translation, target_language)
    lost = _find_unmatched(source_numbers, target_numbers, translation, target_language)
    invented = _find_unmatched(target_numbers, source_numbers, source, source_language)
    # "Again" is もう1度: an added count of one states nothing new.
    invented = [number for number in invented if lost or not _COUNT_OF_ONE.match(translation, number.start)]
    return lost, invented


def _find_unmatched(numbers: list[Number], others: list[Number], other_text: str, language: str) -> list[Number]:
    """A number with one reading uses up its counterpart, so that a repeated or a half-lost value is found."""
    if not numbers:
        return []
    counts = Counter(
        value for number in others for value in {value for reading in number.readings for value in reading}
    )
    values = set(counts)
    alternatives = [column for number in others for column in zip_longest(*number.readings)]
    adjacent_values = {pair for left, right in pairwise(alternatives) for pair in product(left, right)}
    unmatched = []
    for number in numbers:
        if number.is_ordered and len(number.readings[0]) > 1:
            is_matched = any(adjacent_values.issuperset(pairwise(reading)) for reading in number.readings)
        elif len(number.readings) > 1 or len(number.readings[0]) > 1:
            is_matched = any(map(values.issuperset, number.readings))
        else:
            [[value]] = number.readings
            counts[value] -= 1
            is_matched = counts[value] >= 0
        if not is_matched:
            unmatched.append(number)
    if not unmatched:
        return []
    word_values = extract_word_values(other_text, get_base_language(language))

    def is_written_in_words(reading: Reading) -> bool:
        return not word_values.isdisjoint(reading) and (values | word_values).issuperset(reading)

    return [number for number in unmatched if not any(map(is_written_in_words, number.readings))]


def localize_number(text: str, source_language: str, target_language: str) -> str:
    """Return a date in the target's format, or a number with its separators exchanged if its value would change."""
    if dates := find_dates(text, source_language):
        return write_date(dates[0], target_language)
    if not any(compare_numbers(text, text, source_language, target_language)):
        return text
    return text.translate(str.maketrans(".,", ",."))


def _read_match(match: re.Match[str], decimal_symbol: str) -> list[Reading]:
    text = match[0]
    if match["time"]:
        hour, *rest = map(Decimal, text.split(":"))
        minutes = tuple(filter(None, rest))
        return [(hour, *minutes), (hour % 12 or Decimal(12), *minutes)]
    if match["verbatim"]:
        return [(text,)]
    if match["spaced"]:
        return [(Decimal(text.replace(" ", "")),), tuple(map(_read_integer, text.split()))]
    if match["scaled"]:
        terms: list[Decimal | str] = []
        for term in _TERM.findall(text.lower()):
            terms.append(term if term in SCALES else Decimal(_read_scalar(term, decimal_symbol)))
        return [(combine_terms(terms),)]
    return _read_digits(text, decimal_symbol)


def _read_scalar(text: str, decimal_symbol: str) -> Decimal:
    value = _read_digits(text, decimal_symbol)[0][0]
    return value if isinstance(value, Decimal) else Decimal(re.sub(r"\D", "", value))


def _read_digits(text: str, decimal_symbol: str) -> list[Reading]:
    text = re.sub(r"[^\d.,]", "", text)
    parts = re.split("[.,]", text)
    if len(parts) == 1:
        return [(_read_integer(text),)]
    other_symbol = "," if decimal_symbol == "." else "."
    for symbol, separator in ((decimal_symbol, other_symbol), (other_symbol, decimal_symbol)):
        is_local_decimal = len(parts) == 2 and separator == decimal_symbol
        if _GROUPED[symbol].fullmatch(text) and not is_local_decimal:
            return [(Decimal(text.replace(separator, "").replace(symbol, ".")),)]
    if len(parts) == 2:
        decimal = ".".join(parts)
        # A trailing zero states a version or a precision, so its spelling must match too.
        readings: list[Reading] = [(Decimal(decimal), decimal) if decimal.endswith("0") else (Decimal(decimal),)]
        is_list = "," in text and decimal_symbol == "."
        return [*readings, tuple(map(_read_integer, parts))] if is_list else readings
    if "," in text:
        return [tuple(value for item in text.split(",") for value in _read_digits(item, ".")[0])]
    return [(text,), tuple(map(Decimal, parts))] if _DOTTED_DATE.fullmatch(text) else [(text,)]


def _read_integer(digits: str) -> Value:
    return digits if len(digits) > 2 and digits[0] == "0" else Decimal(digits)


def _apply_context(readings: list[Reading], match: re.Match[str]) -> list[Reading]:
    """Add the readings that neighbouring characters imply: a sign, an era, p.m. or 割."""
    value, *rest = readings[0]
    if not isinstance(value, Decimal):
        return readings
    text = match.string
    before = text[max(match.start() - 2, 0) : match.start()]
    after = text[match.end() : match.end() + 1]
    if before.endswith("-"):
        is_sign = before[:-1] in ("", " ", "(", "=")
        return [(-value, *rest)] if is_sign else [*readings, (-value, *rest)]
    if before in _ERA_OFFSETS:
        readings.append((value + _ERA_OFFSETS[before],))
    if before == "午後" or _AFTERNOON.match(text, match.end()):
        readings.append((value + 12, *rest))
    if after == "時" and 12 < value <= 24:
        readings.append((value - 12,))
    if after == "割":
        readings.append((value * 10,))
    if after in ("年", "(", ")") and value < 100:
        # An era year is redundant beside its Western year, as in 天正10年（1582年）.
        for pair in _ERA_BESIDE_YEAR.finditer(text, max(match.start() - 20, 0), match.end() + 18):
            if pair.start() <= match.start() < pair.end():
                readings.append((max(map(Decimal, re.findall(r"\d+", pair[0]))),))
    return readings


@cache
def _get_decimal_symbol(language: str) -> str:
    from babel.numbers import get_decimal_symbol

    return "," if get_decimal_symbol(get_locale(language)) == "," else "."
