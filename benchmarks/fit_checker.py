"""Fits the weights that `check` applies to LaBSE's vectors, and measures them by cross-validation over documents.

The labels are the MQM annotations of Freitag et al. (2021), google/wmt-mqm-human-evaluation, and the error span
annotations of the WMT24 general task (Kocmi et al. 2024), by their professional translators and annotators.
"""

import argparse
import random
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from labels import LabelledSegment, read_labelled_segments
from safetensors.numpy import save
from tabulate import tabulate
from torch.nn.functional import binary_cross_entropy_with_logits

from taiyaku.api.checking import load_encoder
from taiyaku.metrics.detection import compute_auc
from taiyaku.quality.alignment_features import (
    ProjectedText,
    Projection,
    compute_uncovered_gaps,
    extract_token_features,
    project_text,
)
from taiyaku.quality.encoded_text import EncodedText
from taiyaku.quality.encoder_checker import (
    check_unencoded_pair,
    describe_context,
    describe_relatedness,
    encode_pairs,
    find_spans,
    judge_pair,
)
from taiyaku.quality.encoder_weights import DEFAULT_ENCODER, WEIGHTS_PATH, Weights
from taiyaku.quality.results import Verdict
from taiyaku.quality.rules.pair import apply_pair_rules
from taiyaku.quality.token_classifier import compute_token_logits, pool_logits
from taiyaku.text.placeholder_syntax import DEFAULT_SYNTAX

PROJECTION_WIDTH = 256
COVARIANCE_SHRINKAGE = 0.5
GAP_L2_PENALTY = 5
HIDDEN_SIZE = 8
STEP_COUNT = 100
LEARNING_RATE = 0.05
L2_PENALTY = 0.01
FOLD_COUNT = 5
# For omissions alone. With it, all kinds together flag under 5% of a translation memory's real pairs, which are freer.
FALSE_POSITIVE_RATE = 0.012
UNRELATED_PRIOR = 0.01


type Result = tuple[LabelledSegment, Verdict]


@dataclass(frozen=True)
class Example:
    segment: LabelledSegment
    encoded: tuple[EncodedText, EncodedText]
    projected: tuple[ProjectedText, ProjectedText]
    features: np.ndarray  # of the source's tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, nargs="+", help="the files that labels.py describes")
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    encoder = load_encoder(DEFAULT_ENCODER, arguments.device)
    encoded_segments = []
    for segments in map(read_labelled_segments, arguments.labels):
        pairs = [segment.pair for segment in segments]
        encoded_pairs = encode_pairs(encoder, segments[0].language_pair, pairs, [DEFAULT_SYNTAX] * len(pairs))
        encoded_segments += zip(segments, encoded_pairs, strict=True)
    # A pair with a blank side, or with only a URL, needs no weights.
    unencoded_results = [
        (segment, check_unencoded_pair(segment.pair, pair))
        for segment, pair in encoded_segments
        if not all(text.sentences for text in pair)
    ]
    encoded_segments = [item for item in encoded_segments if all(text.sentences for text in item[1])]
    design_pairs = {segment.pair[0]: pair for segment, pair in encoded_segments if not segment.is_held_out}
    projection = fit_projection(list(design_pairs.values()))
    examples = []
    for segment, encoded in encoded_segments:
        source, translation = (project_text(text, projection) for text in encoded)
        examples.append(Example(segment, encoded, (source, translation), extract_token_features(source, translation)))

    classifiers = cross_validate(examples, [example.segment.document_index % FOLD_COUNT for example in examples])
    weights = {f"projection.{name}": array for name, array in asdict(projection).items()}
    weights |= fit_threshold(examples, classifiers) | fit_unrelated(examples)
    stored_weights = weights | fit_classifier(examples)
    stored_weights["projection.matrix"] = projection.matrix.astype(np.float16)
    arguments.out.write_bytes(save({name: np.ascontiguousarray(array) for name, array in stored_weights.items()}))
    print_report(examples, [weights | classifier for classifier in classifiers], unencoded_results)


