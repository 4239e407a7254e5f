"""One source that is translated in two ways."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from taiyaku.formats.locations import Location
from taiyaku.quality.results import ErrorSpan, make_whole_span
from taiyaku.text.accelerators import strip_pair_accelerators
from taiyaku.text.languages import TextPair
from taiyaku.text.normalization import normalize_line

# More variants than this fraction of the pairs, and than this count, are deliberate: alternatives, or several systems.
MAX_ACCIDENTAL_FRACTION = 0.02
MAX_ACCIDENTAL_COUNT = 3


def find_inconsistencies(pairs: Sequence[TextPair], locations: Sequence[Location]) -> tuple[dict[int, ErrorSpan], bool]:
    """Return an issue for each pair that departs from its source's usual translation, and whether to flag them.

    Entries with different contexts may differ, and so may the plural forms of one entry, which share a location.
    """
    variants_by_source: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for index, (pair, location) in enumerate(zip(pairs, locations, strict=True)):
        source, translation = map(normalize_line, strip_pair_accelerators(*pair))
        if source and translation:
            variants_by_source[source, location.context].append((index, translation))
    issues = {}
    for variants in variants_by_source.values():
        [(usual_translation, _)] = Counter(translation for _, translation in variants).most_common(1)
        usual_index = next(index for index, translation in variants if translation == usual_translation)
        for index, translation in variants:
            if translation != usual_translation and locations[index] is not locations[usual_index]:
                message = f"The same source is translated as {usual_translation!r} ({locations[usual_index]})."
                issues[index] = make_whole_span("inconsistent", "translation", pairs[index][1], message)
    return issues, len(issues) <= max(MAX_ACCIDENTAL_COUNT, MAX_ACCIDENTAL_FRACTION * len(pairs))
