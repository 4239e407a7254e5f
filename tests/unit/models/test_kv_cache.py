import pytest
import torch
from model_support import LANGUAGE_PAIR, make_small_batch, make_small_model
from support import DEVICES
from torch.testing import assert_close

from taiyaku.models.kv_cache import BeamKVCache, KVCache


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("position_encoding", ["sinusoidal", "relative"])
@torch.no_grad()
def test_beam_cache_equals_copying_cache_without_moving_keys(position_encoding, device):
    model = make_small_model("default", model__position_encoding=position_encoding)[1].to(device)
    decoder = model.get_decoder("b")
    encoder_output = model.encode(LANGUAGE_PAIR, make_small_batch().ids["a"][:2].to(device))
    encoder_cache, prompt = model.init_decoder_state(LANGUAGE_PAIR, encoder_output)
    beam_cache = BeamKVCache.from_prompt(prompt, encoder_cache, beam_size=3)
    beam_cache.reserve(8)
    keys = beam_cache.layers[0].key_NHLC
    copying_cache = KVCache()
    for inputs_BKD in torch.randn(6, 2, 3, 8, device=device):
        actual = decoder(inputs_BKD, encoder_cache, beam_cache).hidden_states_NTD
        expected = decoder(inputs_BKD.view(6, 1, 8), encoder_cache, copying_cache).hidden_states_NTD
        assert_close(actual, expected.view_as(actual))
        row_indices = torch.cat([torch.randint(0, 3, (3,)), torch.randint(3, 6, (3,))]).to(device)
        beam_cache = beam_cache.reorder(row_indices)
        copying_cache = copying_cache.reorder(row_indices)
    assert beam_cache.layers[0].key_NHLC is keys
