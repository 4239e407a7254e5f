"""Turns text files into tokenizers and packed token ids, in two streaming passes."""

import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np

from taiyaku.config.schema import Config, DataConfig
from taiyaku.data.sequences import EncodedCorpus, PackedSequences
from taiyaku.text.languages import TextPair, check_language_order, check_same_script, lacks_word_spaces
from taiyaku.text.strings import prepare_training_pair
from taiyaku.text.words import get_segmenter
from taiyaku.tokenizers.base import Tokenizer
from taiyaku.tokenizers.sentencepiece import SentencePieceTokenizer
from taiyaku.tokenizers.word import WordTokenizer
from taiyaku.training.cleaning.cleaner import CorpusCleaner
from taiyaku.training.cleaning.reasons import DropReason
from taiyaku.training.cleaning.untranslated import UntranslatedPairFilter
from taiyaku.training.dropped_pairs import log_drop_counts
from taiyaku.training.options import DataSources
from taiyaku.utils.errors import UserError
from taiyaku.utils.progress import progress_bar
from taiyaku.utils.sampling import reservoir_sample

logger = logging.getLogger(__name__)

MAX_SAMPLE_PAIRS = 100_000
MAX_SAMPLE_CHARACTERS = 4_000_000  # per language, for subword training
MAX_HOLDOUT_PAIRS = 1000  # without a dev set
HOLDOUT_STRIDE = 20
MAX_DEV_PAIRS = 3000
ENCODE_CHUNK_SIZE = 4096


@dataclass(frozen=True)
class CorpusStats:
    """The result of the first pass."""

    drop_reasons: np.ndarray  # by pair index; `get_drop_reason` adds those that need the pair's text
    usable_count: int  # after cleaning; extrapolated if the corpus is larger than the sample
    sample: list[TextPair]
    dev_pairs: list[TextPair]
    holdout_sources: set[str]
    is_untranslated: Callable[[TextPair], bool]

    def get_drop_reason(self, index: int, pair: TextPair) -> DropReason:
        if reason := self.drop_reasons.item(index):
            return DropReason(reason)
        if self.is_untranslated(pair):
            return DropReason.UNTRANSLATED
        return DropReason.HOLDOUT if pair[0] in self.holdout_sources else DropReason.NONE


