import pytest
import torch
from model_support import (
    LANGUAGE_PAIR,
    VOCAB_SIZES,
    make_identity_lexicon,
    make_small_batch,
    make_small_config,
    make_small_model,
)
from torch.nn.functional import pad
from torch.testing import assert_close

from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS, SpecialTokens

MODEL_VARIANTS = [
    ("attention", {}),
    ("attention", {"model__encoder": "bidirectional", "model__layers": 2}),
    ("stepwise", {}),
    ("default", {}),
    ("default", {"model__norm_position": "post", "model__activation": "swish", "model__position_encoding": "marian"}),
]


def decode_incrementally(model, language_pair, encoder_output, target_ids):
    decoder = model.get_decoder(language_pair.target)
    embedding = model.get_embedding(language_pair.target)
    encoder_cache, state = model.init_decoder_state(language_pair, encoder_output)
    hidden_states = []
    for input_ids in pad(target_ids[:, :-1], (1, 0), value=model.special_tokens.bos_id).split(1, dim=1):
        output = decoder(embedding(input_ids), encoder_cache, state)
        state = output.state
        hidden_states.append(output.hidden_states_NTD)
    return torch.cat(hidden_states, dim=1)


@pytest.mark.parametrize(("recipe", "settings"), MODEL_VARIANTS)
@pytest.mark.parametrize("is_grad_enabled", [False, True])
def test_incremental_decoding_equals_teacher_forcing(recipe, settings, is_grad_enabled):
    _, model = make_small_model(recipe, **settings)
    ids = make_small_batch().ids
    for language_pair in model.language_pairs:
        target_ids = ids[language_pair.target].repeat(1, 4)  # long enough for a KV cache to grow twice
        with torch.set_grad_enabled(is_grad_enabled):
            encoder_output = model.encode(language_pair, ids[language_pair.source])
            actual = decode_incrementally(model, language_pair, encoder_output, target_ids)
            expected = model.decode_teacher_forced(language_pair, encoder_output, target_ids).hidden_states_NTD
        assert_close(actual, expected)
        if is_grad_enabled:
            parameters = list(model.get_decoder(language_pair.target).layers.parameters())
            grad_output = torch.randn_like(expected)
            actual_gradients = torch.autograd.grad(actual, parameters, grad_output, retain_graph=True)
            assert_close(actual_gradients, torch.autograd.grad(expected, parameters, grad_output), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("recipe", "settings"), MODEL_VARIANTS)
@torch.no_grad()
def test_select_and_reorder_keep_rows_consistent(recipe, settings):
    _, model = make_small_model(recipe, **settings)
    inputs = torch.randn(5, 2, 8)
    decoder = model.get_decoder("b")
    encoder_output = model.encode(LANGUAGE_PAIR, make_small_batch().ids["a"])
    expected = decoder(inputs, *model.init_decoder_state(LANGUAGE_PAIR, encoder_output)).hidden_states_NTD
    encoder_cache, state = model.init_decoder_state(LANGUAGE_PAIR, encoder_output)
    state = decoder(inputs[:, :1], encoder_cache, state).state
    row_indices = torch.tensor([1, 1, 4, 4])
    output = decoder(inputs[row_indices, 1:], encoder_cache.select(torch.tensor([1, 4])), state.reorder(row_indices))
    assert_close(output.hidden_states_NTD, expected[row_indices, 1:])


@pytest.mark.parametrize(("recipe", "settings"), MODEL_VARIANTS)
def test_padding_does_not_change_outputs(recipe, settings):
    _, model = make_small_model(recipe, **settings)
    sources, targets = make_small_batch().ids.values()
    pad_id = model.special_tokens.pad_id
    batched = model.decode_teacher_forced(
        LANGUAGE_PAIR, model.encode(LANGUAGE_PAIR, sources), targets, return_attention=True
    )
    for row, (source, target) in enumerate(zip(sources, targets, strict=True)):
        source = source[source != pad_id]
        target = target[target != pad_id]
        encoder_output = model.encode(LANGUAGE_PAIR, source[None])
        single = model.decode_teacher_forced(LANGUAGE_PAIR, encoder_output, target[None], return_attention=True)
        assert_close(batched.hidden_states_NTD[row, : len(target)], single.hidden_states_NTD[0])
        assert_close(batched.attention_NTS[row, : len(target), : len(source)], single.attention_NTS[0])


