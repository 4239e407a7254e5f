"""Measures how often a sentence embedding's nearest neighbour in the other language is its translation."""

import numpy as np
from common import load_model_and_test_set, make_parser


def report_accuracy(name: str, source_vectors: np.ndarray, target_vectors: np.ndarray) -> None:
    nearest_indices = (source_vectors @ target_vectors.T / np.linalg.norm(target_vectors, axis=1)).argmax(1)
    print(f"{name}: {np.mean(nearest_indices == np.arange(len(nearest_indices))):.1%} of {len(nearest_indices)}")


def main() -> None:
    model, sources, references = load_model_and_test_set(make_parser(__doc__).parse_args())
    source_vectors = model.embed(sources, model.artifacts.language_pair.source)
    target_vectors = model.embed(references, model.artifacts.language_pair.target)
    report_accuracy("raw", source_vectors, target_vectors)
    report_accuracy("mean-centred", source_vectors - source_vectors.mean(0), target_vectors - target_vectors.mean(0))


if __name__ == "__main__":
    main()
