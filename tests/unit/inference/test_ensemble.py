from dataclasses import replace

import numpy as np
import pytest
from model_support import LANGUAGE_PAIR
from reference_search import compute_next_logits
from search_support import (
    MODEL_VARIANTS,
    RUNNERS,
    VocabularyStub,
    assert_log_probs_equal_forced_scores,
    build_backend,
    generate_requests,
    set_runner,
)

from taiyaku.inference.backend import DecodingOptions
from taiyaku.inference.ensemble import EnsembleBackend
from taiyaku.utils.errors import UserError


@pytest.mark.parametrize("runner", RUNNERS)
def test_search_log_prob_equals_teacher_forced_score(runner):
    ensemble = set_runner(EnsembleBackend([build_backend(variant, runner) for variant in MODEL_VARIANTS]), runner)
    requests = generate_requests(3, max_length=10)
    assert_log_probs_equal_forced_scores(ensemble, requests, ensemble.generate(requests, DecodingOptions(3)))


def test_probabilities_and_attention_are_means_of_members(monkeypatch):
    monkeypatch.setattr("taiyaku.inference.ensemble.MAX_CHUNK_LOGIT_COUNT", 100)
    members = list(map(build_backend, MODEL_VARIANTS))
    ensemble = EnsembleBackend(members)
    [request] = generate_requests(1)
    pairs = ([request.source_ids], [[4, 9, 2]], LANGUAGE_PAIR)
    [scores] = ensemble.score_tokens(*pairs)
    probabilities = [np.exp(member.score_tokens(*pairs)[0].log_probs) for member in members]
    np.testing.assert_allclose(np.exp(scores.log_probs), np.mean(probabilities, axis=0), rtol=1e-4)
    distribution = sum(compute_next_logits(member.model, request, [[4]]).softmax(1) for member in members) / 3
    assert np.exp(scores.max_log_probs[1]) == pytest.approx(float(distribution.max()), rel=1e-4)
    matrices = [member.compute_attention(*pairs)[0] for member in members]
    np.testing.assert_allclose(ensemble.compute_attention(*pairs)[0], sum(matrices) / 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("tokenizers", "message"),
    [
        ({"a": VocabularyStub(), "b": VocabularyStub(b"other")}, "model 2 has a different b tokenizer"),
        ({"a": VocabularyStub(), "c": VocabularyStub()}, "model 2 does not have the language b"),
    ],
)
def test_different_tokenizers_raise_user_error(tokenizers, message):
    members = [build_backend("transformer"), build_backend("lstm")]
    members[1].artifacts = replace(members[1].artifacts, tokenizers=tokenizers)
    with pytest.raises(UserError, match=message):
        EnsembleBackend(members)


def test_direction_missing_from_member_raises_user_error():
    ensemble = EnsembleBackend([build_backend("transformer"), build_backend("lstm")])
    with pytest.raises(UserError, match="model 2 does not translate from b to a"):
        ensemble.score_tokens([[2]], [[3]], LANGUAGE_PAIR.reversed())