def fit_projection(pairs: list[tuple[EncodedText, EncodedText]]) -> Projection:
    """Run linear discriminant analysis, in which each pair of mutually nearest tokens is a class."""
    vector_pairs = [(source.vectors_LTD[-1], translation.vectors_LTD[-1]) for source, translation in pairs]
    aligned_sources = []
    aligned_targets = []
    for source_SD, target_TD in vector_pairs:
        similarities_ST = source_SD @ target_TD.T
        nearest_S = similarities_ST.argmax(1)
        is_mutual_S = similarities_ST.argmax(0)[nearest_S] == np.arange(len(source_SD))
        aligned_sources.append(source_SD[is_mutual_S])
        aligned_targets.append(target_TD[nearest_S[is_mutual_S]])
    vectors_ND = np.concatenate(aligned_sources + aligned_targets)
    differences_ND = np.concatenate(aligned_sources) - np.concatenate(aligned_targets)
    variances, directions = np.linalg.eigh(differences_ND.T @ differences_ND / len(differences_ND))
    whitening = directions / np.sqrt(variances + COVARIANCE_SHRINKAGE * variances.mean())
    _, components = np.linalg.eigh(whitening.T @ np.cov(vectors_ND.T, dtype=np.float32) @ whitening)
    matrix = (whitening @ components[:, -PROJECTION_WIDTH:]).astype(np.float16).astype(np.float32)
    projection = Projection(vectors_ND.mean(0), matrix, np.zeros(PROJECTION_WIDTH), np.zeros(1))

    inputs = []
    gaps = []
    for vector_pair in vector_pairs:
        source_SP, target_TP = map(projection.project_vectors, vector_pair)
        inputs += [source_SP, target_TP]
        gaps += [compute_uncovered_gaps(source_SP @ target_TP.T), compute_uncovered_gaps(target_TP @ source_SP.T)]
    inputs_NP = np.pad(np.concatenate(inputs), [(0, 0), (0, 1)], constant_values=1)
    gram_matrix = inputs_NP.T @ inputs_NP + GAP_L2_PENALTY * np.eye(PROJECTION_WIDTH + 1, dtype=np.float32)
    solution = np.linalg.solve(gram_matrix, inputs_NP.T @ np.concatenate(gaps))
    return replace(projection, gap_weights=solution[:-1], gap_bias=solution[-1:])


def fit_classifier(examples: list[Example]) -> Weights:
    """Train on whether a segment has an omission and, where people marked its span, on which tokens have it.

    Each set has its own bias during training, so that its raters' strictness is not learned as a property of the text.
    """
    features = torch.from_numpy(np.concatenate([example.features for example in examples]))
    segment_indices = torch.repeat_interleave(torch.tensor([len(example.features) for example in examples]))
    is_marked = torch.tensor([marked for example in examples for marked in mark_tokens(example)])
    labels = torch.tensor([example.segment.has_omission for example in examples]).float()
    set_names, set_indices = np.unique([example.segment.set_name for example in examples], return_inverse=True)

    generator = torch.Generator().manual_seed(0)
    parameters = {
        "omission.hidden_weight": 0.1 * torch.randn(features.size(1), HIDDEN_SIZE, generator=generator),
        "omission.hidden_bias": torch.zeros(HIDDEN_SIZE),
        "omission.output_weight": 0.3 * torch.randn(HIDDEN_SIZE, generator=generator),
    }
    set_biases = torch.zeros(len(set_names))
    weights = parameters | {
        "omission.feature_mean": features.mean(0),
        "omission.feature_std": features.std(0) + 1e-3,
        "omission.output_bias": torch.tensor([-5.0]),
    }
    optimizer = torch.optim.Adam([p.requires_grad_() for p in [*parameters.values(), set_biases]], LEARNING_RATE)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEP_COUNT)
    for _ in range(STEP_COUNT):
        token_odds = compute_token_logits(weights, "omission", features, torch.tanh).exp()
        odds = torch.zeros(len(labels)).index_add(0, segment_indices, token_odds)
        marked_odds = torch.zeros(len(labels)).index_add(0, segment_indices, token_odds * is_marked)
        has_span = marked_odds > 0
        loss = binary_cross_entropy_with_logits(odds.log() + set_biases[set_indices], labels)
        loss = loss - (marked_odds[has_span] / odds[has_span]).log().sum() / len(labels)
        squared_norms = [parameters[f"omission.{name}_weight"].square().sum() for name in ("hidden", "output")]
        optimizer.zero_grad()
        (loss + L2_PENALTY * (squared_norms[0] + 0.1 * squared_norms[1])).backward()
        optimizer.step()
        scheduler.step()

    # One bias then makes the mean risk equal the sets' rate of omissions before sampling.
    sample_weights = np.array([example.segment.weight for example in examples])
    bias = fit_logistic(np.ones((len(labels), 1)), labels.numpy(), sample_weights, odds.detach().log().numpy())
    weights["omission.output_bias"] += float(bias[0])
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def mark_tokens(example: Example) -> list[bool]:
    return [overlaps_any(span, example.segment.spans or []) for span in example.encoded[0].spans]


