import pytest
import torch
from model_support import LANGUAGE_PAIR, generate_sentences, make_small_batch, make_small_model
from torch.testing import assert_close


@pytest.mark.parametrize(("direction", "reading_order"), [("forward", [0, 1, 2, 3]), ("backward", [3, 2, 1, 0])])
def test_encoder_matches_torch_lstm_in_reading_order(direction, reading_order):
    _, model = make_small_model("attention", model__encoder=direction)
    layer = model.get_encoder("a").layers[0][0]
    reference = torch.nn.LSTM(8, 8)
    reference.load_state_dict(
        {
            "weight_ih_l0": layer.input_proj.weight,
            "bias_ih_l0": layer.input_proj.bias,
            "weight_hh_l0": layer.weight_hh,
            "bias_hh_l0": torch.zeros(32),
        }
    )
    ids = make_small_batch().ids["a"]
    expected_states, expected_final_state = reference(model.get_embedding("a")(ids[0, reading_order]))
    encoder_output = model.encode(LANGUAGE_PAIR, ids)
    assert_close(encoder_output.hidden_states_BSD[0, reading_order], expected_states)
    assert_close(encoder_output.slice_batch(1).final_state, list(expected_final_state))


@pytest.mark.parametrize("attention", ["dot", "general"])
def test_decoder_matches_luong_equations_with_input_feeding(attention):
    _, model = make_small_model("attention", model__attention=attention)
    decoder = model.get_decoder("b")
    layer = decoder.layers[0]
    key_weight = torch.eye(8) if attention == "dot" else torch.nn.init.normal_(decoder.key_proj.weight)
    sources, targets = make_small_batch().ids.values()
    encoder_output = model.encode(LANGUAGE_PAIR, sources[2:3])
    encoder_states = encoder_output.hidden_states_BSD[0]
    hidden, cell = (state[0] for state in encoder_output.final_state)
    attentional_state = torch.zeros(8)
    expected = []
    for token_id in [model.special_tokens.bos_id, *targets[2, :-1]]:
        gates = layer.input_proj.weight @ model.get_embedding("b").weight[token_id] + layer.input_proj.bias
        gates = gates + layer.weight_hh @ torch.cat([hidden, attentional_state])
        input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * cell_gate.tanh()
        hidden = output_gate.sigmoid() * cell.tanh()
        scores = torch.stack([hidden @ key_weight @ state for state in encoder_states])
        context = scores.softmax(0) @ encoder_states
        attentional_state = (decoder.attention_output_proj.weight @ torch.cat([context, hidden])).tanh()
        expected.append(attentional_state)
    output = model.decode_teacher_forced(LANGUAGE_PAIR, encoder_output, targets[2:3])
    assert_close(output.hidden_states_NTD[0], torch.stack(expected))


@pytest.mark.parametrize(
    ("stepwise_weight", "slow_attention", "expected"),
    [(0, True, 1 / 8), (1, True, 1 / 4), (10, True, 1), (0, False, 1)],
)
def test_attention_lr_scales_with_stepwise_weight(stepwise_weight, slow_attention, expected):
    config, model = make_small_model(
        "stepwise", model__width=64, tasks__stepwise=stepwise_weight, optimizer__slow_attention=slow_attention
    )
    multipliers = model.get_lr_multipliers(config)
    assert [multipliers[f"decoders.{language}.key_proj.weight"] for language in "ab"] == [expected, expected]


def test_second_layer_preserves_initial_state_variance():
    def compute_state_std(layer_count):
        _, model = make_small_model("backward", model__layers=layer_count, model__width=64)
        hidden_states = model.encode(LANGUAGE_PAIR, torch.tensor(generate_sentences([6] * 20))).hidden_states_BSD
        return float(hidden_states.detach().std(0).mean())

    assert 0.7 < compute_state_std(2) / compute_state_std(1) < 2
