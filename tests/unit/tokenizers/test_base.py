from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS, SpecialTokens


def test_default_ids_match_stored_models():
    assert DEFAULT_SPECIAL_TOKENS.reserved_ids == tuple(range(20))
    assert [token_id for token_id in range(30) if DEFAULT_SPECIAL_TOKENS.is_placeholder(token_id)] == list(range(4, 20))


def test_ids_may_be_unordered_and_shared():
    special_tokens = SpecialTokens(pad_id=900, unk_id=1, bos_id=900, eos_id=0, placeholder_ids={})
    assert special_tokens.reserved_ids == (0, 1, 900)
    assert not special_tokens.is_placeholder(4)
