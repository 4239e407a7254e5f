"""gettext PO files: reading finished pairs, and filling untranslated entries."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from taiyaku.formats.base import DocumentSegment, ReaderOptions, StoredMatch
from taiyaku.formats.charsets import (
    DecodedFile,
    Replacement,
    find_bom_encoding,
    get_unmarked_encoding,
    reject_mislabeled_utf8,
    resolve_charset,
)
from taiyaku.formats.declared_languages import make_language_error, matches_direction
from taiyaku.formats.gettext_catalog import (
    CatalogHeader,
    Message,
    extract_pairs,
    get_source_texts,
    have_same_fields,
    select_encoding,
)
from taiyaku.formats.locations import Location
from taiyaku.formats.po_syntax import PoEntry, format_match_comments, format_translations, parse_entries
from taiyaku.formats.streams import read_bytes, wrap_decode_errors
from taiyaku.text.language_tags import parse_language_tag
from taiyaku.text.languages import TextPair
from taiyaku.text.spans import keep_outer_whitespace
from taiyaku.utils.errors import UserError

# The header before decoding. Escapes are not interpreted, because a Shift_JIS character may end in a backslash.
_RAW_HEADER = re.compile(rb'(?<!~ )msgid\s*""\s*msgstr((?:\s*+"[^\r\n]*")+)')
_STRING_BOUNDARY = re.compile(rb'"\s*"')
_LINE_BREAK = re.compile(r"\r*\n|\r")
_FORMAT_FLAG = re.compile(r"(?P<negation>no-|impossible-)?(?:possible-)?(?P<name>.+)-format")
_FUZZY_FLAG_LINE = re.compile(r"#,[ \t]*fuzzy[ \t]*[\r\n]+")
_NON_ASCII_ESCAPE = re.compile(r"\\(?:[23][0-7]{2}|x[89A-Fa-f][0-9A-Fa-f])")
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_POSIX_MODIFIERS = {"Latn": "@latin", "Cyrl": "@cyrillic"}


class PoCatalog:
    """The header and the translatable entries of a PO file. `messages[i]` holds the finished texts of `entries[i]`."""

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self.file = _decode_file(path, options)
        self.header_entry: PoEntry | None = None
        self.entries: list[PoEntry] = []
        self.messages: list[Message] = []
        for entry in parse_entries(self.file, str(path)):
            if entry.is_header:
                self.header_entry = self.header_entry or entry
            elif originals := get_source_texts(entry.context, entry.originals):
                self.entries.append(entry)
                translations = [] if entry.is_fuzzy else entry.translations
                location = Location(entry.line_number, context=entry.context or "")
                self.messages.append(Message(originals, translations, location, _get_placeholder_syntax(entry.flags)))
        self.header = CatalogHeader(self.header_entry.translations[0] if self.header_entry else "")


def read_po_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Yield the pairs of either direction. A fuzzy translation is blank."""
    catalog = PoCatalog(path, options)
    yield from extract_pairs(path, catalog.header, catalog.messages, options)


class _UntranslatedEntry(NamedTuple):
    entry: PoEntry
    segment_indices: list[int]  # one per msgstr


