"""Collects a trained model's outputs, learning curves, attention maps and discriminator scores."""

import json
import math
from itertools import batched
from pathlib import Path
from statistics import fmean

from taiyaku.api.model import Model
from taiyaku.config.loader import dump_config
from taiyaku.experiment.planning import Run
from taiyaku.experiment.results import EvaluationTexts, ModelOutputs, RunResult
from taiyaku.metrics.detection import DetectionScores, detection_table
from taiyaku.metrics.synthetic_errors import generate_synthetic_errors
from taiyaku.quality.discriminator_scorer import DiscriminatorScorer
from taiyaku.report.experiment import CURVE_TITLES, AttentionExample, Curves, DiscriminatorOutput, Explanation
from taiyaku.text.languages import LanguagePair
from taiyaku.training.run_directory import RunDirectory

EXAMPLE_COUNT = 3
EXAMPLE_BYTE_LENGTH = 50  # long enough to show reordering, and short enough to plot
MAX_CURVE_POINTS = 80


def evaluate_run(run: Run, model: Model) -> RunResult:
    language_pair = model.directions[0]
    sources = run.texts.test[language_pair.source]
    references = run.texts.test[language_pair.target]
    detection: dict[str, DetectionScores] = {}
    explanations: list[Explanation] = []
    if model.discriminator is not None:
        detection = _evaluate_discriminator(model.discriminator, sources, references, language_pair.target)
        explanations = _explain_examples(model.discriminator, sources, references, language_pair.target)
    return RunResult(
        setup=run.setup,
        seed=run.seed,
        trained_config=dump_config(model.artifacts.config),
        texts=run.texts,
        outputs=_translate_splits(model, run.texts),
        curves=_read_curves(RunDirectory(run.directory).log_path),
        attention=_compute_attention_examples(model, sources) if language_pair.is_translation else [],
        detection=detection,
        explanations=explanations,
    )


def _translate_splits(model: Model, texts: EvaluationTexts) -> list[ModelOutputs]:
    """Decode in the model's first direction and, if it has one, with the target language's autoencoder."""
    main_pair = model.directions[0]
    autoencoder_pair = LanguagePair(main_pair.target, main_pair.target)
    outputs = []
    for source, target in dict.fromkeys([main_pair, autoencoder_pair]):
        if (source, target) in model.directions:
            dev_outputs = model.translate(texts.dev[source], source, target, plain=True)
            test_outputs = model.translate(texts.test[source], source, target, plain=True)
            outputs.append(ModelOutputs(source=source, target=target, dev=dev_outputs, test=test_outputs))
    return outputs


def _read_curves(log_path: Path) -> Curves:
    """Return each curve, downsampled by averaging to at most MAX_CURVE_POINTS."""
    records = [json.loads(line) for line in log_path.read_text(encoding="utf-8").splitlines()]
    curves: Curves = {}
    for key in CURVE_TITLES:
        finite_records = [
            record for record in records if isinstance(record.get(key), int | float) and math.isfinite(record[key])
        ]
        window_size = len(finite_records) // MAX_CURVE_POINTS + 1
        curves[key] = [
            (window[-1]["step"], round(fmean(record[key] for record in window), 4))
            for window in batched(finite_records, window_size)
        ]
    return curves


def _select_example_indices(sources: list[str]) -> list[int]:
    indices = sorted(range(len(sources)), key=lambda index: abs(len(sources[index].encode()) - EXAMPLE_BYTE_LENGTH))
    return indices[:EXAMPLE_COUNT]


def _compute_attention_examples(model: Model, sources: list[str]) -> list[AttentionExample]:
    example_sources = [sources[index] for index in _select_example_indices(sources)]
    examples = []
    for result in model.translations(example_sources, plain=True, attention=True):
        if result.attention:
            attention = result.attention[0]
            weights = [[round(weight, 2) for weight in row] for row in attention.weights]
            examples.append(AttentionExample(source=attention.source, target=attention.target, weights=weights))
    return examples


def _evaluate_discriminator(
    discriminator: DiscriminatorScorer, sources: list[str], references: list[str], language: str
) -> dict[str, DetectionScores]:
    def compute_risks(sources: list[str], translations: list[str]) -> list[float]:
        return [1 - human_probability for human_probability in discriminator.judge(sources, translations)]

    return detection_table(compute_risks, sources, references, language)


def _explain_examples(
    discriminator: DiscriminatorScorer, sources: list[str], references: list[str], language: str
) -> list[Explanation]:
    """Return word attributions for each example's reference and for its corrupted copies."""
    errors = generate_synthetic_errors(references, language)
    explanations = []
    for index in _select_example_indices(sources):
        source = sources[index]
        variants = {"reference": references[index], **{kind: texts[index] for kind, texts in errors.items()}}
        outputs = {}
        for kind, text in variants.items():
            if text:
                [human_probability] = discriminator.judge([source], [text])
                outputs[kind] = DiscriminatorOutput(human=human_probability, words=discriminator.explain(source, text))
        explanations.append(Explanation(source=source, verdicts=outputs))
    return explanations
