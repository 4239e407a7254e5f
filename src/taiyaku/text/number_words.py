"""Values written without digits: number words, month names and kanji numerals."""

import re
from decimal import Decimal
from functools import cache

from babel import Locale, localedata

_ENGLISH = (
    "zero/none/no one/first/once/single/a/an two/second/twice/double/both three/third/triple four/fourth/quarter "
    "five/fifth six/sixth seven/seventh eight/eighth nine/ninth ten/tenth/decade eleven/eleventh "
    "twelve/twelfth/dozen/noon/midnight thirteen/thirteenth fourteen/fourteenth fifteen/fifteenth sixteen/sixteenth "
    "seventeen/seventeenth eighteen/eighteenth nineteen/nineteenth twenty/twentieth/twenties "
    "thirty/thirtieth/thirties/half forty/fortieth/forties fifty/fiftieth/fifties sixty/sixtieth/sixties "
    "seventy/seventieth/seventies eighty/eightieth/eighties ninety/ninetieth/nineties"
)
_GERMAN = (
    "null ein/eins/erst zwei/beid/doppel drei/dritt vier fünf sechs sieben/siebt acht neun zehn elf zwölf dreizehn "
    "vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig "
    "neunzig"
)
_VALUES = [*range(20), *range(20, 100, 10)]
_WORD_VALUES = {
    language: {word: value for words, value in zip(table.split(), _VALUES, strict=True) for word in words.split("/")}
    for language, table in (("en", _ENGLISH), ("de", _GERMAN))
}
SCALES = {
    **dict.fromkeys(["十", "拾"], 10),
    **dict.fromkeys(["百", "hundred", "hundert"], 100),
    **dict.fromkeys(["千", "천", "thousand", "tausend"], 10**3),
    **dict.fromkeys(["万", "萬", "만"], 10**4),
    **dict.fromkeys(["million", "millionen", "mio"], 10**6),
    **dict.fromkeys(["億", "亿", "억"], 10**8),
    **dict.fromkeys(["billion", "milliarde", "milliarden", "mrd"], 10**9),
    **dict.fromkeys(["兆", "trillion", "billionen"], 10**12),
}
_KANJI_DIGITS = str.maketrans("〇零一二两三四五六七八九壱弐参", "001223456789123")
_KANJI_NUMERAL = re.compile("[〇零一二两三四五六七八九壱弐十百千万萬億亿兆]{1,30}")
_KANJI_WORDS = {"元年": 1, "初": 1, "ひと": 1, "ふた": 2, "両": 2, "半": 30, "ゼロ": 0, "正月": 1, "正午": 12}
_GERMAN_PART = re.compile("|".join(sorted([*_WORD_VALUES["de"], *SCALES, "und"], key=len, reverse=True)))
_GERMAN_NUMERAL = re.compile(rf"\b((?:{_GERMAN_PART.pattern}){{1,12}}+)")
_ROMAN_NUMERALS = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]


def combine_terms(terms: list[Decimal | str]) -> Decimal:
    """Evaluate values and keys of `SCALES` in reading order: 1, 万, 2, 千 is 12000."""
    total = Decimal(0)
    group = Decimal(0)
    pending = Decimal(0)
    for term in terms:
        if isinstance(term, Decimal):
            pending += term
            continue
        if SCALES[term] < 1000 or term in "千천":
            group += (pending or 1) * SCALES[term]
        else:
            total += (group + pending or 1) * SCALES[term]
            group = Decimal(0)
        pending = Decimal(0)
    return total + group + pending


def extract_word_values(text: str, language: str) -> set[Decimal]:
    """Return every value that the words of `text` can express. `language` is a base language code."""
    values = {Decimal(value) for word, value in _KANJI_WORDS.items() if word in text}
    for numeral in _KANJI_NUMERAL.findall(text):
        terms = re.findall(r"\d+|\D", numeral.translate(_KANJI_DIGITS))
        values.add(combine_terms([Decimal(term) if term.isdecimal() else term for term in terms]))
    words = re.findall(r"[^\W\d_]+|[,.;:]", text)
    values.update(Decimal(_ROMAN_NUMERALS.index(word) + 1) for word in words if word in _ROMAN_NUMERALS[1:])
    months = _load_month_names(language)
    values.update(Decimal(months[word.lower()]) for word in words if word.lower() in months)
    word_values = _WORD_VALUES.get(language, {})
    if language == "de":
        words = [word for numeral in _GERMAN_NUMERAL.findall(text.lower()) for word in _split_german(numeral)]
    run: list[Decimal | str] = []
    for word in [*map(str.lower, words), "."]:
        if word in word_values or word in SCALES:
            run.append(Decimal(word_values[word]) if word in word_values else word)
            values.add(combine_terms(run[-1:]))
            if word in ("a", "an", "no"):
                run = []
        elif run and word not in ("and", "und"):
            values.add(combine_terms(run))
            run = []
    return values


def _split_german(numeral: str) -> list[str]:
    parts = _GERMAN_PART.findall(numeral)
    return parts if parts[-1] in SCALES else [*parts, "."]


@cache
def _load_month_names(language: str) -> dict[str, int]:
    if not localedata.exists(language):
        return {}
    contexts = Locale(language).months
    return {
        name.lower().rstrip("."): month
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for month, name in contexts[context][width].items()
    }
