"""Corpus scores. Each metric is a function of summed per-sentence statistics, which makes resampling cheap."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sacrebleu

from taiyaku.metrics.drop import compute_drop_stats, compute_drop_std
from taiyaku.metrics.evaluation_set import EvaluationSet, Lines
from taiyaku.metrics.ribes import compute_sentence_ribes
from taiyaku.metrics.ter import compute_ter, compute_ter_stats, split_ter_words
from taiyaku.text.languages import TextPair
from taiyaku.text.normalization import normalize_line
from taiyaku.text.words import count_bigrams, get_bleu_metric, split_words

type SentenceStats = dict[str, np.ndarray]  # by metric, one row per sentence

# The columns of BLEU's statistics.
HYPOTHESIS_LENGTH_COLUMN = 0
REFERENCE_LENGTH_COLUMN = 1
_NGRAM_MATCH_COLUMNS = slice(2, 6)
_NGRAM_TOTAL_COLUMNS = slice(6, 10)

_CHRF = sacrebleu.CHRF()


@dataclass(frozen=True)
class Scores:
    """`bleu`, `chrf`, `ribes` and `exact` range from 0 to 100. Lower is better for `ter`, `rep` and `drop`."""

    bleu: float
    chrf: float
    ter: float
    ribes: float
    exact: float
    rep: float
    length_ratio: float
    signature: str
    drop: float | None = None
    drop_spread: float | None = None


def score(
    hypotheses: Lines,
    references: Lines,
    lang: str,
    *,
    sources: Lines | None = None,
    source_lang: str | None = None,
    train_pairs: Iterable[TextPair] | None = None,
    pretokenized: bool = False,
    extra_references: Sequence[Lines] = (),
) -> Scores:
    """Score translations into `lang` against `references` and each list in `extra_references`.

    `sources` adds DROP. `train_pairs` is additional training data for DROP's word aligner.
    """
    evaluation_set = EvaluationSet(
        [references, *extra_references], lang, pretokenized, sources, source_lang, train_pairs
    )
    stats = compute_sentence_stats(hypotheses, evaluation_set)
    drop_std = None
    if sources is not None:
        [drop_stats] = compute_drop_stats([hypotheses], evaluation_set)
        stats["drop"] = drop_stats.sum(0)
        drop_std = compute_drop_std(drop_stats)
    scores = compute_corpus_scores(stats)
    return Scores(
        bleu=scores["bleu"],
        chrf=scores["chrf"],
        ter=scores["ter"],
        ribes=scores["ribes"],
        exact=scores["exact"],
        rep=scores["rep"],
        length_ratio=scores["length_ratio"],
        signature=get_bleu_signature(evaluation_set),
        drop=scores.get("drop"),
        drop_spread=drop_std,
    )


def compute_bleu_stats(
    hypotheses: Lines,
    references: Lines,
    language: str,
    pretokenized: bool = False,
    extra_references: Sequence[Lines] = (),
) -> np.ndarray:
    """Return one row per sentence: hypothesis length, reference length, four n-gram match counts and four totals."""
    metric = get_bleu_metric(language, pretokenized)
    return np.array(metric._extract_corpus_statistics(hypotheses, [references, *extra_references]))


def compute_bleu(summed_stats: np.ndarray) -> float:
    counts = summed_stats.astype(int).tolist()
    return sacrebleu.BLEU.compute_bleu(
        correct=counts[_NGRAM_MATCH_COLUMNS],
        total=counts[_NGRAM_TOTAL_COLUMNS],
        sys_len=counts[HYPOTHESIS_LENGTH_COLUMN],
        ref_len=counts[REFERENCE_LENGTH_COLUMN],
        smooth_method="exp",
    ).score


def compute_chrf_stats(hypotheses: Lines, references: Lines, extra_references: Sequence[Lines] = ()) -> np.ndarray:
    """Return one row per sentence: the hypothesis, reference and match counts of each character n-gram order."""
    return np.array(_CHRF._extract_corpus_statistics(hypotheses, [references, *extra_references]))


def compute_chrf(summed_stats: np.ndarray) -> float:
    return _CHRF._compute_f_score(summed_stats.tolist())


def count_repetitions(hypotheses: Lines, references: Lines, language: str, pretokenized: bool = False) -> np.ndarray:
    """Return REP's numerator for each sentence."""
    counts = []
    for hypothesis, reference in zip(hypotheses, references, strict=True):
        hypothesis_words = split_words(hypothesis, language, pretokenized)
        reference_words = split_words(reference, language, pretokenized)
        counts.append(_count_surplus_bigrams(hypothesis_words, reference_words))
    return np.array(counts)


