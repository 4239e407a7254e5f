"""TBX termbases: the 2008 edition (`martif`), the 2019 edition in both of its styles, and TBX-Min."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.bilingual_xml import Element, get_language_code, get_local_name, iterate_and_clear
from taiyaku.formats.declared_languages import check_languages_occur, select_variants
from taiyaku.formats.streams import read_blocks
from taiyaku.text.languages import TextPair

logger = logging.getLogger(__name__)

_STATUS_CATEGORIES = ("administrativestatus", "normativeauthorization", "termstatus", "status")
_PREFERRED_STATUS = re.compile(r"preferred|standardized|recommended")
_FORBIDDEN_STATUS = re.compile(r"deprecated|superseded|not ?recommended|obsolete|forbidden")


def read_tbx_pairs(path: Path, options: ReaderOptions) -> Iterator[TextPair]:
    """Yield each source term with the best target term of its concept. A deprecated target term is never used.

    A term that has different translations in several concepts is omitted, because only its context could decide.
    """
    declared_codes: set[str] = set()
    translations_by_term: dict[str, set[str]] = defaultdict(set)
    for concept in iterate_and_clear(path, read_blocks(path), "termEntry", "conceptEntry"):
        terms_by_code: dict[str, list[Element]] = defaultdict(list)
        for section in concept.iterchildren("{*}langSet", "{*}langSec"):
            terms_by_code[get_language_code(section)] += section.iter("{*}term")
        declared_codes.update(terms_by_code)
        source_index, target_index = select_variants(list(terms_by_code), options)
        if source_index is None or target_index is None:
            continue
        term_lists = [sorted(terms, key=_rank_term) for terms in terms_by_code.values()]
        allowed_terms = (term for term in term_lists[target_index] if not _FORBIDDEN_STATUS.search(_get_status(term)))
        if translation := next(filter(None, map(_get_text, allowed_terms)), None):
            for term in filter(None, map(_get_text, term_lists[source_index])):
                translations_by_term[term].add(translation)
    check_languages_occur(path, declared_codes, options)
    ambiguous_terms = [term for term, translations in translations_by_term.items() if len(translations) > 1]
    if ambiguous_terms:
        logger.warning(
            f"{path}: terms with different translations in several concepts are omitted: "
            f"{len(ambiguous_terms):,}, such as {ambiguous_terms[0]!r}."
        )
    for term, translations in translations_by_term.items():
        if len(translations) == 1:
            yield term, translations.pop()


def _rank_term(term: Element) -> int:
    status = _get_status(term)
    if _FORBIDDEN_STATUS.search(status):
        return 2
    return 0 if _PREFERRED_STATUS.search(status) else 1


def _get_status(term: Element) -> str:
    """The data category is a `type` attribute, or in the DCT style the name of an element."""
    notes = (note for sibling in term.itersiblings("{*}*") for note in sibling.iter("{*}*"))
    statuses = (note for note in notes if note.get("type", get_local_name(note)).lower() in _STATUS_CATEGORIES)
    return " ".join(map(_get_text, statuses)).lower()


def _get_text(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())
