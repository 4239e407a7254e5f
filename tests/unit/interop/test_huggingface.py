"""Imported checkpoints against transformers, which is the oracle."""

import json
from functools import partial

import pytest
import torch
import transformers
from checkpoint_support import PAIRS, assert_matches_transformers, create_m2m100, create_marian, create_nllb, create_t5
from safetensors.torch import load_file

import taiyaku
from taiyaku import UserError

# Each entry: the checkpoint, our language codes, and the source prefix and tokenizer settings of transformers.
CHECKPOINTS = {
    "marian": (create_marian, ("en", "ja"), "", {}),
    "marian-multilingual": (partial(create_marian, target_tokens=[">>deu<<", ">>jpn<<"]), ("en", "ja"), ">>jpn<< ", {}),
    "marian-separate-vocabularies": (partial(create_marian, has_separate_vocabularies=True), ("en", "ja"), "", {}),
    "m2m100": (create_m2m100, ("en", "ja"), "", {"src_lang": "en", "tgt_lang": "ja"}),
    "nllb": (create_nllb, ("en", "ja"), "", {"src_lang": "eng_Latn", "tgt_lang": "jpn_Jpan"}),
    "t5": (create_t5, ("en", "ja"), "we translate ", {}),
    "t5-gated-untied": (
        partial(create_t5, feed_forward_proj="gated-gelu", tie_word_embeddings=False),
        ("en", "ja"),
        "we translate ",
        {},
    ),
}


@pytest.fixture(scope="module")
def marian_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("marian")
    create_marian(directory)
    return directory


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_tokens_logits_and_greedy_output_match_transformers(name, tmp_path):
    create_checkpoint, languages, prefix, tokenizer_options = CHECKPOINTS[name]
    create_checkpoint(tmp_path)
    assert_matches_transformers(str(tmp_path), tmp_path, languages, PAIRS[:4], prefix, tokenizer_options)


def test_pytorch_weights_load_like_safetensors(marian_directory, tmp_path):
    create_marian(tmp_path)
    expected = taiyaku.load(tmp_path, "cpu").network.state_dict()
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    torch.testing.assert_close(taiyaku.load(tmp_path, "cpu").network.state_dict(), expected, rtol=0, atol=0)


def test_sharded_weights_load(marian_directory, tmp_path):
    transformers.AutoModelForSeq2SeqLM.from_pretrained(marian_directory).save_pretrained(
        tmp_path, max_shard_size="60KB"
    )
    transformers.AutoTokenizer.from_pretrained(marian_directory).save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()
    expected = taiyaku.load(marian_directory, "cpu").network.state_dict()
    torch.testing.assert_close(taiyaku.load(tmp_path, "cpu").network.state_dict(), expected, rtol=0, atol=0)


def test_added_character_keeps_ids_of_tokenizer_that_spells_it(tmp_path):
    create_marian(tmp_path, has_separate_vocabularies=True)
    tokenizers = taiyaku.load(tmp_path, "cpu").artifacts.tokenizers
    extended = {language: tokenizer.add_characters("e") for language, tokenizer in tokenizers.items()}
    sources = [source for source, _ in PAIRS[:4]]
    assert extended["en"].encode(sources) == tokenizers["en"].encode(sources)
    assert len(extended["en"]) == len(extended["ja"]) == len(tokenizers["en"]) + 1


def test_added_character_that_normalization_hides_has_one_exported_piece(tmp_path):
    create_marian(tmp_path, target_tokens=["²"])
    tokenizer = taiyaku.load(tmp_path, "cpu").artifacts.tokenizers["en"].add_characters("²")
    pieces = tokenizer.get_pieces()
    assert len(set(pieces)) == len(pieces)
    assert tokenizer.encode(["²"]) == [[pieces.index("²")]]


class FileCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_code_in_pytorch_weights_is_not_run(tmp_path):
    create_marian(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save({"weight": FileCreator(tmp_path / "created")}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="more than tensors"):
        taiyaku.load(tmp_path)
    assert not (tmp_path / "created").exists()


def test_unsupported_architecture_is_named(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(UserError, match="unsupported model_type 'bert'"):
        taiyaku.load(tmp_path)


def test_missing_language_is_named(marian_directory):
    with pytest.raises(UserError, match="en to ja, but not en to fr"):
        taiyaku.load(marian_directory).translate(["a"], "en", "fr")


def test_multilingual_checkpoint_has_no_default_direction(tmp_path):
    create_m2m100(tmp_path)
    with pytest.raises(UserError, match="both --source and --target"):
        taiyaku.load(tmp_path).translate(["a"], target="ja")


@pytest.mark.parametrize(
    ("error_name", "message"),
    [("RepositoryNotFoundError", "There is no model hf:a/b"), ("LocalEntryNotFoundError", "unreachable")],
)
def test_hub_errors_name_their_cause(error_name, message, monkeypatch):
    import huggingface_hub

    error_class = getattr(huggingface_hub.errors, error_name)

    def raise_error(*arguments):
        raise error_class.__new__(error_class)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_error)
    with pytest.raises(UserError, match=message):
        taiyaku.load("hf:a/b")


def test_plain_path_is_never_looked_up_on_network(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    with pytest.raises(UserError, match=r"model\.json is missing"):
        taiyaku.load("google-t5/t5-small")
