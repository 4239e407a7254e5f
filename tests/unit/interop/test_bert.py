import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, normalizers

import taiyaku
from taiyaku.inference.token_encoder import TokenEncoder, build_token_encoder
from taiyaku.inference.torch_encoder import TorchEncoder
from taiyaku.interop.huggingface.bert import read_bert_encoder
from taiyaku.quality.encoder_weights import DEFAULT_ENCODER

SEQUENCES = [(3, 4, 5, 6, 3), (7,)]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    from transformers import BertConfig, BertModel

    directory = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    config = BertConfig(vocab_size=8, hidden_size=32, num_hidden_layers=3, num_attention_heads=2, intermediate_size=48)
    network = BertModel(config).eval()
    for parameter in network.encoder.parameters():  # the embeddings stay small, where LayerNorm's epsilon matters
        parameter.data += 0.1 * torch.randn_like(parameter)
    network.save_pretrained(directory)
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2}, "[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.save(str(directory / "tokenizer.json"))
    return directory, network


def compute_expected_vectors(network, ids, layer_count):
    with torch.no_grad():
        hidden_states = network(torch.tensor([ids]), output_hidden_states=True).hidden_states
    return torch.cat(hidden_states[: layer_count + 1])[:, 1:-1].numpy()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("int8", 0.1)])
def test_layers_match_transformers(bert, precision, tolerance):
    directory, network = bert
    pretrained = read_bert_encoder(str(directory), 2)
    if precision == "int8":
        encoder = build_token_encoder(pretrained, "cpu")
    else:
        encoder = TokenEncoder(pretrained, TorchEncoder(pretrained.config, pretrained.layer_weights, "cpu"))
    for ids, vectors in zip(SEQUENCES, encoder.encode_sequences(SEQUENCES, [0, 1, 2]), strict=True):
        np.testing.assert_allclose(vectors, compute_expected_vectors(network, [1, *ids, 2], 2), atol=tolerance)


def test_unusable_encoder_is_refused(bert, tmp_path):
    with pytest.raises(taiyaku.UserError, match="needs 8 layers, got 3"):
        taiyaku.check(["a"], ["b"], "en", "de", encoder=bert[0])
    with pytest.raises(taiyaku.UserError, match="neither hf:OWNER/NAME nor a directory"):
        taiyaku.check(["a"], ["b"], "en", "de", encoder=tmp_path)


@pytest.mark.download
def test_labse_matches_transformers_and_finds_omission():
    from transformers import BertModel

    pretrained = read_bert_encoder(DEFAULT_ENCODER, 8)
    source = "The committee approved the budget after a long and heated debate."
    ids = pretrained.tokenizer.encode(source).ids
    encoder = TokenEncoder(pretrained, TorchEncoder(pretrained.config, pretrained.layer_weights, "cpu"))
    expected = compute_expected_vectors(BertModel.from_pretrained(DEFAULT_ENCODER.removeprefix("hf:")), ids, 8)
    np.testing.assert_allclose(encoder.encode_sequences([ids[1:-1]], range(9))[0], expected, atol=2e-3)

    [complete] = taiyaku.check([source], ["委員会は長く激しい議論の末に予算を承認した。"], "en", "ja")
    [incomplete] = taiyaku.check([source], ["委員会は予算を承認した。"], "en", "ja")
    assert not complete.flagged
    assert "heated" in incomplete.issues[0].text
