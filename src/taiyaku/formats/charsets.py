"""The character encodings that files declare, and edits that keep the bytes of all other text."""

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from taiyaku.text.spans import Span
from taiyaku.utils.errors import UserError

type Replacement = tuple[Span, str]

# Windows programs write their supersets under these labels, which is why the WHATWG Encoding Standard reads them so.
_SUPERSETS = {"shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949", "big5": "cp950"}
_LABEL_ALIASES = {"windows-31j": "cp932", "x-sjis": "cp932", "windows-874": "cp874"}
# These codecs decode the mark as U+FEFF, so it is written back. UTF-32 LE's mark starts with that of UTF-16 LE.
_ENCODINGS_BY_BOM = {
    "\ufeff".encode(encoding): encoding for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
}


class DecodedFile(NamedTuple):
    """`text` is `content` in `encoding`, including any byte order mark."""

    content: bytes
    text: str
    encoding: str

    def apply_replacements(self, replacements: Iterable[Replacement]) -> bytes:
        """Return the edited file. A character that `encoding` lacks becomes an XML character reference."""
        output = bytearray()
        position = byte_position = 0
        end_of_text = (len(self.text), len(self.text))
        for (start, end), new_text in [*sorted(replacements, key=lambda item: item[0]), (end_of_text, "")]:
            kept_text = self.text[position:start]
            encoded = kept_text.encode(self.encoding)
            # cp932 has two codes for some characters, such as 髙, so the original bytes are preferred.
            original = self.content[byte_position : byte_position + len(encoded)]
            is_equivalent = original == encoded or original.decode(self.encoding, "replace") == kept_text
            output += original if is_equivalent else encoded
            output += new_text.encode(self.encoding, "xmlcharrefreplace")
            byte_position += len(encoded) + len(self.text[start:end].encode(self.encoding))
            position = end
        return bytes(output)


def find_bom_encoding(content: bytes) -> str | None:
    return next((encoding for bom, encoding in _ENCODINGS_BY_BOM.items() if content.startswith(bom)), None)


def get_unmarked_encoding(encoding: str) -> str:
    """Return the canonical name of a codec that, unlike `utf-16` or `utf-8-sig`, writes no byte order mark."""
    return find_bom_encoding("".encode(encoding)) or codecs.lookup(encoding).name


def resolve_charset(label: str, name: str, superset: bool = True) -> str:
    """Return the codec for the charset `label` that the file called `name` declares."""
    try:
        encoding = codecs.lookup(_LABEL_ALIASES.get(label.lower(), label)).name
        b"a".decode(encoding, "ignore")  # raises LookupError for a codec such as base64
    except (LookupError, ValueError):
        raise UserError(f"{name} declares the unknown encoding {label!r}. Save it as UTF-8.") from None
    return _SUPERSETS.get(encoding, encoding) if superset else encoding


def reject_mislabeled_utf8(blocks: Iterable[bytes], name: str, encoding: str, error_hint: str) -> Iterator[bytes]:
    """Yield `blocks`. Raise UserError if the first non-ASCII one is UTF-8, which a legacy `encoding` would garble."""
    is_checked = codecs.lookup(encoding).name.startswith("utf")
    for block in blocks:
        if not is_checked and not block.isascii():
            is_checked = True
            text, _ = codecs.utf_8_decode(block, "replace", False)  # the block may end inside a character
            if "\ufffd" not in text and not text.isascii():
                raise UserError(f"{name} is UTF-8 text, not {encoding}. {error_hint}")
        yield block
