import copy

import pytest
import torch
from model_support import VOCAB_SIZE, make_small_batch, make_small_model
from torch.testing import assert_close
from training_support import compute_logits, compute_mean_cross_entropy, copy_weights

from taiyaku.training.distributed import DistributedContext
from taiyaku.training.objectives import build_objective
from taiyaku.training.objectives.gumbel import compute_sparse_gumbel_softmax, run_greedy_rollout
from taiyaku.training.step import TrainStep


def ascend_gradient(value, parameters):
    for parameter, gradient in zip(parameters, torch.autograd.grad(value, parameters), strict=True):
        parameter.data += gradient


def test_step_equals_dense_algorithm_1():
    config, model = make_small_model("gumbel", adversarial__weight=0.5, optimizer__clip=1e9, optimizer__weight_decay=0)
    expected_model = copy.deepcopy(model)
    batch = make_small_batch()
    language_pair = model.language_pairs[0]
    TrainStep(model, config, DistributedContext())([batch], 1.0, epoch=0)

    source_ids, reference_ids = batch.ids.values()
    encoder_output = expected_model.encode(language_pair, source_ids)
    rollout = run_greedy_rollout(expected_model, language_pair, encoder_output, batch.sample_uniform(0, 7, 16))
    sampled_ids = rollout.sampled_ids_BTK
    logits = compute_logits(expected_model, language_pair, source_ids, rollout.greedy_ids_BT).gather(2, sampled_ids)
    sparse = compute_sparse_gumbel_softmax(sampled_ids, logits, batch.sample_uniform(1, *logits.shape[1:]), 0.1, False)
    samples = torch.zeros(*logits.shape[:2], VOCAB_SIZE).scatter_add(2, sampled_ids, sparse)
    discriminator = expected_model.discriminator
    embedding = discriminator.target_embedding

    real = discriminator(source_ids, embedding(reference_ids), reference_ids != model.special_tokens.pad_id).sigmoid()
    fake = discriminator(source_ids, samples.detach() @ embedding.weight, rollout.mask_BT).sigmoid()
    ascend_gradient((real.log() + (1 - fake).log()).mean(), list(discriminator.parameters()))  # eq. 6
    fake = discriminator(source_ids, samples @ embedding.weight, rollout.mask_BT).sigmoid()
    log_likelihood = -compute_mean_cross_entropy(expected_model, language_pair, batch)
    generator_parameters = list(expected_model.get_generator_parameters().values())
    ascend_gradient(log_likelihood + 0.5 * fake.log().mean(), generator_parameters)  # eq. 5
    assert_close(copy_weights(model), copy_weights(expected_model))


@pytest.mark.parametrize(("recipe", "discriminator"), [("gumbel", "lstm"), ("default", "lstm"), ("gumbel", "lexical")])
def test_adversarial_gradient_reaches_generator_and_each_loss_updates_its_own_group(recipe, discriminator):
    config, model = make_small_model(
        recipe,
        adversarial__enabled=True,
        adversarial__likelihood_weight=0,
        adversarial__weight=1,
        adversarial__discriminator=discriminator,
        optimizer__weight_decay=0,
    )
    train_step = TrainStep(model, config, DistributedContext())
    updated_modules = []
    for loss in train_step.objective.compute_losses(make_small_batch()):
        initial_weights = copy_weights(model)
        optimizer = train_step.optimizers[loss.group_name]
        optimizer.learning_rate.fill_(0.1)
        optimizer.step(list(torch.autograd.grad(loss.value, optimizer.parameters, materialize_grads=True)))
        updated_names = [name for name, weight in model.named_parameters() if not weight.equal(initial_weights[name])]
        updated_modules.append({name.split(".")[0] for name in updated_names})
    assert updated_modules == [{"discriminator"}, {"embeddings", "encoders", "decoders", "outputs"}]


def test_discriminator_learning_rate_decays_every_five_epochs():
    config, model = make_small_model("gumbel")
    group = build_objective(model, config).get_parameter_groups()["discriminator"]
    assert [group.get_learning_rate(0.25, epoch) for epoch in (0, 4, 5, 10)] == pytest.approx([1, 1, 0.9, 0.81])


def test_corrupted_references_share_second_term_of_equation_6():
    config, model = make_small_model("gumbel", adversarial__corrupted_negatives=True, adversarial__corrupted_share=0.9)
    outputs = []
    model.discriminator.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    loss = next(build_objective(model, config).compute_losses(make_small_batch()))
    real, generated, corrupted = outputs[0].view(3, 5).sigmoid()
    assert_close(loss.value, -(real.log() + 0.1 * (1 - generated).log() + 0.9 * (1 - corrupted).log()).mean())
