"""Resolves the sampling keywords of `Model.translations`, and gives each repeat of a line its own sample."""

import secrets
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from taiyaku.config.schema import MAX_BEAM_SIZE
from taiyaku.inference.sampling_options import SamplingOptions
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.results import TranslationResult
from taiyaku.utils.errors import UserError

MBR_TEMPERATURE = 0.5  # selected on a dev set
MBR_SEED = 0
SEED_BITS = 64
OCCURRENCE_BUCKET_COUNT = 1 << 20


class SeedSequence:
    """Counts the occurrences of each text over several calls, so that the samples do not depend on the batching.

    Texts share a counter by hash, which bounds the memory. A collision only skips an occurrence index.
    """

    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self._occurrence_counts: Counter[int] = Counter()

    def take_occurrence_index(self, text: str) -> int:
        bucket = zlib.crc32(text.strip().encode(errors="surrogatepass")) % OCCURRENCE_BUCKET_COUNT
        self._occurrence_counts[bucket] += 1
        return self._occurrence_counts[bucket] - 1


def resolve_seed_sequence(seed: int | SeedSequence | None) -> SeedSequence:
    return seed if isinstance(seed, SeedSequence) else SeedSequence(seed)


def resolve_sampling_options(
    sample: bool,
    mbr: int | None,
    temperature: float | None,
    top_p: float | None,
    seed: int | None,
    beam: int | None,
    n_best: int,
) -> SamplingOptions | None:
    """Return None for beam search."""
    if not sample and mbr is None:
        if temperature is not None or top_p is not None:
            raise UserError("temperature and top_p apply to sampling. Add --sample or --mbr N (sample= or mbr=).")
        return None
    if beam is not None:
        raise UserError(f"beam={beam} applies to beam search, so it cannot be combined with sample or mbr.")
    if mbr is not None and not 2 <= mbr <= MAX_BEAM_SIZE:
        raise UserError(f"mbr is the sample count, and must be from 2 to {MAX_BEAM_SIZE}, got {mbr}.")
    if not 1 <= n_best <= (mbr or MAX_BEAM_SIZE):
        raise UserError(f"n_best must be from 1 to {mbr or MAX_BEAM_SIZE}, got {n_best}.")
    if temperature is None:
        temperature = MBR_TEMPERATURE if mbr else 1.0
    if seed is None:
        seed = MBR_SEED if mbr else secrets.randbits(SEED_BITS)
    return SamplingOptions(mbr or n_best, temperature, 1.0 if top_p is None else top_p, seed)


def sample_independently(
    translate: Callable[[list[str], TranslationOptions], list[TranslationResult]],
    texts: list[str],
    options: TranslationOptions,
    seeds: SeedSequence,
) -> list[TranslationResult]:
    """`translate` returns equal results for equal texts, so the k-th occurrences form a call with its own seed."""
    assert options.sampling is not None
    indices_by_occurrence = defaultdict(list)
    for index, text in enumerate(texts):
        indices_by_occurrence[seeds.take_occurrence_index(text)].append(index)
    results: dict[int, TranslationResult] = {}
    for occurrence_index, indices in indices_by_occurrence.items():
        sampling = replace(options.sampling, seed=options.sampling.seed + (occurrence_index << SEED_BITS))
        occurrence_results = translate([texts[index] for index in indices], replace(options, sampling=sampling))
        results.update(zip(indices, occurrence_results, strict=True))
    return [results[index] for index in range(len(texts))]