def _count_surplus_bigrams(hypothesis_words: list[str], reference_words: list[str]) -> int:
    """REP (Malaviya et al. 2018): a surplus bigram has weight 1 if it recurs, plus 2 if its two words are equal."""
    reference_counts = count_bigrams(reference_words)
    weighted_count = 0
    for (first_word, second_word), count in count_bigrams(hypothesis_words).items():
        surplus = max(0, count - reference_counts[first_word, second_word])
        if count >= 2:
            weighted_count += surplus
        if first_word == second_word:
            weighted_count += 2 * surplus
    return weighted_count


def _compute_percentage(summed_stats: np.ndarray) -> float:
    numerator, denominator = summed_stats
    return 100 * float(numerator) / max(float(denominator), 1)


def _compute_ratio(summed_stats: np.ndarray) -> float:
    return _compute_percentage(summed_stats) / 100


METRIC_REDUCERS: dict[str, Callable[[np.ndarray], float]] = {
    "bleu": compute_bleu,
    "chrf": compute_chrf,
    "ter": compute_ter,
    "ribes": _compute_percentage,
    "exact": _compute_percentage,
    "rep": _compute_percentage,
    "drop": _compute_percentage,
    "length_ratio": _compute_ratio,
}


def compute_sentence_stats(hypotheses: Lines, evaluation_set: EvaluationSet) -> SentenceStats:
    """Return the statistics of all metrics but DROP. RIBES, exact match and REP use each sentence's best reference."""
    evaluation_set.check_alignment(hypotheses)
    hypotheses = [normalize_line(line) for line in hypotheses]
    reference_sets = [[normalize_line(line) for line in lines] for lines in evaluation_set.reference_sets]
    ribes_scores = []
    exact_matches = []
    repetition_counts = []
    ter_stats = []
    for hypothesis, *sentence_references in zip(hypotheses, *reference_sets, strict=True):
        hypothesis_words = evaluation_set.tokenize(hypothesis)
        tokenized_references = [evaluation_set.tokenize(reference) for reference in sentence_references]
        ribes_scores.append(max(compute_sentence_ribes(hypothesis_words, words) for words in tokenized_references))
        exact_matches.append(any(hypothesis.split() == reference.split() for reference in sentence_references))
        repetition_counts.append(min(_count_surplus_bigrams(hypothesis_words, words) for words in tokenized_references))
        ter_words, *ter_references = (
            split_ter_words(line, evaluation_set.language, evaluation_set.pretokenized)
            for line in (hypothesis, *sentence_references)
        )
        ter_stats.append(compute_ter_stats(ter_words, ter_references))

    references, *extra_references = reference_sets
    bleu_stats = compute_bleu_stats(
        hypotheses, references, evaluation_set.language, evaluation_set.pretokenized, extra_references
    )
    sentence_weights = np.ones(len(hypotheses))
    return {
        "bleu": bleu_stats,
        "chrf": compute_chrf_stats(hypotheses, references, extra_references),
        "ter": np.array(ter_stats),
        "ribes": np.column_stack([ribes_scores, sentence_weights]),
        "exact": np.column_stack([exact_matches, sentence_weights]),
        "rep": np.column_stack([repetition_counts, bleu_stats[:, REFERENCE_LENGTH_COLUMN]]),
        "length_ratio": bleu_stats[:, [HYPOTHESIS_LENGTH_COLUMN, REFERENCE_LENGTH_COLUMN]],
    }


def compute_corpus_scores(stats: SentenceStats) -> dict[str, float]:
    return {metric: METRIC_REDUCERS[metric](rows.sum(0)) for metric, rows in stats.items()}


def get_bleu_signature(evaluation_set: EvaluationSet) -> str:
    """Return sacreBLEU's signature, followed by the Unicode normalization form."""
    metric = get_bleu_metric(evaluation_set.language, evaluation_set.pretokenized)
    metric.num_refs = len(evaluation_set.reference_sets)
    return metric.get_signature().format() + "|norm:nfc"
