"""Numbers that differ between a source and its translation."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache

from taiyaku.quality.results import ErrorSpan, make_span
from taiyaku.text.dates import get_locale
from taiyaku.text.languages import LanguagePair, get_base_language
from taiyaku.text.numbers import Number, compare_numbers

# Elsewhere, a number up to `_MAX_SPELLED_VALUE` that only one side has in digits may be a word on the other.
_LANGUAGES_WITH_NUMBER_WORDS = ("en", "de", "ja", "zh")
_MAX_SPELLED_VALUE = 20
_IMPLIED_VALUES = {
    r"doubl|\bhal[fv]|\bpair|\bcouple|binary|\bbi": {2},
    r"tripl|third": {3},
    r"quadrupl|quarter": {3, 4, 15},
    r"decimal|teen": {10, 16},
    r"decades": {20, 30, 40, 50},
    r"century|centuries": {100},
}
_ABBREVIATED_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "bn": 10**9, "tn": 10**12}
_SCALE_STEM_LENGTH = 6  # inflected forms share it: bilion, bilionů
_NEXT_WORD = re.compile(r"\s?([^\W\d_]+)")
_AFTERNOON = re.compile(r"\d\s?p\.?m\b|下午|晚上|午後", re.IGNORECASE)
_ERA_YEAR = re.compile(r"(?<=[一-鿿]{2})\d\d?(?:-\d\d?)?年")


def check_numbers(texts: tuple[str, str], proses: tuple[str, str], language_pair: LanguagePair) -> Iterator[ErrorSpan]:
    """`proses` are the `texts` after `extract_prose`."""
    source, translation = texts
    lost, invented = compare_numbers(*proses, *language_pair)
    lost_forms = [_list_forms(number, proses[0], language_pair.source) for number in lost]
    invented_forms = [_list_forms(number, proses[1], language_pair.target) for number in invented]
    lost = _drop_matched(lost, lost_forms, set().union(*invented_forms))
    invented = _drop_matched(invented, invented_forms, set().union(*lost_forms))
    if get_base_language(language_pair.source) == "ja" and any(_is_year(number) for number in invented):
        # An era year became a Western year, which would take a table of the eras to verify.
        era_years = [number for number in lost if _ERA_YEAR.match(proses[0], number.start)]
        converted_years = list(filter(_is_year, invented))[: len(era_years)]
        lost = [number for number in lost if number not in era_years]
        invented = [number for number in invented if number not in converted_years]
    if not invented:
        lost = [number for number in lost if not _may_be_word(number, proses[1], language_pair.target)]
    elif not lost:
        if not any(map(str.isdecimal, proses[0])):  # an added 1 then stands for an article or for "each"
            invented = [number for number in invented if _get_value(number) != 1]
        invented = [number for number in invented if not _may_be_word(number, proses[0], language_pair.source)]

    for old, new in zip(lost, invented, strict=False):
        message = f"The source has {source[old.start : old.end]}."
        yield make_span("number", "translation", translation, (new.start, new.end), message)
    for number in lost[len(invented) :]:
        yield make_span("number", "source", source, (number.start, number.end), "The translation lacks this number.")
    for number in invented[len(lost) :]:
        span = (number.start, number.end)
        yield make_span("number", "translation", translation, span, "The source lacks this number.")


def _drop_matched(numbers: list[Number], forms: list[set[object]], other_forms: set[object]) -> list[Number]:
    return [number for number, own_forms in zip(numbers, forms, strict=True) if own_forms.isdisjoint(other_forms)]


def _list_forms(number: Number, text: str, language: str) -> set[object]:
    """Return what the number may stand for, besides the readings that `compare_numbers` has tried."""
    written = text[number.start : number.end]
    fields = [int(field) for field in re.findall(r"\d{1,30}", written)]
    values = {reading[0] for reading in number.readings if len(reading) == 1 and isinstance(reading[0], Decimal)}
    forms: set[object] = set()
    if not values:
        # Translators respell codes and reorder dates: UTF8 and UTF-8, 2031-03-17 and 17.03.2031.
        is_date = len(fields) == 3 and max(fields) > 31
        forms.add(tuple(sorted(fields) if is_date else fields))
        if len(fields) == 1 and not written[0].isdigit():
            values = {Decimal(fields[0])}
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)万亿", written):
        values = {Decimal(match[1]) * 10**12}
    next_word = _NEXT_WORD.match(text, number.end)
    scale = _find_scale(next_word[1], language) if next_word else 1
    forms |= values | {value * scale for value in values}
    if _AFTERNOON.search(text, max(number.start - 8, 0), number.end + 16):
        forms |= {value + 12 for value in values if value < 12}
    if re.fullmatch(r"\d{4}[-–]", text[max(number.start - 5, 0) : number.start]) and len(written) == 2:
        forms.add(Decimal(text[number.start - 5 : number.start - 3] + written))  # 1305-58
    return forms


def _find_scale(word: str, language: str) -> int:
    word = word.lower()
    stem_scales = _load_scale_stems(language)
    stems = (word[:length] for length in range(_SCALE_STEM_LENGTH, 0, -1))
    return _ABBREVIATED_SCALES.get(word) or next((stem_scales[stem] for stem in stems if stem in stem_scales), 1)


@cache
def _load_scale_stems(language: str) -> dict[str, int]:
    """Read the words for a thousand, a million and so on from CLDR's patterns, such as `00 miliard`."""
    stems = {}
    for patterns in get_locale(language).compact_decimal_formats["long"].values():
        for magnitude, pattern in patterns.items():
            if match := re.fullmatch(r"(0+)\s?([^\W\d_]+)", pattern.pattern):
                stems[match[2].lower()[:_SCALE_STEM_LENGTH]] = int(magnitude) // 10 ** (len(match[1]) - 1)
    return stems


def _get_value(number: Number) -> Decimal | None:
    value, *rest = number.readings[0]
    return value if isinstance(value, Decimal) and not rest else None


def _is_year(number: Number) -> bool:
    return any(isinstance(value, Decimal) and 600 < value < 2100 for value in number.readings[0])


def _may_be_word(number: Number, other_text: str, other_language: str) -> bool:
    value = _get_value(number)
    if value is None or value != value.to_integral_value():
        return False
    language = get_base_language(other_language)
    if language not in _LANGUAGES_WITH_NUMBER_WORDS:
        return 0 <= value <= _MAX_SPELLED_VALUE
    return language == "en" and any(
        value in values and re.search(pattern, other_text, re.IGNORECASE) for pattern, values in _IMPLIED_VALUES.items()
    )