class PoDocument:
    """The untranslated entries of a PO file. A plural entry has a segment for each original that a form needs.

    `render` marks the filled entries as fuzzy. Beyond those it changes only header fields that msgfmt would reject.
    """

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._name = str(path)
        self._options = options
        self._language = options.target
        self._catalog = catalog = PoCatalog(path, options)
        if not matches_direction(catalog.header.declared_languages, options):
            raise make_language_error(path, catalog.header.declared_languages, options)
        self._plural_rule = catalog.header.select_plural_rule(options.target, catalog.messages)
        line_break = _LINE_BREAK.search(catalog.file.text)
        self._newline = line_break[0] if line_break else "\n"
        self.segments: list[DocumentSegment] = []
        self._untranslated_entries: list[_UntranslatedEntry] = []
        for entry, message in zip(catalog.entries, catalog.messages, strict=True):
            is_selected = not any(entry.translations) or (entry.is_fuzzy and options.refill_fuzzy)
            if is_selected and all(map(str.strip, message.originals)):
                self._add_entry(entry, message.originals)

    def iterate_finished_pairs(self) -> Iterator[TextPair]:
        pairs = extract_pairs(Path(self._name), self._catalog.header, self._catalog.messages, self._options)
        return filter(all, pairs)

    def render(self, translations: Sequence[str | None], matches: Sequence[StoredMatch | None] = ()) -> bytes:
        texts = [
            keep_outer_whitespace(segment.text, translation) if translation and translation.strip() else ""
            for segment, translation in zip(self.segments, translations, strict=True)
        ]
        replacements: list[Replacement] = []
        for entry, segment_indices in self._untranslated_entries:
            forms = [texts[index] for index in segment_indices]
            if all(forms):
                entry_matches = [matches[index] for index in segment_indices] if matches else []
                replacements += self._record_matches(entry, entry_matches)
                replacements += self._fill_entry(entry, forms)
        if not replacements:
            return self._catalog.file.content
        needs_conversion = not self._can_encode("".join(new_text for _, new_text in replacements))
        file = self._convert_to_utf8() if needs_conversion else self._catalog.file
        return file.apply_replacements([*self._complete_header(needs_conversion), *replacements])

    def _add_entry(self, entry: PoEntry, originals: list[str]) -> None:
        form_texts = originals if len(originals) == 1 else self._select_form_texts(*originals)
        location = f"line {entry.line_number}" + (f", context {entry.context!r}" if entry.context else "")
        syntax = _get_placeholder_syntax(entry.flags)
        texts = [text for text in dict.fromkeys(originals) if text in form_texts]
        segment_indices = [len(self.segments) + texts.index(text) for text in form_texts]
        self.segments += [DocumentSegment(text, location, syntax, is_wrapped=True) for text in texts]
        self._untranslated_entries.append(_UntranslatedEntry(entry, segment_indices))

    def _select_form_texts(self, singular: str, plural: str) -> list[str]:
        """Return the original to translate for each form. "One file" does not suit a form that also serves 21."""
        rule = self._plural_rule
        form_texts = [plural] * rule.form_count
        suits_form = not rule.is_singular_form_shared or have_same_fields(singular, plural)
        if suits_form and rule.singular_form != rule.plural_form:
            form_texts[rule.singular_form] = singular
        return form_texts

    def _record_matches(self, entry: PoEntry, matches: list[StoredMatch | None]) -> Iterator[Replacement]:
        comments = dict.fromkeys(format_match_comments(match, self._newline) for match in matches if match)
        if comments:
            yield (entry.comments_start, entry.comments_start), "".join(comments)
        yield from ((span, "") for span in entry.match_spans)

    def _fill_entry(self, entry: PoEntry, forms: list[str]) -> Iterator[Replacement]:
        yield entry.translations_span, format_translations(forms, len(entry.originals) > 1, self._newline)
        if any(entry.translations):  # `#|` records the msgid of the translation that is being replaced
            yield from ((span, "") for span in entry.previous_spans)
        if not entry.flags_span:
            yield (entry.start, entry.start), f"#, fuzzy{self._newline}"
        elif not entry.is_fuzzy:
            _, flags_end = entry.flags_span
            yield (flags_end, flags_end), ", fuzzy"

    def _can_encode(self, text: str) -> bool:
        """msgfmt decodes by the declared charset, so the superset in which the file was read is not enough."""
        encoding = self._catalog.file.encoding
        if encoding in _WIDE_ENCODINGS:
            return True
        charset = self._catalog.header.charset or encoding
        declared_encoding = resolve_charset(charset, self._name, superset=False)
        is_encodable = text.encode(declared_encoding, "replace").decode(encoding, "replace") == text
        return is_encodable and encoding in (declared_encoding, resolve_charset(charset, self._name))

    def _convert_to_utf8(self) -> DecodedFile:
        _, text, encoding = self._catalog.file
        if encoding != "utf-8" and _NON_ASCII_ESCAPE.search(text.replace("\\\\", "")):
            raise UserError(
                f"{self._name} is in {encoding}, which cannot encode the translations, and has numeric escapes in that "
                "encoding. Convert it with: msgconv --to-code=UTF-8"
            )
        return DecodedFile(text.encode(), text, "utf-8")

    def _complete_header(self, needs_conversion: bool) -> Iterator[Replacement]:
        """Set the charset, language and plural rule that a template leaves open, as msginit does."""
        catalog = self._catalog
        header = catalog.header
        is_template = header.charset is None
        if is_template or needs_conversion:
            charset = "UTF-8" if needs_conversion else _format_charset(catalog.file.encoding)
            header = header.replace_field("Content-Type", f"text/plain; charset={charset}")
        language = header.get_field("Language")
        if language == "" or (language is None and is_template):
            header = header.replace_field("Language", _format_locale_name(self._language))
        has_plurals = any(len(entry.originals) > 1 for entry in catalog.entries)
        if not header.declared_plural_rule and (has_plurals or header.get_field("Plural-Forms")):
            header = header.replace_field("Plural-Forms", self._plural_rule.text)
        if header == catalog.header:
            return
        field = format_translations([header.text], False, self._newline)
        text = catalog.file.text
        if catalog.header_entry is None:
            start = int(text.startswith("\ufeff"))
            yield (start, start), self._newline.join(['msgid ""', field, "", ""])
            return
        yield catalog.header_entry.translations_span, field
        flags_span = catalog.header_entry.flags_span
        if is_template and flags_span and (match := _FUZZY_FLAG_LINE.match(text, flags_span[0])):
            yield match.span(), ""


