"""Selects the model that a run delivers, calibrates it and saves it."""

import logging
from dataclasses import dataclass, replace

import torch

from taiyaku.artifacts.loading import load_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import save_assets, save_metadata, save_weights
from taiyaku.artifacts.weights import ModelWeights
from taiyaku.calibration.calibrator import calibrate, inherit_calibrations
from taiyaku.calibration.dev_set import METRIC_LABELS, SelectionMetric, choose_metric, compute_dev_scores, orient_pairs
from taiyaku.inference.selection import select_backend
from taiyaku.interop.loading import load_named_model
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.training.options import TrainingOptions
from taiyaku.training.time_budget import MIN_CALIBRATION_PAIRS
from taiyaku.translation.options import TranslationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    artifacts: ModelArtifacts
    model: Seq2SeqModel


def finalize_run(
    options: TrainingOptions, dev_pairs: list[TextPair], calibration_pair_count: int, best_step: int | None
) -> None:
    """Calibrate the trainer's best weights, and roll back to the pretrained model if that scores higher on dev."""
    directory = options.output_directory
    trained = Candidate(*load_model(directory, options.device))
    language_pair = trained.artifacts.language_pairs[0]
    pretrained = _load_pretrained(options, language_pair)
    is_unchanged = pretrained is not None and _has_equal_weights(trained.model, pretrained.model)
    unchanged_message = "The weights did not change: no training step beat the starting model on the dev set"

    if pretrained and is_unchanged and (trained.artifacts.origin or _can_inherit_calibrations(trained, pretrained)):
        _save_rollback(options, trained, pretrained)
        logger.info(f"{unchanged_message}, so {directory} keeps the starting model.")
        return

    trained = _calibrate_candidate(trained, pretrained, dev_pairs[:calibration_pair_count])
    save_metadata(directory, trained.artifacts)
    location = f"The model is in {directory}."
    if best_step is not None:
        location = f"The model (step {best_step:,}) is in {directory}."
    if is_unchanged:
        logger.info(f"{unchanged_message}. {location}")
        return

    pairs = orient_pairs(trained.artifacts, language_pair, dev_pairs)
    references = [reference for _, reference in pairs]
    metric_name = choose_metric(references, language_pair.target, trained.artifacts.config.data.pretokenized)
    score = _compute_score(trained, language_pair, pairs, metric_name)
    if pretrained is None:
        logger.info(f"Dev {METRIC_LABELS[metric_name]} {score:.2f}. {location}")
        return

    pretrained_score = _compute_score(pretrained, language_pair, pairs, metric_name)
    comparison = f"Dev {METRIC_LABELS[metric_name]} {pretrained_score:.2f} before and {score:.2f} after"
    if score >= pretrained_score or trained.artifacts.config.training.keep_best_by == "last":
        logger.info(f"{comparison}. {location}")
    else:
        _save_rollback(options, trained, pretrained)
        logger.info(f"{comparison}, so {directory} keeps the starting model.")


def _load_pretrained(options: TrainingOptions, language_pair: LanguagePair) -> Candidate | None:
    """Return the pretrained model if it has `language_pair`, and can therefore be compared on it."""
    if options.pretrained_directory is None:
        return None
    pretrained = Candidate(*load_named_model(options.pretrained_directory, options.device, language_pair))
    return pretrained if language_pair in pretrained.artifacts.language_pairs else None


def _has_equal_weights(model: Seq2SeqModel, other_model: Seq2SeqModel) -> bool:
    """Compare the generator parameters that both models have."""
    parameters = model.get_generator_parameters()
    other_parameters = other_model.get_generator_parameters()
    shared_names = parameters.keys() & other_parameters.keys()
    # Fine-tuning can add rows for new tokens.
    return all(
        torch.equal(parameters[name][: len(other_parameters[name])], other_parameters[name]) for name in shared_names
    )


def _can_inherit_calibrations(trained: Candidate, pretrained: Candidate) -> bool:
    calibrated_pairs = pretrained.artifacts.calibrations
    return all(pair in calibrated_pairs for pair in trained.artifacts.language_pairs if pair.is_translation)


def _calibrate_candidate(trained: Candidate, pretrained: Candidate | None, dev_pairs: list[TextPair]) -> Candidate:
    if pretrained and len(dev_pairs) < MIN_CALIBRATION_PAIRS and _can_inherit_calibrations(trained, pretrained):
        logger.info(
            f"Keeping the starting model's calibration: refitting needs {MIN_CALIBRATION_PAIRS} dev pairs, "
            f"got {len(dev_pairs)}."
        )
        calibrations = inherit_calibrations(trained.artifacts, pretrained.artifacts)
    else:
        logger.info("Calibrating on the dev set.")
        calibrations = calibrate(trained.artifacts, trained.model, dev_pairs)
    return Candidate(replace(trained.artifacts, calibrations=calibrations), trained.model)


def _compute_score(
    candidate: Candidate, language_pair: LanguagePair, pairs: list[TextPair], metric_name: SelectionMetric
) -> float:
    artifacts = candidate.artifacts
    backend = select_backend(artifacts, ModelWeights.from_network(artifacts, candidate.model))
    options = TranslationOptions(beam_size=artifacts.config.search.beam)
    return compute_dev_scores(artifacts, backend, language_pair, pairs, options)[metric_name]


def _save_rollback(options: TrainingOptions, trained: Candidate, pretrained: Candidate) -> None:
    """Save the pretrained weights, lexicon, search settings and calibration under the run's own config."""
    config = trained.artifacts.config.model_copy(update={"search": pretrained.artifacts.config.search})
    artifacts = replace(trained.artifacts, config=config, lexicon=pretrained.artifacts.lexicon)
    artifacts = replace(artifacts, calibrations=inherit_calibrations(artifacts, pretrained.artifacts))
    if artifacts.origin:  # the tokens that fine-tuning added are dropped again
        artifacts = replace(artifacts, tokenizers=pretrained.artifacts.tokenizers, config=pretrained.artifacts.config)
        trained = pretrained
    trained.model.load_matching_weights(pretrained.model)
    save_weights(options.output_directory, artifacts, trained.model.state_dict())
    save_assets(options.output_directory, artifacts)
