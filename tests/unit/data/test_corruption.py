import torch

from taiyaku.data.corruption import corrupt_spans, select_phrase_span

EOS_ID = 3
PAD_ID = 99


def test_span_is_deleted_or_repeated():
    ids = torch.tensor([[21, 22, 23, 24, 25, 26, EOS_ID, PAD_ID]] * 2)
    deleted, repeated = corrupt_spans(ids, torch.tensor([False, True]), torch.tensor([[0.9, 0.3]] * 2), 10, PAD_ID)
    assert deleted.tolist() == [21, 24, 25, 26, EOS_ID] + [PAD_ID] * 5
    assert repeated.tolist() == [21, 22, 23, 22, 23, 24, 25, 26, EOS_ID, PAD_ID]


def test_phrase_span_is_rare_token_with_its_suffixes():
    ids = torch.tensor([[50, 5, 6, 60, 5, 6, 70, 5, 6, EOS_ID]] * 20)
    noise = select_phrase_span(ids, torch.arange(100), torch.rand(20, 1000, 2), PAD_ID)
    corrupted_ids = corrupt_spans(ids, torch.zeros(20, dtype=torch.bool), noise, 7, PAD_ID)
    assert corrupted_ids.tolist() == [[50, 5, 6, 70, 5, 6, EOS_ID]] * 20
