import torch
from model_support import make_small_batch, make_small_model
from torch.testing import assert_close
from training_support import compute_mean_cross_entropy

from taiyaku.training.objectives import build_objective


def test_multitask_loss_is_four_cross_entropies_and_two_stepwise_losses():
    config, model = make_small_model("stepwise", tasks__stepwise=3.0)
    batch = make_small_batch()
    expected = sum(compute_mean_cross_entropy(model, language_pair, batch) for language_pair in model.language_pairs)
    for language_pair in model.language_pairs[2:]:
        for padded_ids in batch.ids[language_pair.source]:
            ids = padded_ids[padded_ids != model.special_tokens.pad_id][None]
            length = ids.size(1)
            encoder_output = model.encode(language_pair, ids)
            encoder_states = encoder_output.hidden_states_BSD[0].flip(0)
            decoder_states = model.decode_teacher_forced(language_pair, encoder_output, ids).recurrent_states_NTD[0]
            errors = [
                (encoder_states[i - 1] - decoder_states[length - i - 1]).square().mean() for i in range(1, length)
            ]
            expected = expected + 3.0 * sum(errors) / (length - 1) / 5
    [loss] = build_objective(model, config).compute_losses(batch)
    assert_close(loss.value, expected)
    parameters = list(model.parameters())
    assert_close(torch.autograd.grad(loss.value, parameters), torch.autograd.grad(expected, parameters))


def test_per_sentence_loss_sums_over_tokens():
    config, model = make_small_model("attention", loss__per="sentence")
    batch = make_small_batch()
    [loss] = build_objective(model, config).compute_losses(batch)
    assert_close(loss.value, compute_mean_cross_entropy(model, model.language_pairs[0], batch) * 19 / 5)
