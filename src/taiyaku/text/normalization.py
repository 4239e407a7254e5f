"""The normalization that is applied to every line, in training and in inference."""

import re
import unicodedata

_LINE_BREAK_OR_TAB = re.compile("\r\n|[\t-\r\x1c-\x1e\x85\u2028\u2029]")
# Text pasted from a web page has no-break spaces before words. In "10 000" and "Oui !" they are typography, and stay.
_NBSP_BEFORE_WORD = re.compile(r'(?<![«])[\xa0\u202f](?=["“„(\[]?[^\W\d])|(?<=[^\W\d])[\xa0\u202f](?=\d)')
# NFC would replace these with homoglyphs: the ohm, kelvin and ångström signs, angle brackets, compatibility ideographs.
_COMPOSABLE_RUN = re.compile("[^\u2126\u212a\u212b\u2329\u232a\uf900-\ufaff\U0002f800-\U0002fa1f]+")


def normalize_line(text: str) -> str:
    """Return `text` as one stripped line with its combining marks composed. Full-width forms are preserved."""
    if not text.isprintable():
        text = text.replace("\ufeff", "")
        text = _LINE_BREAK_OR_TAB.sub(" ", text)
        text = _NBSP_BEFORE_WORD.sub(" ", text)
    return normalize_segment(text)


def normalize_segment(text: str) -> str:
    """Return `text` stripped, with its combining marks composed. Line breaks and spaces inside it are preserved."""
    if text.isascii():
        return text.strip()
    if not unicodedata.is_normalized("NFC", text):
        text = _COMPOSABLE_RUN.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)
    return text.replace("\ufeff", "").strip()
