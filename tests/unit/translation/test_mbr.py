import numpy as np
import pytest
import sacrebleu
from metrics_support import ENGLISH, JAPANESE
from scripted_backend import translate_scripted

from taiyaku.inference.sampling_options import SamplingOptions
from taiyaku.translation import mbr


def test_pairwise_chrf_equals_sacrebleu(monkeypatch):
    monkeypatch.setattr(mbr, "FEATURE_CHUNK_SIZE", 7)
    texts = ["", "a", "a b", "aaaaaaa", "abab abab", *ENGLISH[:3], *JAPANESE[:3]]
    expected = [[sacrebleu.sentence_chrf(text, [reference]).score for reference in texts] for text in texts]
    np.testing.assert_allclose(mbr.compute_pairwise_chrf(texts), expected, atol=1e-4)


def translate_with_samples(source, samples):
    def script(tokens):
        return [[(word, 0) for word in sample.split()] for sample in samples]

    return translate_scripted(source, script, sampling=SamplingOptions(len(samples)), use_mbr=True)


def test_consensus_beats_most_probable_sample():
    samples = ["Hunde bellen", "Katzen essen Fisch", "Katzen fressen Fisch", "Katzen fressen Fisch"]
    result = translate_with_samples("cats eat fish", samples)
    assert result.text == samples[2]
    assert result.score == pytest.approx(np.mean([sacrebleu.sentence_chrf(samples[2], [s]).score for s in samples]))


def test_sample_with_correct_number_beats_consensus():
    assert translate_with_samples("12 cats", ["13 Katzen", "13 Katzen", "12 Tiere"]).text == "12 Tiere"
