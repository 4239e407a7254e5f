"""A trained model, as Python programs, the command line and the server use it."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from taiyaku.api.directories import translate_model_file
from taiyaku.api.ensembles import EnsembleSource, build_ensemble, load_members
from taiyaku.api.memories import MemorySource, resolve_memories
from taiyaku.api.sampling import SeedSequence, resolve_sampling_options, resolve_seed_sequence, sample_independently
from taiyaku.api.texts import translate_in_chunks, validate_pairs, validate_texts
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import load_assets
from taiyaku.artifacts.weights import ModelWeights
from taiyaku.config.schema import MAX_BEAM_SIZE, MAX_SEQUENCE_LENGTH
from taiyaku.formats.base import ReaderOptions
from taiyaku.inference.backend import InferenceBackend
from taiyaku.inference.precision import resolve_precision
from taiyaku.inference.selection import select_backend
from taiyaku.interop.names import is_checkpoint
from taiyaku.kernels.device_name import resolve_device_name
from taiyaku.quality.results import Verdict
from taiyaku.text.directions import resolve_language_pair
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.normalization import normalize_line
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.glossary import GlossarySource, resolve_glossary
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.pipeline import TranslationPipeline
from taiyaku.translation.results import TranslationResult
from taiyaku.translation.source_analysis import SourceAnalyzer
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.rescoring import RescoredPair
    from taiyaku.inference.torch_backend import TorchBackend
    from taiyaku.memory.store import TranslationMemory
    from taiyaku.models.seq2seq import Seq2SeqModel
    from taiyaku.quality.discriminator_scorer import DiscriminatorScorer

MAX_CACHED_DIRECTIONS = 64


def load(directory: str | Path, device: str | None = None, precision: str | None = None) -> "Model":
    """`directory` is a model directory, a pretrained checkpoint's directory, or `hf:OWNER/NAME`.

    `precision` is int8 (the default) or float32 on the CPU. On a GPU it is float16 or bfloat16, one of which is the
    default, or float32. int8 implies the CPU.
    """
    device = resolve_device_name("cpu" if device is None and precision == "int8" else device)
    precision = resolve_precision(precision, device)
    if is_checkpoint(directory):
        from taiyaku.interop.loading import load_named_model
        from taiyaku.kernels.device import resolve_device

        return Model(*load_named_model(directory, resolve_device(device)), precision)
    artifacts = load_assets(Path(directory))
    return Model(artifacts, ModelWeights.from_directory(artifacts, Path(directory), device), precision)


class Model:
    """A model may be used from several threads. Calls are serialized unless the backend is thread-safe."""

    def __init__(
        self, artifacts: ModelArtifacts, weights: "ModelWeights | Seq2SeqModel", precision: str | None = None
    ) -> None:
        if not isinstance(weights, ModelWeights):
            weights = ModelWeights.from_network(artifacts, weights)
        self.artifacts = artifacts
        self.weights = weights
        self.precision = resolve_precision(precision, weights.device)
        self.backend = select_backend(artifacts, weights, self.precision)
        self.directions = list(artifacts.language_pairs)
        self._torch_lock = threading.RLock()
        self._resolve_language_pair = lru_cache(MAX_CACHED_DIRECTIONS)(partial(resolve_language_pair, self.directions))
        self._get_analyzer = lru_cache(MAX_CACHED_DIRECTIONS)(partial(SourceAnalyzer, artifacts))

    @property
    def network(self) -> "Seq2SeqModel":
        """The torch module. The first use builds it, and imports torch."""
        return self.weights.get_network()

    @property
    def torch_precision(self) -> str | None:
        return "float32" if self.precision == "int8" else self.precision

    @cached_property
    def torch_backend(self) -> "TorchBackend":
        """The backend for sampling and ensembles, which the int8 backend lacks. The first use imports torch."""
        is_int8 = self.precision == "int8"
        backend = select_backend(self.artifacts, self.weights, self.torch_precision) if is_int8 else self.backend
        return cast("TorchBackend", backend)

    @cached_property
    def discriminator(self) -> "DiscriminatorScorer | None":
        if not self.artifacts.config.adversarial.enabled:
            return None
        from taiyaku.quality.discriminator_scorer import DiscriminatorScorer

        assert self.network.discriminator is not None
        return DiscriminatorScorer(self.artifacts, self.network.discriminator)

    @property
    def is_concurrent(self) -> bool:
        """Whether calls from several threads run at the same time."""
        return getattr(self.backend, "is_thread_safe", False)

    def lock_backend(self) -> AbstractContextManager[object]:
        """Return the context in which `backend` may be called."""
        return nullcontext() if self.is_concurrent else self._torch_lock

    def _get_lock(self, backend: InferenceBackend) -> AbstractContextManager[object]:
        return self.lock_backend() if backend is self.backend else self._torch_lock

    def _resolve_backend(
        self, language_pair: LanguagePair, ensemble: EnsembleSource, is_sampling: bool = False
    ) -> tuple[ModelArtifacts, InferenceBackend]:
        if members := load_members(self, ensemble):
            return build_ensemble([self, *members], language_pair)
        return self.artifacts, self.torch_backend if is_sampling else self.backend

    def resolve_language_pair(self, source: str | None = None, target: str | None = None) -> LanguagePair:
        """Return the first direction that matches the given languages, preferring exactly equal codes."""
        return self._resolve_language_pair(source, target)

    def translate(
        self, lines: Iterable[str], source: str | None = None, target: str | None = None, **options: Any
    ) -> list[str]:
        """Return one translation per line. `options` are those of `translations`."""
        return [result.text for result in self.translations(lines, source, target, **options)]

    def translations(
        self,
        lines: Iterable[str],
        source: str | None = None,
        target: str | None = None,
        *,
        beam: int | None = None,
        batch_size: int | None = None,
        plain: bool = False,
        glossary: GlossarySource | None = None,
        memory: MemorySource | None = None,
        n_best: int = 1,
        attention: bool = False,
        log_probability: bool = False,
        placeholders: Sequence[str] | PlaceholderSyntax = (),
        sample: bool = False,
        mbr: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | SeedSequence | None = None,
        ensemble: EnsembleSource = (),
    ) -> list[TranslationResult]:
        language_pair = self.resolve_language_pair(source, target)
        seeds = resolve_seed_sequence(seed)
        sampling = resolve_sampling_options(sample, mbr, temperature, top_p, seeds.seed, beam, n_best)
        if sampling:
            beam = sampling.sample_count
        options = TranslationOptions(
            beam_size=self.artifacts.config.search.beam if beam is None else beam,
            plain=plain,
            n_best=n_best,
            batch_size=batch_size,
            glossary=resolve_glossary(glossary, language_pair),
            return_attention=attention,
            return_log_probability=log_probability,
            syntax=_resolve_syntax(placeholders),
            memories=resolve_memories(memory, ReaderOptions(*language_pair)) if memory is not None else (),
            sampling=sampling,
            use_mbr=mbr is not None,
        )
        _validate_options(options)
        texts = validate_texts(lines)
        analyzer = self._get_analyzer(language_pair, options.syntax)
        artifacts, backend = self._resolve_backend(language_pair, ensemble, sampling is not None)

        def translate_texts(texts: list[str], options: TranslationOptions) -> list[TranslationResult]:
            pipeline = TranslationPipeline(artifacts, backend, language_pair, options, analyzer)
            return translate_in_chunks(pipeline.translate, texts, self.is_concurrent and backend is self.backend)

        with self._get_lock(backend):
            if sampling and not options.use_mbr:
                return sample_independently(translate_texts, texts, options, seeds)
            return translate_texts(texts, options)

    def rescore(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        source: str | None = None,
        target: str | None = None,
        **options: Any,
    ) -> "list[RescoredPair]":
        """Return each given pair's log-probabilities and word alignment. `options` are those of `rescore_chunks`."""
        chunks = self.rescore_chunks(validate_pairs(sources, translations), source, target, **options)
        return [result for chunk in chunks for result in chunk]

    def rescore_chunks(
        self,
        pairs: Iterable[TextPair],
        source: str | None = None,
        target: str | None = None,
        *,
        alignment: bool = True,
        ensemble: EnsembleSource = (),
        placeholders: Sequence[str] | PlaceholderSyntax = (),
    ) -> "Iterator[list[RescoredPair]]":
        """Rescore a stream of pairs in constant memory."""
        from taiyaku.api.rescoring import Rescorer

        language_pair = self.resolve_language_pair(source, target)
        _, backend = self._resolve_backend(language_pair, ensemble)
        analyzer = self._get_analyzer(language_pair, _resolve_syntax(placeholders))
        return Rescorer(backend, self._get_lock(backend), analyzer, alignment).rescore_chunks(pairs)

    def load_memory(
        self,
        data: str | Path | Sequence[str | Path],
        source: str | None = None,
        target: str | None = None,
        *,
        encoding: str = "utf-8",
        columns: str | None = None,
    ) -> "TranslationMemory":
        """Read corpora once, for any number of calls with `memory=`. Later files win."""
        from taiyaku.memory.loading import read_memory

        options = ReaderOptions(*self.resolve_language_pair(source, target), encoding=encoding, columns=columns)
        return read_memory([data] if isinstance(data, str | Path) else data, options)

    def translate_file(
        self,
        input_path: str | Path,
        output_path: str | Path,
        source: str | None = None,
        target: str | None = None,
        **options: Any,
    ) -> list[str]:
        """Translate a file in its own format, or every file of a directory, and return the warnings.

        `options` are `format`, `encoding`, `columns`, `refill_fuzzy`, `glossary_encoding`, `memory_encoding` and
        those of `translate`. If a file of a directory fails, the others are written before UserError is raised.
        """
        return translate_model_file(self, Path(input_path), Path(output_path), source, target, **options)

    def can_check(self, source: str | None = None, target: str | None = None) -> bool:
        from taiyaku.api.checking import can_check

        return can_check(self, source, target)

    def require_error_detector(self, source: str | None = None, target: str | None = None) -> None:
        from taiyaku.api.checking import require_error_detector

        require_error_detector(self, source, target)

    def check(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        source: str | None = None,
        target: str | None = None,
    ) -> list[Verdict]:
        """Rate translations without a reference, and locate omitted, repeated and added text."""
        from taiyaku.api.checking import check_texts

        return check_texts(self, sources, translations, source, target)

    def embed(self, lines: Iterable[str], lang: str | None = None, target: str | None = None) -> np.ndarray:
        """Return a unit vector per line: a recurrent encoder's final state, or the mean of a Transformer's states."""
        import torch

        from taiyaku.inference.torch_backend import TorchBackend

        language_pair = self.resolve_language_pair(lang, target)
        sentences = self.artifacts.tokenizers[language_pair.source].encode(
            list(map(normalize_line, validate_texts(lines)))
        )
        max_length = max(map(len, sentences), default=0)
        if max_length > MAX_SEQUENCE_LENGTH:
            raise UserError(f"A line to embed can have at most {MAX_SEQUENCE_LENGTH} tokens, got {max_length}.")
        backend = TorchBackend(self.network, self.artifacts, torch.float32)
        with self._torch_lock:
            return backend.embed_sentences(sentences, language_pair)


def _resolve_syntax(placeholders: Sequence[str] | PlaceholderSyntax) -> PlaceholderSyntax:
    if isinstance(placeholders, PlaceholderSyntax):
        return placeholders
    return PlaceholderSyntax(custom_patterns=(placeholders,) if isinstance(placeholders, str) else tuple(placeholders))


def _validate_options(options: TranslationOptions) -> None:
    if not 1 <= options.beam_size <= MAX_BEAM_SIZE:
        raise UserError(f"beam must be from 1 to {MAX_BEAM_SIZE}, got {options.beam_size}.")
    if not 1 <= options.n_best <= options.beam_size:
        raise UserError(f"n_best must be from 1 to the beam size ({options.beam_size}), got {options.n_best}.")
    if options.batch_size is not None and options.batch_size < 1:
        raise UserError(f"batch_size must be positive, got {options.batch_size}.")
