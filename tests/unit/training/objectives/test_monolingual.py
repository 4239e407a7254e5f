import pytest
import torch
from model_support import FIRST_WORD_ID, LANGUAGE_PAIR, make_mono_batch, make_small_batch, make_small_model
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from training_support import compute_logits, compute_mean_cross_entropy

from taiyaku.text.languages import LanguagePair
from taiyaku.training.objectives import build_objective
from taiyaku.training.objectives.monolingual import back_translate

REVERSE_PAIR = LanguagePair("b", "a")


@pytest.mark.parametrize("recipe", ["default", "stepwise"])
def test_sources_are_greedy_translations_without_dropout(recipe):
    _, model = make_small_model(recipe, model__dropout=0.5)
    model.get_output_projection("a")[1].data[:FIRST_WORD_ID] = -100
    target_ids = make_small_batch().ids["b"]
    source_ids, is_usable = back_translate(model.train(), LANGUAGE_PAIR, target_ids)
    assert model.training
    assert_close(source_ids, compute_logits(model.eval(), REVERSE_PAIR, target_ids, source_ids).argmax(2))
    assert not is_usable.any()  # EOS is banned, so no source is finished


@pytest.mark.parametrize("token_name", ["eos_id", "pad_id"])
def test_empty_sources_give_zero_loss_and_gradient(token_name):
    config, model = make_small_model("default")
    model.get_output_projection("a")[1].data[getattr(model.special_tokens, token_name)] = 100
    [loss] = build_objective(model, config).compute_losses(make_mono_batch("b"))
    gradients = torch.autograd.grad(loss.value, list(model.parameters()), materialize_grads=True)
    assert loss.value == 0
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize(
    ("recipe", "settings", "expected_pair"),
    [
        ("default", {"loss__label_smoothing": 0}, "ab"),
        ("multitask", {"tasks__mono_noise": 0}, "bb"),
        ("multitask", {"tasks__mono_epochs": 1}, "bb"),
    ],
)
def test_monolingual_batch_trains_one_pair_into_its_language(recipe, settings, expected_pair, monkeypatch):
    config, model = make_small_model(recipe, **settings)
    parallel_batch = make_small_batch()
    monkeypatch.setattr(
        "taiyaku.training.objectives.cross_entropy.back_translate",
        lambda *arguments: (parallel_batch.ids["a"], torch.ones(5, 1, dtype=torch.bool)),
    )
    [loss] = build_objective(model, config).compute_losses(make_mono_batch("b"))
    assert_close(loss.value, compute_mean_cross_entropy(model, LanguagePair(*expected_pair), parallel_batch))


def test_autoencoder_reconstructs_monolingual_text_from_masked_tokens():
    config, model = make_small_model("multitask", tasks__mono_noise=0.9999)
    batch = make_mono_batch("b")
    ids = batch.ids["b"]
    masked_ids = ids.masked_fill(ids >= FIRST_WORD_ID, model.special_tokens.unk_id)
    logits = compute_logits(model, LanguagePair("b", "b"), masked_ids, ids)
    [loss] = build_objective(model, config).compute_losses(batch)
    assert_close(loss.value, cross_entropy(logits.mT, ids, ignore_index=model.special_tokens.pad_id))
