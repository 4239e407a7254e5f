"""Language pairs, codes, names and scripts. The data comes from Unicode's CLDR, through Babel."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from babel import Locale, localedata
from babel.core import get_global

from taiyaku.text.language_tags import LanguageTag, compute_tag_distance, normalize_label, parse_language_tag
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    import regex

    from taiyaku.config.schema import TaskConfig

TextPair = tuple[str, str]  # a source text and its translation

_LANGUAGES_WITHOUT_WORD_SPACES = {"ja", "zh", "yue", "th", "lo", "km", "my", "bo"}
# CLDR's codes for combinations and variants of Unicode scripts.
_UNICODE_SCRIPTS = {"Jpan": ["Hani", "Hira", "Kana"], "Kore": ["Hang", "Hani"], "Hans": ["Hani"], "Hant": ["Hani"]}
_INFORMAL_NAMES = {
    "en": ["英文", "英", "英訳"],
    "ja": ["jp", "和文", "日", "和訳", "日本文"],
    "zh": ["cn"],
    "ko": ["kr"],
}
_ORDER_SAMPLE_PAIRS = 1000
_ORDER_SAMPLE_CHARACTERS = 200  # per text
_MIN_SWAP_GAIN = 0.3  # in script ratio
_MIN_SCRIPT_SHARE = 0.2  # of the script ratio of text that is known to be in the language


class LanguagePair(NamedTuple):
    source: str
    target: str

    @property
    def is_translation(self) -> bool:
        """False for an autoencoder."""
        return self.source != self.target

    def reversed(self) -> "LanguagePair":
        return LanguagePair(self.target, self.source)


def get_language_pairs(tasks_config: "TaskConfig", language_pair: LanguagePair) -> list[LanguagePair]:
    """Return the directions that `tasks_config` trains, the primary one first."""
    source, target = language_pair
    is_trained = {
        LanguagePair(source, target): tasks_config.translate,
        LanguagePair(target, source): tasks_config.reverse > 0,
        LanguagePair(target, target): tasks_config.autoencode != "none",
        LanguagePair(source, source): tasks_config.autoencode == "both",
    }
    return [direction for direction in is_trained if is_trained[direction]]


def check_language_codes(source: str, target: str) -> None:
    for name, language in {"source": source, "target": target}.items():
        if not re.fullmatch(r"[\w-]+", language):
            raise UserError(f"{name} must be a language code such as en or ja, got {language!r}.")
    if source == target:
        raise UserError(f"source and target must be different language codes, got {source!r} for both.")


def get_primary_subtag(code: str) -> str:
    """Return `en` for `en-US`, `en_US` and `EN`. Aliases are not resolved: use this for names, not for behavior."""
    return normalize_label(code).partition("-")[0]


@lru_cache(maxsize=1024)
def get_base_language(code: str) -> str:
    """Return the canonical code, which selects behavior: `ja` for `ja-JP`, `JA` and `jpn`, and `he` for `iw`."""
    subtag = get_primary_subtag(code)
    return get_primary_subtag(get_global("language_aliases").get(subtag, subtag))


def get_language_name(code: str) -> str:
    """Return the English name, or `code` itself for an unknown language."""
    return Locale("en").languages.get(get_base_language(code), code)


def lacks_word_spaces(language: str) -> bool:
    return get_base_language(language) in _LANGUAGES_WITHOUT_WORD_SPACES


def is_same_language(code: str, other_code: str) -> bool:
    """Codes that imply different scripts differ, such as `zh-CN` and `zh-TW`. A bare `zh` equals either."""
    tags = [parse_language_tag(code), parse_language_tag(other_code)]
    scripts = {tag.add_likely_subtags().script for tag in tags if tag.script or tag.region}
    return get_base_language(code) == get_base_language(other_code) and len(scripts) <= 1


def find_language_labels(labels: Sequence[str], language: str, other_language: str = "en") -> list[int]:
    """Return the indices of the codes or names in `labels` that denote `language` in its script, the closest first.

    Only the closest are returned if one is spelled like `language`, or if `language` names a region.
    """
    distances = [compute_label_distance(label, language, other_language) for label in labels]
    matches = sorted((distance, index) for index, distance in enumerate(distances) if distance is not None)
    is_specific = 0 in distances or bool(parse_language_tag(language).region)
    return [index for distance, index in matches if not is_specific or distance == matches[0][0]]


@lru_cache(maxsize=1024)
def compute_label_distance(label: str, language: str, other_language: str = "en") -> int | None:
    """Return 0 if the code or name `label` is spelled like `language`, more for a worse match, and None for none.

    A name may be in English, in `language` itself or in `other_language`.
    """
    label = normalize_label(label)
    subtags = normalize_label(language).removeprefix(get_primary_subtag(language))
    if label in (normalize_label(language), get_base_language(language) + subtags):  # `zho-tw` selects `zh-tw`
        return 0
    requested_tag = parse_language_tag(language)
    tags_by_name = _get_tags_by_name(requested_tag, get_base_language(other_language))
    tag = parse_language_tag(label)
    if label in tags_by_name:
        tag = tags_by_name[label]
    elif tag.language in tags_by_name and (tag.script or tag.region):  # as in English_US
        tag = tag._replace(language=requested_tag.language)
    distance = compute_tag_distance(tag, requested_tag) if tag.has_known_variants else None
    return None if distance is None else 1 + distance


def is_language_label(label: str) -> bool:
    """Return whether `label` is a code or the English name of any language that has a two-letter code."""
    tag = parse_language_tag(label)
    codes = {tag.language, get_primary_subtag(label)}
    names = Locale("en").languages
    return tag.has_known_variants and any(
        code in codes or tag.language == name.casefold() for code, name in names.items() if len(code) == 2
    )


def compute_script_ratio(text: str, language: str) -> float:
    """Return the fraction of the letters of `text` that are in the script of `language`; 0 for an unknown language."""
    pattern = _compile_script_pattern(language)
    if pattern is None:
        return 0.0
    letters = "".join(filter(str.isalpha, text))
    return sum(map(len, pattern.findall(letters))) / max(len(letters), 1)


def has_script_letter(text: str, language: str) -> bool:
    """Return whether `compute_script_ratio` is above 0, without reading all of `text`."""
    pattern = _compile_script_pattern(language)
    return pattern is not None and any(map(pattern.match, filter(str.isalpha, text)))


def check_language_order(pairs: Iterable[TextPair], source: str, target: str) -> None:
    """Raise UserError if each side of `pairs` matches the script of the other language much better than its own."""
    sample = list(islice(pairs, _ORDER_SAMPLE_PAIRS))
    source_text = _join_sample(text for text, _ in sample)
    target_text = _join_sample(text for _, text in sample)
    source_gain = compute_script_ratio(target_text, source) - compute_script_ratio(source_text, source)
    target_gain = compute_script_ratio(source_text, target) - compute_script_ratio(target_text, target)
    if min(source_gain, target_gain) > _MIN_SWAP_GAIN:
        raise UserError(
            f"The source and target appear to be swapped: the {source} side is in the script of "
            f"{get_language_name(target)} and the {target} side in that of {get_language_name(source)}. "
            "Swap the file names, or give a table's columns with --columns SOURCE,TARGET."
        )


def check_same_script(lines: Iterable[str], known_lines: Iterable[str], language: str, path: Path) -> None:
    """Raise UserError if `known_lines` are in the script of `language`, and the `lines` of `path` are not."""
    ratio, known_ratio = (compute_script_ratio(_join_sample(texts), language) for texts in (lines, known_lines))
    if ratio < _MIN_SCRIPT_SHARE * known_ratio:
        raise UserError(f"{path} does not appear to be in {get_language_name(language)}: it has another script.")


def _join_sample(texts: Iterable[str]) -> str:
    return "".join(text[:_ORDER_SAMPLE_CHARACTERS] for text in islice(texts, _ORDER_SAMPLE_PAIRS))


@lru_cache(maxsize=1024)
def _compile_script_pattern(language: str) -> "regex.Pattern[str] | None":
    import regex

    script = parse_language_tag(language).add_likely_subtags().script
    if not script:
        return None
    character_class = "".join(rf"\p{{scx={name}}}" for name in _UNICODE_SCRIPTS.get(script, [script]))
    try:
        return regex.compile(f"[{character_class}]+")
    except regex.error:  # a script code that Unicode does not use, such as Latf
        return None


@cache
def _get_tags_by_name(tag: LanguageTag, other_language: str) -> dict[str, LanguageTag]:
    """Return the names of the language of `tag`. One that implies no script, such as Chinese, gets that of `tag`."""
    script = tag.add_likely_subtags().script
    default_script = LanguageTag(tag.language).add_likely_subtags().script
    named_tag = LanguageTag(tag.language, "" if script == default_script else script)
    tags_by_name = dict.fromkeys(_INFORMAL_NAMES.get(tag.language, []), named_tag)
    for locale in filter(localedata.exists, {"en", tag.language, f"{tag.language}_{script}", other_language}):
        for code, name in Locale.parse(locale).languages.items():
            if code.partition("_")[0] == tag.language:  # also Traditional Chinese and British English
                tags_by_name[normalize_label(name)] = named_tag if code == tag.language else parse_language_tag(code)
    return tags_by_name
