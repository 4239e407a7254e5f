"""Token translation tables, for the shortlist, coverage features, tag projection and placeholder examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taiyaku.data.sequences import PackedSequences
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import SpecialTokens

CANDIDATES_PER_TOKEN = 24
OLDER_LEXICON_WEIGHT = 0.5
PRESENCE_TABLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Lexicon:
    """Each table is keyed by language.

    Row i of `candidate_ids` holds token i's translations in the other language, the most probable first. Row i of
    `probabilities` holds how often token i is aligned to each of them, and is 0 for unused entries.
    """

    candidate_ids: dict[str, np.ndarray]
    probabilities: dict[str, np.ndarray]
    ids_by_frequency: dict[str, np.ndarray]

    def merge_with(self, older: "Lexicon") -> "Lexicon":
        """Return this lexicon plus, at a lower weight, the translations that only `older` has."""
        merged_ids = {}
        merged_probabilities = {}
        for language, newer_ids in self.candidate_ids.items():
            added_rows = ((0, len(newer_ids) - len(older.candidate_ids[language])), (0, 0))  # tokens added since
            older_ids = np.pad(older.candidate_ids[language], added_rows)
            is_used = self.probabilities[language] > 0
            is_duplicate = ((older_ids[:, :, None] == newer_ids[:, None]) & is_used[:, None]).any(2)
            older_probabilities = (
                np.pad(older.probabilities[language], added_rows) * ~is_duplicate * OLDER_LEXICON_WEIGHT
            )
            vocab_size = len(newer_ids)
            merged_ids[language], merged_probabilities[language] = select_top_candidates(
                token_ids=np.repeat(np.arange(vocab_size), 2 * CANDIDATES_PER_TOKEN),
                candidate_ids=np.hstack([newer_ids, older_ids]).ravel(),
                probabilities=np.hstack([self.probabilities[language], older_probabilities]).ravel(),
                vocab_size=vocab_size,
            )
        return Lexicon(merged_ids, merged_probabilities, self.ids_by_frequency)

    def select_tokens(self, kept_ids: np.ndarray, id_map: np.ndarray) -> "Lexicon":
        """Return the rows `kept_ids`, with every id renumbered by `id_map`."""
        return Lexicon(
            candidate_ids={language: id_map[ids[kept_ids]] for language, ids in self.candidate_ids.items()},
            probabilities={language: table[kept_ids] for language, table in self.probabilities.items()},
            ids_by_frequency={
                language: id_map[ids[np.isin(ids, kept_ids)]] for language, ids in self.ids_by_frequency.items()
            },
        )

    def get_frequency_ranks(self, language: str) -> np.ndarray:
        """Return each token's rank by frequency, where 0 is the most frequent."""
        return np.argsort(self.ids_by_frequency[language])

    def get_pair_table(self, language_pair: LanguagePair) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted keys `source_id * target_vocab_size + target_id`, and their two probabilities.

        Column 0 is the target token's probability given the source token, and column 1 the reverse.
        """
        source, target = language_pair
        source_ids = np.arange(len(self.candidate_ids[source]))[:, None]
        target_ids = np.arange(len(self.candidate_ids[target]))[:, None]
        target_vocab_size = np.int64(len(target_ids))
        forward_keys = source_ids * target_vocab_size + self.candidate_ids[source]
        backward_keys = self.candidate_ids[target] * target_vocab_size + target_ids
        keys, key_indices = np.unique(np.concatenate([forward_keys, backward_keys]).ravel(), return_inverse=True)
        forward_indices, backward_indices = np.split(key_indices, [forward_keys.size])
        probabilities = np.zeros((len(keys), 2), np.float32)
        np.add.at(probabilities[:, 0], forward_indices, self.probabilities[source].ravel())
        np.add.at(probabilities[:, 1], backward_indices, self.probabilities[target].ravel())
        return keys, probabilities

    def compute_alignment_scores(
        self,
        language_pair: LanguagePair,
        source_ids: Sequence[int],
        target_ids: Sequence[int],
        special_tokens: SpecialTokens,
    ) -> np.ndarray:
        """Return both directions' summed probabilities, as a target × source matrix. A placeholder aligns to itself."""
        forward_TS = self._look_up_probabilities(language_pair.source, source_ids, target_ids)
        backward_ST = self._look_up_probabilities(language_pair.target, target_ids, source_ids)
        is_copy_TS = np.equal.outer(target_ids, source_ids) & np.isin(source_ids, special_tokens.reserved_ids)
        return forward_TS + backward_ST.T + is_copy_TS

    def compute_coverage(
        self, language: str, sentences: PackedSequences, other_sentences: PackedSequences
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each token's probability mass on the tokens of the paired sentence, and its total mass."""
        is_present = _find_in_sentences(self.candidate_ids[language][sentences.ids], sentences, other_sentences)
        probabilities = self.probabilities[language][sentences.ids]
        return (probabilities * is_present).sum(1), probabilities.sum(1)

    def _look_up_probabilities(self, language: str, ids: Sequence[int], other_ids: Sequence[int]) -> np.ndarray:
        """Return the matrix of p(other_ids[i] | ids[j])."""
        rows = list(ids)
        is_match = self.candidate_ids[language][rows] == np.array(other_ids)[:, None, None]
        return (self.probabilities[language][rows] * is_match).sum(2)


def select_top_candidates(
    token_ids: np.ndarray, candidate_ids: np.ndarray, probabilities: np.ndarray, vocab_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Build one language's id and probability tables from parallel arrays with an entry per token pair."""
    order = np.lexsort((-probabilities, token_ids))
    sorted_ids = token_ids[order]
    ranks = np.arange(len(order)) - np.searchsorted(sorted_ids, sorted_ids)
    is_kept = ranks < CANDIDATES_PER_TOKEN
    cells = (sorted_ids[is_kept], ranks[is_kept])
    id_table = np.zeros((vocab_size, CANDIDATES_PER_TOKEN), np.int32)
    id_table[cells] = candidate_ids[order[is_kept]]
    probability_table = np.zeros((vocab_size, CANDIDATES_PER_TOKEN), np.float32)
    probability_table[cells] = probabilities[order[is_kept]]
    return id_table, probability_table


def _find_in_sentences(
    candidate_ids: np.ndarray, sentences: PackedSequences, other_sentences: PackedSequences
) -> np.ndarray:
    """Return whether each id in row i of `candidate_ids` occurs in the sentence paired with that of token i."""
    id_count = int(max(candidate_ids.max(initial=0), other_sentences.ids.max(initial=0))) + 1
    block_size = max(1, PRESENCE_TABLE_BYTES // id_count)
    is_present = np.empty(candidate_ids.shape, bool)
    table = np.zeros(min(block_size, len(sentences)) * id_count, bool)  # a row for each sentence of a block
    for start in range(0, len(sentences), block_size):
        lengths = sentences.lengths[start : start + block_size]
        other_lengths = other_sentences.lengths[start : start + block_size]
        row_offsets = np.arange(len(lengths)) * id_count
        token_offsets = row_offsets.repeat(lengths)
        other_cells = row_offsets.repeat(other_lengths)
        other_cells += other_sentences.ids[other_sentences.offsets[start] :][: len(other_cells)]
        tokens = slice(sentences.offsets[start], sentences.offsets[start] + len(token_offsets))
        table[other_cells] = True
        is_present[tokens] = table[token_offsets[:, None] + candidate_ids[tokens]]
        table[other_cells] = False
    return is_present