def scan_corpus(data_sources: DataSources, config: Config, max_dev_pairs: int = MAX_DEV_PAIRS) -> CorpusStats:
    """Clean, count and sample the training pairs, and select the dev pairs."""
    dev_pairs = [pair for pair in data_sources.read_dev_pairs() if all(pair)]
    if data_sources.dev and not dev_pairs:
        raise UserError(f"{data_sources.dev} has no pair with text on both sides.")
    # An autoencoder alone learns no translation, so the relation between the two sides does not matter.
    cleaning = config.data.cleaning if config.tasks.translate else "none"

    logger.info("Reading the corpus.")
    cleaner = CorpusCleaner(is_full=cleaning == "full")
    indexed_sample, _ = reservoir_sample(cleaner.scan_pairs(data_sources.read_train_pairs()), MAX_SAMPLE_PAIRS)
    drop_reasons = cleaner.compute_drop_reasons()
    unfiltered_sample = [pair for index, pair in indexed_sample if not drop_reasons[index]]
    is_untranslated = _return_false if cleaning == "none" else UntranslatedPairFilter(unfiltered_sample).is_untranslated
    sample = [pair for pair in unfiltered_sample if not is_untranslated(pair)]
    unfiltered_count = int(np.sum(drop_reasons == DropReason.NONE))
    usable_count = unfiltered_count * len(sample) // max(1, len(unfiltered_sample))
    for pairs in (sample, dev_pairs):
        check_language_order(pairs, *data_sources.language_pair)

    holdout_sources = set()
    if data_sources.dev:
        dev_pairs, _ = reservoir_sample(dev_pairs, max_dev_pairs)
    else:
        targets_by_source = dict(sample)
        holdout_count = min(MAX_HOLDOUT_PAIRS, max_dev_pairs, max(1, len(targets_by_source) // HOLDOUT_STRIDE))
        dev_pairs = list(islice(targets_by_source.items(), holdout_count))
        holdout_sources = {source for source, _ in dev_pairs}
        sample = [(source, target) for source, target in sample if source not in holdout_sources]
    if not sample:
        nonblank_count = np.sum(drop_reasons != DropReason.BLANK)
        raise UserError(
            f"{', '.join(map(str, data_sources.train))} has too few pairs to train on: {nonblank_count:,} with text on "
            f"both sides, of which {unfiltered_count - usable_count:,} are untranslated copies and "
            f"{nonblank_count - unfiltered_count:,} are duplicated or misaligned."
        )
    return CorpusStats(drop_reasons, usable_count, sample, dev_pairs, holdout_sources, is_untranslated)


def _return_false(pair: TextPair) -> bool:
    return False


def train_tokenizers(data_sources: DataSources, corpus_stats: CorpusStats, config: DataConfig) -> dict[str, Tokenizer]:
    """A word vocabulary is returned unfinished: `encode_corpus` builds it."""
    languages = list(data_sources.language_pair)
    if config.tokenizer == "pretrained":
        raise UserError("data.tokenizer=pretrained comes only from a checkpoint. Give one with --from.")
    if config.tokenizer == "words":
        return {language: WordTokenizer(language, config.pretokenized) for language in languages}

    logger.info("Learning subwords.")
    masked_pairs = [prepare_training_pair(source, target, config) for source, target in corpus_stats.sample]
    texts = {}
    for index, language in enumerate(languages):
        parallel_lines = [pair[index] for pair in masked_pairs]
        mono_lines, _ = reservoir_sample(data_sources.read_mono_lines(language), MAX_SAMPLE_PAIRS)
        texts[language] = _sample_subword_texts(parallel_lines + mono_lines, language, config)

    def train_subwords(vocabulary_languages: list[str]) -> Tokenizer:
        lines = [line for language in vocabulary_languages for line in texts[language]]
        has_word_spaces = config.pretokenized or not all(map(lacks_word_spaces, vocabulary_languages))
        return SentencePieceTokenizer.train(lines, config.tokenizer, config.vocabulary, has_word_spaces)

    if config.joint_vocabulary:
        return dict.fromkeys(languages, train_subwords(languages))
    return {language: train_subwords([language]) for language in languages}


def _sample_subword_texts(lines: list[str], language: str, config: DataConfig) -> list[str]:
    lines, _ = reservoir_sample(lines, MAX_SAMPLE_PAIRS)
    line_offsets = np.cumsum([0, *map(len, lines)])
    lines = list(compress(lines, line_offsets < MAX_SAMPLE_CHARACTERS))
    if config.within_words and lacks_word_spaces(language) and not (config.pretokenized or config.joint_vocabulary):
        segmenter = get_segmenter(language, pretokenized=False)
        return [word for line in lines for word in segmenter.split(line)]
    return lines


def encode_rows(
    rows: Iterable[tuple[str, ...]], tokenizers: Mapping[str, Tokenizer], max_length: int, max_rows: int = 0
) -> tuple[EncodedCorpus, np.ndarray]:
    """Encode the rows whose every column has 1 to `max_length` tokens. The mask marks them among the rows read.

    A row has one column per tokenizer. `max_rows` of 0 means no limit.
    """
    id_buffers = {language: array("i") for language in tokenizers}
    length_buffers = {language: array("i") for language in tokenizers}
    rows = iter(rows)
    kept_count = 0
    kept_mask = bytearray()
    while True:
        chunk_size = min(ENCODE_CHUNK_SIZE, max_rows - kept_count) if max_rows else ENCODE_CHUNK_SIZE
        chunk = list(islice(rows, chunk_size))
        if not chunk:
            break
        columns = [
            tokenizer.encode([row[index] for row in chunk]) for index, tokenizer in enumerate(tokenizers.values())
        ]
        is_kept = [all(0 < len(ids) <= max_length for ids in row) for row in zip(*columns, strict=True)]
        kept_count += is_kept.count(True)
        kept_mask.extend(is_kept)
        for language, column in zip(tokenizers, columns, strict=True):
            sequences = PackedSequences.from_lists(list(compress(column, is_kept)))
            id_buffers[language].frombytes(sequences.ids.tobytes())
            length_buffers[language].frombytes(sequences.lengths.tobytes())
    corpus = {
        language: PackedSequences(
            np.frombuffer(id_buffers[language], np.int32), np.frombuffer(length_buffers[language], np.int32)
        )
        for language in tokenizers
    }
    return corpus, np.array(kept_mask, bool)


def encode_corpus(
    data_sources: DataSources, corpus_stats: CorpusStats, tokenizers: Mapping[str, Tokenizer], config: DataConfig
) -> tuple[EncodedCorpus, EncodedCorpus, np.ndarray]:
    """Return the parallel corpus, the monolingual corpus and each pair's `DropReason`.

    This finalizes any word vocabulary that is being built.
    """
    parallel, drop_reasons = encode_parallel(data_sources, corpus_stats, tokenizers, config)
    mono = {
        language: _encode_mono(data_sources, corpus_stats, language, tokenizers[language], config)
        for language in data_sources.language_pair  # the order in which a resumed run loads them
        if language in data_sources.mono
    }
    for language, tokenizer in tokenizers.items():
        corpora = [corpus for corpus in (parallel, mono) if language in corpus]
        if isinstance(tokenizer, WordTokenizer) and tokenizer.is_building_vocabulary:
            tokenizer.finalize_vocabulary([corpus[language].ids for corpus in corpora], config.vocabulary)
        dtype = np.int16 if len(tokenizer) <= 2**15 else np.int32
        for corpus in corpora:
            corpus[language] = PackedSequences(corpus[language].ids.astype(dtype), corpus[language].lengths)
    return parallel, mono, drop_reasons


def encode_parallel(
    data_sources: DataSources, corpus_stats: CorpusStats, tokenizers: Mapping[str, Tokenizer], config: DataConfig
) -> tuple[EncodedCorpus, np.ndarray]:
    """Return the usable pairs and each pair's `DropReason`, and log the counts by reason."""
    drop_reasons = corpus_stats.drop_reasons.copy()
    dev_pairs = set(corpus_stats.dev_pairs)
    dev_pairs_in_training = set()

    def iterate_usable_pairs(advance: Callable[[], None]) -> Iterator[TextPair]:
        for index, pair in enumerate(data_sources.read_train_pairs()):
            advance()
            if reason := corpus_stats.get_drop_reason(index, pair):
                drop_reasons[index] = reason
            else:
                if pair in dev_pairs:
                    dev_pairs_in_training.add(pair)
                yield prepare_training_pair(*pair, config)

    with progress_bar("Encoding", len(drop_reasons)) as bar:
        pairs = iterate_usable_pairs(bar.advance)
        corpus, is_kept = encode_rows(pairs, tokenizers, config.max_length, config.max_pairs)
    read_indices, unread_indices = np.split(np.flatnonzero(drop_reasons == DropReason.NONE), [len(is_kept)])
    drop_reasons[read_indices[~is_kept]] = DropReason.MAX_LENGTH
    drop_reasons[unread_indices] = DropReason.MAX_PAIRS

    log_drop_counts(drop_reasons, config)
    dev_count = len(corpus_stats.dev_pairs)
    logger.info(f"  {len(dev_pairs_in_training):,} of the {dev_count:,} dev pairs also occur in training.")
    if not is_kept.any():
        raise UserError(
            f"No pair is left to train on. If they are too long, raise data.max_length ({config.max_length})."
        )
    return corpus, drop_reasons


def _encode_mono(
    data_sources: DataSources, corpus_stats: CorpusStats, language: str, tokenizer: Tokenizer, config: DataConfig
) -> PackedSequences:
    """Lines of the dev set are left out, because validation would otherwise measure memorization."""
    path = data_sources.mono[language]
    side_index = data_sources.language_pair.index(language)
    dev_lines = {pair[side_index] for pair in corpus_stats.dev_pairs}
    lines = (line for line in data_sources.read_mono_lines(language) if line not in dev_lines)
    rows = (prepare_training_pair(line, line, config)[:1] for line in lines)
    corpus, is_kept = encode_rows(rows, {language: tokenizer}, config.max_length)
    if not is_kept.any():
        raise UserError(f"{path} has no line of 1 to {config.max_length} tokens outside the dev set.")
    parallel_lines = (pair[side_index] for pair in corpus_stats.sample)
    check_same_script(data_sources.read_mono_lines(language), parallel_lines, language, path)
    logger.info(f"Kept {is_kept.sum():,} monolingual lines of {path}.")
    if not is_kept.all():
        logger.info(f"  Dropped {np.sum(~is_kept):,} longer than data.max_length ({config.max_length} tokens).")
    return corpus[language]