def overlaps_any(span: tuple[int, int], other_spans: list) -> bool:
    return any(span[0] < end and start < span[1] for start, end in other_spans)


def fit_logistic(
    inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, offsets: np.ndarray | float
) -> np.ndarray:
    """Run Newton's method, with a small L2 penalty for separable data."""
    coefficients = np.zeros(inputs.shape[1])
    for _ in range(30):
        probabilities = (1 + np.tanh((inputs @ coefficients + offsets) / 2)) / 2
        gradient = inputs.T @ (weights * (probabilities - labels)) + 1e-3 * coefficients
        hessian = (inputs.T * weights * probabilities * (1 - probabilities)) @ inputs + 1e-3 * np.eye(inputs.shape[1])
        coefficients -= np.linalg.solve(hessian, gradient)
    return coefficients.astype(np.float32)


def cross_validate(examples: list[Example], folds: list) -> list[Weights]:
    """Return for each example a classifier that was fitted without its fold."""
    classifiers = {
        fold: fit_classifier([example for example, other in zip(examples, folds, strict=True) if other != fold])
        for fold in set(folds)
    }
    return [classifiers[fold] for fold in folds]


def fit_threshold(examples: list[Example], classifiers: list[Weights]) -> Weights:
    """Regress the logits of faultless segments on their context, and add a quantile of the residuals."""
    inputs = []
    logits = []
    for example, classifier in zip(examples, classifiers, strict=True):
        if example.segment.is_faultless and not example.segment.is_held_out:
            inputs.append(describe_context(*example.projected))
            logits.append(pool_logits(compute_token_logits(classifier, "omission", example.features)))
    coefficients, *_ = np.linalg.lstsq(inputs, logits)
    coefficients[0] += np.quantile(logits - np.array(inputs) @ coefficients, 1 - FALSE_POSITIVE_RATE)
    return {"omission.threshold": coefficients.astype(np.float32)}


def fit_unrelated(examples: list[Example]) -> Weights:
    """Train a discriminator of real pairs from corrupted ones, whose translation is another of the same document."""
    generator = random.Random(0)
    inputs = []
    design_examples = [example for example in examples if not example.segment.is_held_out]
    for example in design_examples:
        segment = example.segment
        others = [
            other
            for other in design_examples
            if (other.segment.set_name, other.segment.document_index) == (segment.set_name, segment.document_index)
            and other.segment.pair[0] != segment.pair[0]
        ]
        if segment.is_faultless and others:
            inputs.append(describe_relatedness(*example.projected))
            inputs.append(describe_relatedness(example.projected[0], generator.choice(others).projected[1]))
    labels = np.arange(len(inputs)) % 2
    coefficients = fit_logistic(np.array(inputs), labels, np.ones(len(labels)), offsets=0)
    coefficients[0] += np.log(UNRELATED_PRIOR / (1 - UNRELATED_PRIOR))
    return {"unrelated.weight": coefficients}