def test_model_accepts_other_special_tokens_and_language_code_to():
    special_tokens = SpecialTokens(pad_id=9, unk_id=1, bos_id=9, eos_id=0, placeholder_ids={})
    config = make_small_config("default", model__shared_layers=False)
    language_pair = LanguagePair("to", "en")
    model = Seq2SeqModel(config, language_pair, {"to": 10, "en": 10}, special_tokens, lexicon=None)
    encoder_output = model.encode(language_pair, torch.tensor([[5, 0, 9]]))
    assert encoder_output.mask_BS.tolist() == [[True, True, False]]
    target_ids = torch.tensor([[4, 0]])
    expected = decode_incrementally(model, language_pair, encoder_output, target_ids)
    assert_close(model.decode_teacher_forced(language_pair, encoder_output, target_ids).hidden_states_NTD, expected)


def test_only_translation_attends_to_encoder_states():
    _, model = make_small_model("multitask")
    ids = make_small_batch().ids
    assert model.language_pairs == [("a", "b"), ("b", "a"), ("b", "b"), ("a", "a")]
    for language_pair in model.language_pairs:
        encoder_output = model.encode(language_pair, ids[language_pair.source])
        zeroed_output = encoder_output._replace(hidden_states_BSD=torch.zeros_like(encoder_output.hidden_states_BSD))
        outputs = [
            model.decode_teacher_forced(language_pair, source, ids[language_pair.target]).hidden_states_NTD
            for source in (encoder_output, zeroed_output)
        ]
        assert torch.equal(*outputs) != language_pair.is_translation


def test_generator_and_discriminator_partition_parameters():
    _, model = make_small_model("gumbel")
    discriminator_names = [f"discriminator.{name}" for name in model.discriminator.state_dict()]
    assert list(model.get_discriminator_parameters()) == discriminator_names
    assert [*model.get_generator_parameters(), *discriminator_names] == list(model.state_dict())


def test_hidden_matrices_are_projections_of_transformer_layers():
    _, model = make_small_model("default")
    expected = [name for name in model.state_dict() if name.endswith("_proj.weight")]
    assert model.get_hidden_matrix_names() == expected != []


@pytest.mark.parametrize(("kind", "is_copied"), [("lexical", True), ("lstm", False), ("convolutional", False)])
def test_discriminator_weights_are_copied_only_from_same_class(kind, is_copied):
    _, pretrained = make_small_model("gumbel", adversarial__discriminator="lexical")
    _, model = make_small_model("gumbel", adversarial__discriminator=kind)
    model.load_matching_weights(pretrained)
    assert torch.equal(model.get_embedding("a").weight, pretrained.get_embedding("a").weight)
    weights = [each.discriminator.source_embedding.weight for each in (model, pretrained)]
    assert torch.equal(*weights) == is_copied


def test_discriminator_weights_are_not_copied_from_reverse_direction():
    config, pretrained = make_small_model("gumbel", tasks__reverse=1)
    model = Seq2SeqModel(config, LANGUAGE_PAIR.reversed(), VOCAB_SIZES, DEFAULT_SPECIAL_TOKENS, make_identity_lexicon())
    model.load_matching_weights(pretrained)
    assert torch.equal(model.get_embedding("a").weight, pretrained.get_embedding("a").weight)
    assert not torch.equal(
        model.discriminator.source_embedding.weight, pretrained.discriminator.source_embedding.weight
    )
