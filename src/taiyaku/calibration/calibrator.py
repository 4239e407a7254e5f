"""Builds a `Calibration` for each of a model's translation directions."""

from dataclasses import replace

from taiyaku.artifacts.model import Calibration, ModelArtifacts
from taiyaku.artifacts.weights import ModelWeights
from taiyaku.calibration.detector import fit_detector
from taiyaku.calibration.dev_set import encode_pairs, orient_pairs
from taiyaku.calibration.reranker import fit_rerank_weights
from taiyaku.calibration.shortlist import fit_shortlist_size
from taiyaku.inference.backend import InferenceBackend
from taiyaku.inference.selection import select_backend
from taiyaku.inference.torch_backend import TorchBackend
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair, TextPair

REVERSE_DETECTOR_DIVISOR = 3  # the detector is the costliest part, so the reverse direction's uses a third of dev


def calibrate(
    artifacts: ModelArtifacts, model: Seq2SeqModel, dev_pairs: list[TextPair], precision: str | None = None
) -> dict[LanguagePair, Calibration]:
    """`dev_pairs` are in the order of `artifacts.language_pair`. Existing calibrations are ignored."""
    backend = select_backend(artifacts, ModelWeights.from_network(artifacts, model), precision)
    return {
        language_pair: _calibrate_direction(artifacts, model, backend, language_pair, dev_pairs)
        for language_pair in artifacts.language_pairs
        if language_pair.is_translation
    }


def _calibrate_direction(
    artifacts: ModelArtifacts,
    model: Seq2SeqModel,
    backend: InferenceBackend,
    language_pair: LanguagePair,
    dev_pairs: list[TextPair],
) -> Calibration:
    pairs = orient_pairs(artifacts, language_pair, dev_pairs)
    sources, targets = encode_pairs(artifacts, language_pair, pairs)
    shortlist_size = 0
    if artifacts.config.search.shortlist:
        shortlist_size = fit_shortlist_size(artifacts, TorchBackend(model, artifacts), language_pair, sources, targets)

    # The reranker and the detector are fitted on the hypotheses that the shortlist allows.
    calibration = Calibration(shortlist_size=shortlist_size)
    artifacts = replace(artifacts, calibrations={language_pair: calibration})
    if artifacts.config.search.rerank:
        length_ratio = sum(map(len, targets)) / max(1, sum(map(len, sources)))
        references = [reference for _, reference in pairs]
        weights = fit_rerank_weights(artifacts, backend, language_pair, sources, targets, references, length_ratio)
        calibration = calibration.model_copy(update={"length_ratio": length_ratio, "rerank_weights": weights})

    if language_pair.reversed() in artifacts.language_pairs:
        pair_count = len(pairs)
        if language_pair != artifacts.language_pairs[0]:
            pair_count = len(pairs) // REVERSE_DETECTOR_DIVISOR + 1
        detector = fit_detector(artifacts, backend, language_pair, sources[:pair_count], targets[:pair_count])
        calibration = calibration.model_copy(
            update={"detector_weights": detector.weights, "detector_threshold": detector.threshold}
        )
    return calibration


def inherit_calibrations(artifacts: ModelArtifacts, pretrained: ModelArtifacts) -> dict[LanguagePair, Calibration]:
    """Return the parts of `pretrained`'s calibrations that the directions and settings of `artifacts` can use."""
    search_config = artifacts.config.search
    calibrations = {}
    for language_pair, calibration in pretrained.calibrations.items():
        if language_pair not in artifacts.language_pairs:
            continue
        has_reverse_direction = language_pair.reversed() in artifacts.language_pairs
        rerank_weights = dict(calibration.rerank_weights) if search_config.rerank else {}
        if not has_reverse_direction:
            rerank_weights.pop("reverse", None)
        # A shortlist size counts tokens in the lexicon's frequency order, so it holds only for that lexicon.
        has_valid_shortlist = search_config.shortlist and artifacts.lexicon is pretrained.lexicon
        calibrations[language_pair] = Calibration(
            shortlist_size=calibration.shortlist_size if has_valid_shortlist else 0,
            rerank_weights=rerank_weights,
            length_ratio=calibration.length_ratio if search_config.rerank else 0.0,
            detector_weights=calibration.detector_weights if has_reverse_direction else {},
            detector_threshold=calibration.detector_threshold,
        )
    return calibrations
