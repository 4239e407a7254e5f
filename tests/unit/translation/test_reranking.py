from dataclasses import replace

import numpy as np
import pytest
from support import STORED_MODEL_DIRECTORY

from taiyaku.artifacts.model import Calibration
from taiyaku.artifacts.storage import load_assets
from taiyaku.inference.backend import Hypothesis, TokenScores
from taiyaku.translation.reranking import NBestFeatures, rerank_hypotheses


class FirstIdScorer:
    """Scores the reverse direction by the hypothesis's first token id."""

    def score_tokens(self, sources, targets, language_pair):
        return [TokenScores(np.array([float(source[0])]), np.zeros(1)) for source in sources]


@pytest.fixture(scope="module")
def artifacts():
    return load_assets(STORED_MODEL_DIRECTORY)


def test_reverse_direction_rescores_only_hypotheses_near_best(artifacts):
    language_pair = artifacts.language_pair
    artifacts = replace(artifacts, calibrations={language_pair: Calibration(rerank_weights={"reverse": 1.0})})
    close = [
        Hypothesis([token_id], log_prob, 0) for token_id, log_prob in [(30, -1), (31, -1.2), (32, -1.9), (33, -2.1)]
    ]
    distant = [Hypothesis([30], -1, 0), Hypothesis([40], -3, 0)]
    ranked = rerank_hypotheses(artifacts, FirstIdScorer(), language_pair, [[50], [50]], [close, distant])
    assert [[hypothesis.ids[0] for hypothesis in hypotheses] for hypotheses in ranked] == [[32, 31, 30, 33], [30, 40]]
    assert ranked[1][0].score == -1


def test_drop_counts_only_what_reference_covers(artifacts):
    sources = artifacts.tokenizers["en"].encode(["We improve speed with a corpus"])
    targets = artifacts.tokenizers["ja"].encode(["速度コーパス", "我々速度", "我々"])
    hypotheses = [Hypothesis(ids, 0, 0) for ids in targets]
    features = NBestFeatures(artifacts, None, artifacts.language_pair, sources, [hypotheses])
    missing, expected = features.compute_drop_counts(targets[:1]).T
    assert missing / expected == pytest.approx([0, 0.5, 1], abs=0.2)
    assert missing[0] == 0
