import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from taiyaku.data.sequences import PackedSequences, group_by_length
from taiyaku.tokenizers.base import SpecialTokens


def test_padding_uses_given_special_tokens():
    special_tokens = SpecialTokens(pad_id=99, unk_id=1, bos_id=99, eos_id=0, placeholder_ids={})
    sequences = PackedSequences.from_lists([[30, 31], []]) + PackedSequences.from_lists([[32]])
    assert sequences.to_padded(np.array([2, 1, 0]), special_tokens).tolist() == [[32, 0, 99], [0, 99, 99], [30, 31, 0]]
    assert sequences.to_padded(np.array([2]), special_tokens, width=4).tolist() == [[32, 0, 99, 99]]


@given(st.lists(st.integers(0, 300)), st.integers(1, 9))
def test_groups_contain_each_row_once_within_both_limits(lengths, max_sentences):
    max_tokens = 48 * max_sentences
    groups = [group.tolist() for group in group_by_length(lengths, max_sentences, max_tokens)]
    assert sorted(row for group in groups for row in group) == list(range(len(lengths)))
    for group in groups:
        assert len(group) <= max_sentences
        assert len(group) == 1 or len(group) * max(lengths[row] for row in group) <= max_tokens
