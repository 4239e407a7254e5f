"""A stand-in for `Model` with predictable output, for the server's tests."""

from contextlib import nullcontext
from types import SimpleNamespace

from taiyaku.quality.results import ErrorSpan, Verdict
from taiyaku.text.languages import LanguagePair
from taiyaku.translation.results import AttentionMap, ScoredText, TranslationResult


class ScriptedModel:
    """Prefixes a line with the target language, omits `lost`, warns of `broken`, and misses every glossary term."""

    artifacts = SimpleNamespace(config=SimpleNamespace(search=SimpleNamespace(beam=5)))
    backend = None
    is_concurrent = False
    lock_backend = nullcontext

    def __init__(self, source="en", target="ja"):
        self.directions = [LanguagePair(source, target), LanguagePair(target, source)]
        self.batches = []
        self.search_options = None

    def translations(self, lines, source, target, *, glossary, n_best, attention, beam, plain, **options):
        self.batches.append(lines)
        self.search_options = {"beam": beam, "plain": plain}
        if "secret crash" in lines:
            raise RuntimeError(f"cannot translate {lines}")
        results = []
        for line in lines:
            text = f"{target}:{line.replace('lost', '').strip()}"
            hypotheses = [ScoredText(text + "!" * rank, -rank) for rank in range(n_best)]
            missed_terms = [term for term in glossary.terms if term in line] if glossary else []
            attention_maps = [AttentionMap([line, "</s>"], [text], [[0.75, 0.25]])] if attention else []
            warnings = ["A placeholder is missing."] if "broken" in line else []
            results.append(TranslationResult(text, 0, hypotheses, missed_terms, attention_maps, warnings))
        return results

    def can_check(self, source, target):
        return source == "en"

    def check(self, sources, translations, source, target):
        starts = [line.index("lost") for line in sources]
        return [Verdict(0.9, True, [ErrorSpan("omitted", "source", start, start + 4, "lost")]) for start in starts]
