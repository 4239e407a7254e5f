"""BCP 47 tags and POSIX locale names: parsing, and the distance between two tags. The data is CLDR's, through Babel."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from babel import Locale
from babel.core import get_global

_TAG = re.compile(
    r"""(?P<language>[^-.@]*)
    (?:-(?P<extended>cmn|yue)\b)?
    (?:-(?P<script>[a-z]{4}|ch[st])\b)?
    (?:-r?(?P<region>[a-z]{2}|[0-9]{3})\b)?  # Android writes zh-rTW
    (?P<variants>.*?)(?:-[a-z]-[^.@]+)?(?:\.[a-z0-9-]+)?(?:@(?P<modifier>\w+))?""",
    re.VERBOSE | re.DOTALL,
)
# .NET's legacy culture names, and the modifiers of POSIX locales.
_SCRIPT_ALIASES = {
    "chs": "Hans",
    "cht": "Hant",
    "latin": "Latn",
    "latn": "Latn",
    "ijekavianlatin": "Latn",
    "iqtelif": "Latn",
    "cyrillic": "Cyrl",
    "devanagari": "Deva",
    "shaw": "Shaw",
}
_EQUIVALENT_LANGUAGES = {"no": "nb"}  # CLDR keeps both codes for the same written Norwegian


class LanguageTag(NamedTuple):
    """An absent subtag is empty. Extensions and private-use subtags are dropped."""

    language: str
    script: str = ""
    region: str = ""
    variants: tuple[str, ...] = ()

    def add_likely_subtags(self) -> "LanguageTag":
        """`zh-TW` becomes `zh-Hant-TW`, and `zh` becomes `zh-Hans-CN`. An unknown language stays as it is."""
        likely_subtags = get_global("likely_subtags")
        keys = (f"{self.language}_{self.script}", f"{self.language}_{self.region}", self.language)
        _, script, region = next(filter(None, map(likely_subtags.get, keys)), "__").split("_")
        return self._replace(script=self.script or script, region=self.region or region)

    @property
    def has_known_variants(self) -> bool:
        """False for a label such as `en_comment`, which only looks like a tag."""
        return _get_known_variants().issuperset(self.variants)


def normalize_label(label: str) -> str:
    return label.strip().casefold().replace("_", "-")


@lru_cache(maxsize=1024)
def parse_language_tag(code: str) -> LanguageTag:
    """Accept any string. Aliases are resolved: `jpn` is `ja`, and `sh` is `sr-Latn`."""
    match = _TAG.fullmatch(normalize_label(code))
    assert match
    language = match["extended"] or match["language"]
    script = _SCRIPT_ALIASES.get(match["modifier"]) or _SCRIPT_ALIASES.get(match["script"], match["script"] or "")
    variants = tuple(filter(None, match["variants"].split("-")))
    if script and script.title() not in Locale("en").scripts:
        script, variants = "", (script, *variants)
    alias = get_global("language_aliases").get(language)
    base = parse_language_tag(alias) if alias else LanguageTag(language)
    return LanguageTag(base.language, script.title() or base.script, (match["region"] or base.region).upper(), variants)


@lru_cache(maxsize=1024)
def compute_tag_distance(tag: LanguageTag, requested_tag: LanguageTag) -> int | None:
    """Return 0 for equal tags and more for a worse match; None for another language or another script."""
    full_tag, full_requested_tag = tag.add_likely_subtags(), requested_tag.add_likely_subtags()
    languages = {_EQUIVALENT_LANGUAGES.get(language, language) for language in (tag.language, requested_tag.language)}
    if len(languages) > 1 or full_tag.script != full_requested_tag.script:
        return None
    is_match_by_distance = [
        tag == requested_tag,
        full_tag == full_requested_tag,
        full_tag.region == full_requested_tag.region,
        not _get_regional_ancestors(full_tag).isdisjoint(_get_regional_ancestors(full_requested_tag)),
        not tag.region,
        True,
    ]
    return is_match_by_distance.index(True)


def _get_regional_ancestors(tag: LanguageTag) -> set[str]:
    """Return the locale and those that it inherits from: `es_MX` and `es_419`, or `en_AU` and `en_001`."""
    ancestors = set()
    locale: str | None = f"{tag.language}_{tag.region}"
    while locale and locale != "root":
        ancestors.add(locale)
        locale = get_global("parent_exceptions").get(locale)
    return ancestors


@cache
def _get_known_variants() -> frozenset[str]:
    return frozenset(map(str.casefold, Locale("en").variants))
