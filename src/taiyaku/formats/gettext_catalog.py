"""What PO and MO files share: the header, the choice of encoding, and the pairs that their messages give."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.charsets import resolve_charset
from taiyaku.formats.declared_languages import find_direction, make_language_error
from taiyaku.formats.locations import LocatedPair, Location
from taiyaku.formats.plural_rules import PluralRule, infer_plural_rule, parse_plural_rule
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.placeholder_syntax import find_placeholders

_CHARSET = re.compile(r"(?i:charset)\s*=\s*(?!CHARSET)([\w.:-]+)")
_LEGACY_KDE_CONTEXT = re.compile(r"\A_: .*\n")
# Their msgstr lists the translators, and is no translation.
_CREDITS_MESSAGE_IDS = ("translator-credits", "translator_credits")
_CREDITS_CONTEXTS = ("NAME OF TRANSLATORS", "EMAIL OF TRANSLATORS")


class Message(NamedTuple):
    originals: list[str]  # msgid and any msgid_plural
    translations: list[str]  # one per plural form; empty if there is no finished translation
    location: Location = Location()
    placeholder_syntax: str | None = None


class CatalogHeader(NamedTuple):
    """The msgstr of the empty msgid, which has a `Name: value` field on each line."""

    text: str

    def get_field(self, name: str) -> str | None:
        match = self._find_field(name)
        return match["value"].strip() if match else None

    def replace_field(self, name: str, value: str) -> "CatalogHeader":
        """A missing field is appended."""
        if match := self._find_field(name):
            return CatalogHeader(f"{self.text[: match.start()]}{name}: {value}{self.text[match.end() :]}")
        separator = "\n" if self.text and not self.text.endswith("\n") else ""
        return CatalogHeader(f"{self.text}{separator}{name}: {value}\n")

    @property
    def charset(self) -> str | None:
        match = _CHARSET.search(self.text)
        return match[1] if match else None

    @property
    def declared_languages(self) -> LanguagePair:
        return LanguagePair(self.get_field("X-Source-Language") or "", self.get_field("Language") or "")

    @property
    def declared_plural_rule(self) -> PluralRule | None:
        return parse_plural_rule(self.get_field("Plural-Forms") or "")

    def select_plural_rule(self, language: str, messages: Sequence[Message]) -> PluralRule:
        """Return the declared rule, or else the one for `language` that agrees with the translated `messages`."""
        form_counts = {len(forms) for originals, forms, *_ in messages if len(originals) > 1 and any(forms)}
        return self.declared_plural_rule or infer_plural_rule(language, form_counts)

    def _find_field(self, name: str) -> re.Match[str] | None:
        return re.search(rf"(?im)^[ \t]*{re.escape(name)}:(?P<value>.*)", self.text)


def select_encoding(content: bytes, header: CatalogHeader, name: str, options: ReaderOptions) -> str:
    """`options.encoding` overrides the header's charset, unless that is UTF-8 and `content` is valid as such."""
    charset = header.charset or ""
    if charset and options.encoding == "utf-8":
        return resolve_charset(charset, name)
    is_utf8 = charset.lower() == "utf-8" and content.decode(errors="ignore").encode() == content
    return "utf-8" if is_utf8 else options.encoding


def get_source_texts(context: str | None, originals: list[str]) -> list[str]:
    """Return the texts that a message translates; none for the header and for the translators' credits."""
    if not originals[0] or originals[0] in _CREDITS_MESSAGE_IDS or context in _CREDITS_CONTEXTS:
        return []
    return [_LEGACY_KDE_CONTEXT.sub("", original) for original in originals]


def have_same_fields(text: str, other_text: str) -> bool:
    """Only the count is compared, because a translation may number its fields."""
    return _count_fields(text) == _count_fields(other_text)


def extract_pairs(
    path: Path, header: CatalogHeader, messages: Sequence[Message], options: ReaderOptions
) -> Iterator[TextPair]:
    """Yield (source, target) pairs, in whichever direction the catalog matches."""
    direction = find_direction(header.declared_languages, options)
    if direction is None:
        raise make_language_error(path, header.declared_languages, options)
    catalog_language = options.target if direction == "forward" else options.source
    rule = header.select_plural_rule(catalog_language, messages)
    for message in messages:
        for original, translation in _pair_forms(message, rule):
            source, target = (original, translation) if direction == "forward" else (translation, original)
            yield LocatedPair(source, target, message.location, message.placeholder_syntax)


def _pair_forms(message: Message, rule: PluralRule) -> Iterator[TextPair]:
    """msgid gets the form for 1, and msgid_plural the form for most numbers."""
    forms = dict(enumerate(message.translations))
    if len(message.originals) == 1:
        yield message.originals[0], forms.get(0, "")
        return
    singular, plural = message.originals
    singular_translation = forms.get(rule.singular_form, "")
    # "One file" is not translated by "%d файл", which also serves 21.
    if not singular_translation or have_same_fields(singular, singular_translation):
        yield singular, singular_translation
    yield plural, forms.get(rule.plural_form, "")


def _count_fields(text: str) -> int:
    return sum(placeholder.kind == "field" for placeholder in find_placeholders(text))
