"""DROP (Malaviya et al. 2018): the source words that are aligned to the reference but not to the hypothesis.

The word aligner is eflomal, which training and search do not use. It is stochastic, so it runs several times.
"""

import logging
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from taiyaku.metrics.evaluation_set import EvaluationSet, Lines
from taiyaku.text.languages import TextPair, compute_script_ratio
from taiyaku.text.normalization import normalize_line
from taiyaku.text.words import split_words
from taiyaku.utils.errors import UserError, make_missing_extra_error
from taiyaku.utils.sampling import reservoir_sample

logger = logging.getLogger(__name__)

ALIGNMENT_RUN_COUNT = 3
MAX_ALIGNED_WORDS = 1023  # eflomal returns no links for a longer sentence
MAX_TRAIN_PAIRS = 30_000


def is_aligner_installed() -> bool:
    return find_spec("eflomal") is not None


def sample_train_pairs(pairs: Iterable[TextPair], count: int = MAX_TRAIN_PAIRS) -> list[TextPair]:
    """Return a seeded sample of the pairs that have no blank side."""
    sample, _ = reservoir_sample((pair for pair in pairs if all(map(str.strip, pair))), count)
    return sample


def is_mostly_cjk(lines: Lines) -> bool:
    """Return whether most letters of the first lines are kana or Han characters."""
    return compute_script_ratio("".join(lines[:200]), "ja") > 0.5


def compute_drop_stats(outputs: Sequence[Lines], evaluation_set: EvaluationSet) -> np.ndarray:
    """Return the counts of dropped and of aligned source words, with shape [output, alignment run, sentence, 2]."""
    if not is_aligner_installed():
        raise make_missing_extra_error("DROP", "align")
    assert evaluation_set.sources is not None
    reference_pairs = [_make_pairs(evaluation_set.sources, lines) for lines in evaluation_set.reference_sets]
    output_pairs = [_make_pairs(evaluation_set.sources, lines) for lines in outputs]
    scored_pairs = reference_pairs + output_pairs
    train_pairs = sample_train_pairs(evaluation_set.train_pairs or ())
    # The source language only selects the tokenizer, and most scripts have word spaces.
    source_language = evaluation_set.source_language or ("ja" if is_mostly_cjk(evaluation_set.sources) else "en")

    # Each distinct pair is aligned once, so that equal translations have equal counts.
    tokenized_pairs: dict[TextPair, tuple[list[str], list[str]]] = {}
    for pairs in (*scored_pairs, train_pairs):
        for source, target in pairs:
            source_words = split_words(normalize_line(source), source_language, evaluation_set.pretokenized)
            tokenized_pairs[source, target] = (source_words, evaluation_set.tokenize(target))
    overlong_pairs = {pair for pair, sides in tokenized_pairs.items() if max(map(len, sides)) > MAX_ALIGNED_WORDS}
    sentence_indices = _select_alignable_sentences(scored_pairs, overlong_pairs)

    stats = np.zeros((len(outputs), ALIGNMENT_RUN_COUNT, evaluation_set.sentence_count, 2))
    for run_index in range(ALIGNMENT_RUN_COUNT):
        aligned_positions = _align_source_words(tokenized_pairs)
        for index in sentence_indices:
            # With several references, a source word is required only if it is aligned to all of them.
            required = set.intersection(*(aligned_positions[pairs[index]] for pairs in reference_pairs))
            for output_index, pairs in enumerate(output_pairs):
                dropped = required - aligned_positions[pairs[index]]
                stats[output_index, run_index, index] = (len(dropped), len(required))
    return stats


def compute_drop_std(output_stats: np.ndarray) -> float:
    """Return the standard deviation of one output's DROP over the alignment runs."""
    dropped_counts, aligned_counts = output_stats.sum(1).T
    return float(np.std(100 * dropped_counts / aligned_counts.clip(1), ddof=1))


def _make_pairs(sources: Lines, targets: Lines) -> list[TextPair]:
    pairs = zip(sources, targets, strict=True)
    return [(normalize_line(source), normalize_line(target)) for source, target in pairs]


def _select_alignable_sentences(scored_pairs: list[list[TextPair]], overlong_pairs: set[TextPair]) -> list[int]:
    """Return the indices of the sentences whose source, references and outputs are all within the aligner's limit."""
    sentences = list(zip(*scored_pairs, strict=True))
    indices = [index for index, pairs in enumerate(sentences) if overlong_pairs.isdisjoint(pairs)]
    if not indices:
        raise UserError(
            f"DROP cannot align a line of over {MAX_ALIGNED_WORDS:,} words, and every line is longer. "
            "Split the lines into sentences, or omit the sources."
        )
    excluded_count = len(sentences) - len(indices)
    if excluded_count:
        logger.warning(
            f"DROP excludes {excluded_count:,} of {len(sentences):,} lines, "
            f"which have over {MAX_ALIGNED_WORDS:,} words."
        )
    return indices


def _align_source_words(tokenized_pairs: dict[TextPair, tuple[list[str], list[str]]]) -> dict[TextPair, set[int]]:
    """Return the positions of each pair's source words that have an alignment link."""
    from eflomal import Aligner

    source_lines = [" ".join(source_words) for source_words, _ in tokenized_pairs.values()]
    target_lines = [" ".join(target_words) for _, target_words in tokenized_pairs.values()]
    with TemporaryDirectory() as directory:
        links_path = Path(directory, "links")
        Aligner(n_samplers=1).align(source_lines, target_lines, links_filename_fwd=str(links_path))
        link_lines = links_path.read_text().splitlines()
    return {
        pair: {int(link.partition("-")[0]) for link in line.split()}
        for pair, line in zip(tokenized_pairs, link_lines, strict=True)
    }
