"""XML parsing, shared by TMX, TBX and XLIFF."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from taiyaku.formats.charsets import find_bom_encoding, reject_mislabeled_utf8, resolve_charset
from taiyaku.formats.documents.xml_tree import find_xml_encoding
from taiyaku.formats.streams import check_file_size
from taiyaku.text.normalization import normalize_line
from taiyaku.utils.errors import UserError

type Element = Any  # lxml's, which has no type information

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"

_BLOCK_BYTES = 1 << 16
_ENCODINGS_BY_FIRST_BYTES = {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}


def detect_xml_encoding(head: bytes, path: Path, superset: bool = True) -> str:
    """Return the encoding of the file that starts with `head`: by its byte order mark, else by its declaration."""
    if encoding := find_bom_encoding(head) or _ENCODINGS_BY_FIRST_BYTES.get(head[:2]):
        return encoding
    encoding = resolve_charset(find_xml_encoding(head.lstrip()) or "utf-8", str(path), superset)
    # A declaration that is readable as ASCII is not UTF-16, whatever it says: an editor has converted the file.
    return "utf-8" if encoding.startswith("utf") else encoding


def split_blocks(content: bytes) -> Iterator[bytes]:
    return (content[start : start + _BLOCK_BYTES] for start in range(0, len(content), _BLOCK_BYTES))


def iterate_elements(path: Path, blocks: Iterable[bytes], *names: str) -> Iterator[Element]:
    """Yield each element with one of the local `names` as soon as it is parsed. No entity or DTD is ever loaded."""
    from lxml import etree

    # `huge_tree` admits a text node over 10 MB, such as the original file that Trados embeds.
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        encoding="utf-8",
        resolve_entities=False,
        no_network=True,
        huge_tree=True,
    )
    is_first_element = True
    pending_bytes = 0
    try:
        for block in _transcode_blocks(path, iter(blocks)):
            pending_bytes += len(block)
            check_file_size(path, pending_bytes)
            parser.feed(block)
            for _, element in parser.read_events():
                if is_first_element:
                    _check_no_entities(path, element)
                is_first_element = False
                pending_bytes = 0
                yield element
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path} is not valid XML: {normalize_line(error.msg)}. Fix it, or export it again.") from error


def iterate_and_clear(path: Path, blocks: Iterable[bytes], *names: str) -> Iterator[Element]:
    """Like `iterate_elements`, but delete all that precedes each consumed element, so memory stays constant."""
    for element in iterate_elements(path, blocks, *names):
        yield element
        child = element
        for parent in element.iterancestors():
            del parent[: parent.index(child)]
            child = parent


def get_local_name(element: Element) -> str:
    """Return the name without its namespace; empty for a comment, a processing instruction or an entity."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def find_child(element: Element, name: str) -> Element | None:
    return next(element.iterchildren(f"{{*}}{name}"), None)


def get_inherited_attribute(element: Element | None, attribute: str) -> str:
    """Return the attribute of `element` or of its nearest ancestor that has it; empty if none has."""
    while element is not None:
        value = element.get(attribute)
        if value is not None:
            return value
        element = element.getparent()
    return ""


def get_language_code(element: Element) -> str:
    """Return `xml:lang`, or the `lang` of TMX 1.1."""
    return element.get(XML_LANG) or element.get("lang", "")


def _transcode_blocks(path: Path, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield UTF-8. libxml2's own decoders lack cp932, and read the backslash of Shift_JIS as a yen sign."""
    head = next(blocks, b"")
    encoding = detect_xml_encoding(head, path)
    checked_blocks = reject_mislabeled_utf8(chain([head], blocks), str(path), encoding, "Correct its XML declaration.")
    try:
        texts = codecs.iterdecode(checked_blocks, encoding)
        # Whitespace before the declaration is invalid, but templates often emit it.
        yield next(texts, "").lstrip("\ufeff \t\r\n").encode()
        yield from map(str.encode, texts)
    except UnicodeError as error:
        raise UserError(
            f'{path} is not {encoding} text. Name its encoding in its XML declaration, as in encoding="Shift_JIS".'
        ) from error


def _check_no_entities(path: Path, element: Element) -> None:
    dtd = element.getroottree().docinfo.internalDTD
    if dtd and dtd.entities():
        raise UserError(f"{path} declares XML entities, which are not expanded. Export it without them.")