def _decode_file(path: Path, options: ReaderOptions) -> DecodedFile:
    content = read_bytes(path)
    match = _RAW_HEADER.search(content)
    header = CatalogHeader(_STRING_BOUNDARY.sub(b"", match[1]).decode("latin-1") if match else "")
    encoding = find_bom_encoding(content) or select_encoding(content, header, str(path), options)
    error_hint = f"Declare charset=UTF-8 in its header, and omit {options.encoding_option}."
    with wrap_decode_errors(str(path), encoding, options.encoding_option):
        [content] = reject_mislabeled_utf8([content], str(path), encoding, error_hint)
        text = content.decode(encoding)
        if "\0" in text:  # UTF-16 without a byte order mark can be valid UTF-8
            raise UnicodeError
    return DecodedFile(content, text, get_unmarked_encoding(encoding))


def _get_placeholder_syntax(flags: Sequence[str]) -> str | None:
    """Return `c` for c-format, and `none` if there are only negative flags such as no-c-format."""
    matches = [match for match in map(_FORMAT_FLAG.fullmatch, flags) if match]
    return next((match["name"] for match in matches if not match["negation"]), "none" if matches else None)


def _format_charset(encoding: str) -> str:
    """Return gettext's spelling of a Python codec's name."""
    return encoding.upper().replace("EUC_", "EUC-").replace("ISO8859", "ISO-8859")


def _format_locale_name(code: str) -> str:
    """Return gettext's spelling: `pt_BR` for `pt-BR`, `zh_TW` for `zh-Hant`, and `sr@latin` for `sr-Latn`."""
    tag = parse_language_tag(code)
    region = tag.add_likely_subtags().region if tag.language == "zh" and tag.script else tag.region
    name = f"{tag.language}_{region}" if region else tag.language
    is_script_implied = tag.script in ("", parse_language_tag(name).add_likely_subtags().script)
    return name if is_script_implied else name + _POSIX_MODIFIERS.get(tag.script, f"_{tag.script}")
