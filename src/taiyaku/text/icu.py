"""Expand an ICU message into whole sentences, and rebuild it with the target's plural categories.

Branch text keeps its ICU quoting. The `#` of a plural becomes the placeholder `{name,#}` until the rebuild.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from babel import Locale, localedata

from taiyaku.text.languages import get_base_language
from taiyaku.utils.errors import UserError

MAX_BRANCH_COUNT = 256
MAX_SELECTOR_COUNT = 64
_HEADER = re.compile(r"\{\s*([\w.]+)\s*,\s*(plural|selectordinal|select)\s*,(?:\s*(offset:\s*\d+))?")
_KEY = re.compile(r"\s*(?:([^\s{}]+)\s*\{|\})")
_TEXT = re.compile(r"''|'[{}#](?:[^']|'')*+'|\{(?:[^{}]|\{[^{}]*\})*+\}|[^}]")
_QUOTE_ADJACENT = re.compile(r"(?<!')'(?=\{[\w.]+[,}](?![^']*'(?!\w)))")


class Selector(NamedTuple):
    name: str
    kind: str
    offset: str
    branches: dict[str, list["str | Selector"]]


def is_icu_message(text: str) -> bool:
    return bool(_HEADER.search(text))


def expand_message(text: str, target_language: str) -> "str | Selector":
    """Hoist the selectors, so that each branch is one sentence or one selector. Raise `UserError` on bad syntax."""
    if len(_HEADER.findall(text)) > MAX_SELECTOR_COUNT:
        raise UserError(f"The ICU message has more than {MAX_SELECTOR_COUNT} selectors.")
    nodes, end = _parse_nodes(text, 0, "")
    if end < len(text):
        raise UserError(f"The ICU message has an unmatched brace at offset {end}.")
    return _hoist_selectors(nodes, target_language, iter(range(MAX_BRANCH_COUNT)))


def list_sentences(message: "str | Selector") -> list[str]:
    if isinstance(message, str):
        return [message]
    return [sentence for [branch] in message.branches.values() for sentence in list_sentences(branch)]


def build_message(message: "str | Selector", translations: Mapping[str, str], plural_name: str = "") -> str:
    """Serialize an expanded message. `translations` maps each of `list_sentences(message)` to its translation."""
    if isinstance(message, str):
        text = translations[message]
        if text != message:
            text = _QUOTE_ADJACENT.sub("''", text)  # A lone apostrophe would quote the argument in l'{name}.
        return text.replace(f"{{{plural_name},#}}", "#").replace(",#}", ", number}")
    inner_name = "" if message.kind == "select" else message.name
    branches = [
        f"{key} {{{build_message(node, translations, inner_name)}}}" for key, [node] in message.branches.items()
    ]
    return f"{{{message.name}, {message.kind}, {' '.join(filter(None, [message.offset, *branches]))}}}"


def _parse_nodes(text: str, index: int, plural_name: str) -> tuple[list[str | Selector], int]:
    nodes: list[str | Selector] = []
    while True:
        if header := _HEADER.match(text, index):
            selector = Selector(header[1], header[2], header[3] or "", {})
            index = header.end()
            while (key := _KEY.match(text, index)) and key[1]:
                inner_name = plural_name if selector.kind == "select" else selector.name
                selector.branches[key[1]], index = _parse_nodes(text, key.end(), inner_name)
                index += 1
            if not key or "other" not in selector.branches:
                raise UserError(f"The ICU selector {selector.name!r} lacks a closing brace or an 'other' branch.")
            nodes.append(selector)
            index = key.end()
        elif token := _TEXT.match(text, index):
            nodes.append(f"{{{plural_name},#}}" if token[0] == "#" and plural_name else token[0])
            index = token.end()
        else:
            return nodes, index


def _hoist_selectors(nodes: list[str | Selector], language: str, budget: Iterator[int]) -> str | Selector:
    for index, node in enumerate(nodes):
        if isinstance(node, Selector):
            branches: dict[str, list[str | Selector]] = {}
            for key in _select_keys(node, language):
                branch = node.branches.get(key, node.branches["other"])
                hoisted = _hoist_selectors([*nodes[:index], *branch, *nodes[index + 1 :]], language, budget)
                is_nested = isinstance(hoisted, Selector)
                if node.offset and is_nested and any(f"{{{node.name},#}}" in s for s in list_sentences(hoisted)):
                    raise UserError(f"The ICU plural {node.name!r} has an offset and a '#' beside another selector.")
                branches[key] = [hoisted]
            return node._replace(branches=branches)
    if next(budget, None) is None:
        raise UserError(f"The ICU message expands to more than {MAX_BRANCH_COUNT} sentences.")
    return "".join(map(str, nodes))


def _select_keys(selector: Selector, language: str) -> list[str]:
    if selector.kind == "select" or not localedata.exists(get_base_language(language)):
        return list(selector.branches)
    locale = Locale(get_base_language(language))
    rule = locale.plural_form if selector.kind == "plural" else locale.ordinal_form
    exact_keys = [key for key in selector.branches if key.startswith("=")]
    return [*exact_keys, *(key for key in ("zero", "one", "two", "few", "many") if key in rule.tags), "other"]
