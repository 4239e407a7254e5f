"""Reference formulas and subprocess helpers for the training tests."""

import time

from torch.nn.functional import cross_entropy


def wait_for_checkpoint(process, run_directory, extra_delay=0):
    """Block until `process` has written a new checkpoint, and for `extra_delay` more seconds."""
    path = run_directory / "checkpoint" / "state.safetensors"
    initial_mtime = path.stat().st_mtime_ns if path.exists() else None
    while not path.exists() or path.stat().st_mtime_ns == initial_mtime:
        assert process.poll() is None
        time.sleep(0.005)
    time.sleep(extra_delay)


def compute_logits(model, language_pair, source_ids, target_ids):
    weight, bias = model.get_output_projection(language_pair.target)
    encoder_output = model.encode(language_pair, source_ids)
    return model.decode_teacher_forced(language_pair, encoder_output, target_ids).hidden_states_NTD @ weight.T + bias


def compute_mean_cross_entropy(model, language_pair, batch):
    target_ids = batch.ids[language_pair.target]
    logits = compute_logits(model, language_pair, batch.ids[language_pair.source], target_ids)
    return cross_entropy(logits.flatten(0, 1), target_ids.flatten(), ignore_index=model.special_tokens.pad_id)


def copy_weights(model):
    return {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
