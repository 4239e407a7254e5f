import copy
from dataclasses import replace

import pytest
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY, assert_tensors_equal

import taiyaku
from taiyaku.calibration.calibrator import calibrate, inherit_calibrations
from taiyaku.config.loader import build_config, dump_config


@pytest.fixture(scope="module")
def stored_model():
    return taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")


def read_dev_pairs():
    paths = [FORMAT_1_DIRECTORY / "corpora" / f"abstracts-dev.{language}" for language in ("en", "ja")]
    return list(zip(*(path.read_text("utf-8").splitlines() for path in paths), strict=True))


def override_settings(artifacts, settings):
    return replace(artifacts, config=build_config(dump_config(artifacts.config) | settings))


def test_calibration_reproduces_stored_search_settings_and_mutates_nothing(stored_model):
    artifacts = replace(stored_model.artifacts, calibrations={})
    expected_weights = copy.deepcopy(stored_model.network.state_dict())
    calibrations = calibrate(artifacts, stored_model.network, read_dev_pairs(), "float32")
    assert calibrations.keys() == stored_model.artifacts.calibrations.keys()
    for language_pair, expected in stored_model.artifacts.calibrations.items():
        calibration = calibrations[language_pair]
        assert calibration.shortlist_size == expected.shortlist_size
        assert calibration.length_ratio == expected.length_ratio
        assert calibration.rerank_weights == expected.rerank_weights
    assert not artifacts.calibrations
    assert_tensors_equal(stored_model.network.state_dict(), expected_weights)


def test_detector_separates_repetitions_from_correct_pairs(stored_model):
    pairs = read_dev_pairs()
    calibrations = calibrate(stored_model.artifacts, stored_model.network, pairs[:28])
    model = taiyaku.Model(replace(stored_model.artifacts, calibrations=calibrations), stored_model.network)
    sources, references = zip(*pairs[28:], strict=True)
    correct_verdicts = model.check(sources, references)
    repeated_verdicts = model.check(sources, [reference[:10] + reference for reference in references])
    assert sum(verdict.flagged for verdict in correct_verdicts) <= 3
    assert sum(verdict.flagged for verdict in repeated_verdicts) >= 9


def test_single_dev_pair_calibrates_both_directions(stored_model):
    calibrations = calibrate(stored_model.artifacts, stored_model.network, read_dev_pairs()[:1])
    assert [bool(calibration.detector_weights) for calibration in calibrations.values()] == [True, True]


def test_inherited_calibration_omits_what_needs_reverse_direction(stored_model):
    pretrained = stored_model.artifacts
    assert inherit_calibrations(pretrained, pretrained) == pretrained.calibrations
    [calibration] = inherit_calibrations(override_settings(pretrained, {"tasks.reverse": 0}), pretrained).values()
    assert "reverse" in pretrained.calibrations["en", "ja"].rerank_weights
    assert "reverse" not in calibration.rerank_weights
    assert not calibration.detector_weights


def test_inherited_calibration_respects_disabled_reranking(stored_model):
    artifacts = override_settings(stored_model.artifacts, {"search.rerank": False})
    assert not inherit_calibrations(artifacts, stored_model.artifacts)["en", "ja"].rerank_weights
