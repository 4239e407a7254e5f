"""Runs the models: small requests in shared calls, and large ones as jobs whose backend calls are sliced."""

import asyncio
import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from babel import Locale, UnknownLocaleError

from taiyaku.api.files import TranslateKeywords
from taiyaku.api.serialization import Json, check_results, serialize_attention, serialize_translation
from taiyaku.memory.store import TranslationMemory
from taiyaku.server.batcher import DynamicBatcher
from taiyaku.server.jobs import Job, JobPool
from taiyaku.server.memories import MemoryFiles, ServerMemories
from taiyaku.server.routing import ModelRouter
from taiyaku.server.slicing import SlicedBackend, Slicer
from taiyaku.text.languages import LanguagePair, get_base_language
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.glossary import Glossary
from taiyaku.translation.results import TranslationResult

if TYPE_CHECKING:
    from taiyaku.api.model import Model

MAX_SMALL_ITEMS = 32
MAX_SMALL_CHARACTERS = 2000
_MAX_WARM_UP_DIRECTIONS = 4  # of each model; a multilingual one has thousands


class BatchOptions(NamedTuple):
    language_pair: LanguagePair
    syntax: PlaceholderSyntax
    n_best: int = 1
    return_attention: bool = False
    file_memories: tuple[TranslationMemory, ...] = ()


class TranslationEngine:
    """`glossary` belongs to the first model's primary direction. `keywords` apply to every model."""

    def __init__(
        self,
        models: Sequence["Model"],
        glossary: Glossary | None,
        placeholder_patterns: Sequence[str],
        keywords: TranslateKeywords,
        memory_files: MemoryFiles,
    ) -> None:
        self.router = ModelRouter(models)
        self.memories = ServerMemories(self.router, [model.directions[0] for model in models], memory_files)
        self.syntax = PlaceholderSyntax(custom_patterns=tuple(placeholder_patterns))
        self.keywords = keywords
        self.jobs = JobPool()
        self.batchers = {model: DynamicBatcher(model.is_concurrent) for model in models}
        self.slicers = {model: Slicer(batcher, model.lock_backend) for model, batcher in self.batchers.items()}
        self.glossaries: dict[LanguagePair, Glossary] = {}
        if glossary:
            main_pair = models[0].directions[0]
            self.glossaries[main_pair.reversed()] = glossary.reversed()
            self.glossaries[main_pair] = glossary  # set last, because an autoencoder's pair equals its reverse

    def warm_up(self) -> None:
        """Load what the first requests would otherwise wait for: kernels, programs, text rules and the detector."""
        for model, batcher in self.batchers.items():
            language_pairs = [pair for pair in model.directions if self.router.models[pair] is model]
            for language_pair in language_pairs[:_MAX_WARM_UP_DIRECTIONS]:
                texts = _make_warm_up_texts(language_pair.source)
                batcher.run_slice(partial(self.translate_texts, texts, BatchOptions(language_pair, self.syntax)))
                self.router.detector.rank_languages(texts)

    def submit_translation(self, texts: list[str], options: BatchOptions) -> asyncio.Future[list[TranslationResult]]:
        """Schedule the translation of a small request's texts."""
        batcher = self.batchers[self.router.models[options.language_pair]]
        return batcher.submit_request(self.translate_texts, texts, options)

    def submit_inspection(self, text: str, language_pair: LanguagePair) -> asyncio.Future[list[Json]]:
        """Schedule the inspection of a text of any size. The result has one item."""
        if not is_small_request([text]):
            return self.jobs.submit_job(partial(self._inspect_texts, [text], language_pair))
        batcher = self.batchers[self.router.models[language_pair]]
        return batcher.submit_request(self._inspect_texts, [text], language_pair)

    def translate_texts(
        self, texts: list[str], options: BatchOptions, job: Job | None = None
    ) -> list[TranslationResult]:
        """Call this on the thread of `job`, or without one on a batcher's thread."""
        model = self._get_model(options.language_pair, job)
        beam_size = self.keywords.get("beam") or model.artifacts.config.search.beam
        keywords = self.keywords | TranslateKeywords(
            glossary=self.glossaries.get(options.language_pair),
            memory=[*options.file_memories, *self.memories.list_memories(options.language_pair)],
            n_best=min(options.n_best, beam_size),
            log_probability=options.return_attention,  # /inspect returns both
        )
        return model.translations(
            texts, *options.language_pair, placeholders=options.syntax, attention=options.return_attention, **keywords
        )

    def _inspect_texts(self, texts: list[str], language_pair: LanguagePair, job: Job | None = None) -> list[Json]:
        results = self.translate_texts(texts, BatchOptions(language_pair, self.syntax, return_attention=True), job)
        verdicts = check_results(self._get_model(language_pair, job), language_pair, texts, results)
        responses = []
        for result, verdict in zip(results, verdicts, strict=True):
            attention_maps = [serialize_attention(attention) for attention in result.attention]
            responses.append(serialize_translation(result) | {"attention": attention_maps, "verdict": verdict})
        return responses

    def _get_model(self, language_pair: LanguagePair, job: Job | None) -> "Model":
        model = self.router.models[language_pair]
        if job is None:
            return model
        job.check_cancelled()
        sliced_model = copy.copy(model)
        sliced_model.backend = SlicedBackend(model.backend, self.slicers[model], job)
        return sliced_model


def is_small_request(texts: list[str]) -> bool:
    """Whether `texts` are short enough to be parsed on the event loop and translated in one call."""
    return len(texts) <= MAX_SMALL_ITEMS and sum(map(len, texts)) <= MAX_SMALL_CHARACTERS


def _make_warm_up_texts(language: str) -> list[str]:
    """A text in another script would be copied without reaching the model, so one is the language's own name."""
    texts = ["Open the file. It has <b>2</b> pages."]
    with suppress(UnknownLocaleError, ValueError):
        texts.append(Locale(get_base_language(language)).language_name or language)
    return texts
