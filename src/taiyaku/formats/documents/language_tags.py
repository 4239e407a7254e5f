"""The target language as documents record it, for spell checking, hyphenation, font selection and direction."""

import re
from dataclasses import dataclass
from html import escape

from babel.core import get_global

from taiyaku.formats.documents.source import SourceText
from taiyaku.formats.documents.splicing import Edit
from taiyaku.formats.documents.xml_tree import Element
from taiyaku.text.languages import get_base_language

_ASIAN_SCRIPTS = {"Jpan", "Kore", "Hans", "Hant"}
_SIMPLE_SCRIPTS = {"Latn", "Cyrl", "Grek", "Armn", "Geor"}
_RIGHT_TO_LEFT_SCRIPTS = {"Arab", "Hebr", "Thaa", "Syrc", "Nkoo", "Adlm"}
_XML_ATTRIBUTE = re.compile(r"""([^\s=]++)\s*=\s*("[^"]*"|'[^']*')""")


@dataclass(frozen=True)
class LanguageTag:
    language: str
    script: str
    region: str

    @classmethod
    def parse(cls, code: str) -> "LanguageTag":
        """Complete `code` with CLDR's likely script and region: `de` is `de-Latn-DE`."""
        language = get_base_language(code)
        subtags = re.split("[-_]", code)[1:]
        script = next((subtag.title() for subtag in subtags if len(subtag) == 4), "")
        region = next((subtag.upper() for subtag in subtags if len(subtag) == 2), "")
        likely_subtags = get_global("likely_subtags")
        likely = likely_subtags.get(f"{language}_{script}") or likely_subtags.get(language, "und_Latn_")
        _, likely_script, likely_region = likely.split("_")
        return cls(language, script or likely_script, region or likely_region)

    @property
    def locale(self) -> str:
        return f"{self.language}-{self.region}" if self.region else self.language

    @property
    def is_right_to_left(self) -> bool:
        return self.script in _RIGHT_TO_LEFT_SCRIPTS

    @property
    def script_class(self) -> str:
        """Office formats record one language each for "western", "asian" and "complex" scripts."""
        if self.script in _ASIAN_SCRIPTS:
            return "asian"
        return "western" if self.script in _SIMPLE_SCRIPTS else "complex"


def make_attribute_edit(source: SourceText, element: Element, values: dict[str, str]) -> Edit:
    """Return the edit that sets attributes of an XML element. The keys of `values` have the file's own prefixes."""
    tag = source.text[element.start : element.content_start]
    attributes = dict(_XML_ATTRIBUTE.findall(tag)) | {name: f'"{escape(value)}"' for name, value in values.items()}
    opening = re.split(r"[\s/>]", tag, maxsplit=1)[0]
    closing = "/>" if tag.endswith("/>") else ">"
    return Edit(element.start_tag, [opening, *(f" {name}={value}" for name, value in attributes.items()), closing])
