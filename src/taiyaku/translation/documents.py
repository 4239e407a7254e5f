"""Translates the segments of a document in any format."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

from taiyaku.formats.base import Document, MemoryDocument
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.results import TranslationResult

logger = logging.getLogger(__name__)

type TranslateTexts = Callable[[list[str], PlaceholderSyntax], list[TranslationResult]]
type WarningHandler = Callable[[str], None]


def translate_segments(
    document: Document, translate: TranslateTexts, custom_patterns: Sequence[str] = ()
) -> list[TranslationResult]:
    """Return one result per segment, with one call to `translate` for each placeholder syntax in the document."""
    indices_by_syntax = defaultdict(list)
    segments = document.segments
    for index, segment in enumerate(segments):
        syntax = PlaceholderSyntax(segment.placeholder_syntax, tuple(custom_patterns), segment.is_wrapped)
        indices_by_syntax[syntax].append(index)
    results: dict[int, TranslationResult] = {}
    for syntax, indices in indices_by_syntax.items():
        results.update(zip(indices, translate([segments[index].text for index in indices], syntax), strict=True))
    return [results[index] for index in range(len(segments))]


def render_results(document: Document, results: Sequence[TranslationResult]) -> bytes:
    """A segment whose translation has a warning stays untranslated, so that no broken string reaches a product."""
    translations = [None if result.warnings else result.text for result in results]
    if isinstance(document, MemoryDocument):
        return document.render(translations, [result.match for result in results])
    return document.render(translations)


def translate_document(
    document: Document,
    translate: TranslateTexts,
    custom_patterns: Sequence[str] = (),
    report_warning: WarningHandler = logger.warning,
) -> bytes:
    """Return the translated file, and report each segment that is left untranslated."""
    results = translate_segments(document, translate, custom_patterns)
    for segment, result in zip(document.segments, results, strict=True):
        if result.warnings:
            location = f"{segment.location}: " if segment.location else ""
            report_warning(f"{location}{segment.text[:80]!r} is left untranslated. {' '.join(result.warnings)}")
    return render_results(document, results)