def print_report(examples: list[Example], weights_by_example: list[Weights], unencoded_results: list[Result]) -> None:
    def judge_examples(weights_by_example: list[Weights]) -> list[Result]:
        return unencoded_results + [
            (example.segment, judge_pair(weights, example.segment.pair, example.encoded, example.projected))
            for example, weights in zip(examples, weights_by_example, strict=True)
        ]

    set_names = [example.segment.set_name for example in examples]
    results = judge_examples(weights_by_example)
    other_set_results = judge_examples([weights_by_example[0] | w for w in cross_validate(examples, set_names)])
    rows = []
    for set_name in dict.fromkeys(set_names):
        row = {"set": set_name} | measure_set([result for result in results if result[0].set_name == set_name])
        other_set_row = measure_set([result for result in other_set_results if result[0].set_name == set_name])
        row["AUC, fitted on the other sets"] = other_set_row["AUC, all"]
        best_spans = [
            (example.segment, find_spans(example.encoded[0], compute_token_logits(w, "omission", example.features)))
            for example, w in zip(examples, weights_by_example, strict=True)
            if example.segment.set_name == set_name and example.segment.spans
        ]
        if best_spans:
            row["span precision, given an omission"], row["span recall, given an omission"] = measure_spans(best_spans)
        rows.append(row)
    columns = [[name, *(row.get(name) for row in rows)] for name in max(rows, key=len)]
    print(tabulate(columns, "firstrow", "github", floatfmt=".3f"))


def measure_set(results: list[Result]) -> dict[str, float]:
    segments = [segment for segment, _ in results]
    verdicts = [
        apply_pair_rules(verdict, segment.pair, segment.language_pair, DEFAULT_SYNTAX) for segment, verdict in results
    ]
    risks = np.array([verdict.omission_risk for verdict in verdicts])
    flagged = np.array([verdict.flagged for verdict in verdicts])
    length_ratios = np.array([len(segment.pair[0]) / (len(segment.pair[1]) + 1) for segment in segments])
    labels, is_held_out, is_faultless, sample_weights = (
        np.array([getattr(segment, name) for segment in segments])
        for name in ("has_omission", "is_held_out", "is_faultless", "weight")
    )
    row = {"segments with an omission": labels.sum(), "faultless segments": is_faultless.sum()}
    for title, is_selected in (("all", True), ("held out", is_held_out)):
        for name, scores in (("AUC", risks), ("length ratio's AUC", length_ratios)):
            row[f"{name}, {title}"] = compute_auc(scores[is_selected & ~labels], scores[is_selected & labels])
        row[f"faultless flagged, {title}"] = flagged[is_selected & is_faultless].mean()
    row["omissions flagged"] = flagged[labels].mean()
    row["mean risk"] = np.average(risks, weights=sample_weights)
    row["rate of omissions"] = np.average(labels, weights=sample_weights)
    if any(segment.spans for segment in segments):
        reported_spans = [
            (segment, [(issue.start, issue.end) for issue in verdict.issues if issue.kind == "omitted"])
            for segment, verdict in results
        ]
        row["span precision"], row["span recall"] = measure_spans(reported_spans)
    return row


def measure_spans(items: list[tuple[LabelledSegment, list]]) -> tuple[float, float]:
    """Return precision and recall. A span is correct, or is found, if it overlaps one of the other kind."""
    reported = [(overlaps_any(span, segment.spans or []), segment.weight) for segment, spans in items for span in spans]
    is_correct, sample_weights = zip(*reported, strict=True)
    is_found = [overlaps_any(span, spans) for segment, spans in items for span in segment.spans or []]
    return np.average(is_correct, weights=sample_weights), np.mean(is_found)


if __name__ == "__main__":
    main()
