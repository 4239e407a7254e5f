"""Generated sentences and corrupted copies of them, for the metrics' tests."""

from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.metrics.synthetic_errors import generate_synthetic_errors

PAIRS = generate_pairs(120, seed=1)
ENGLISH = [english for english, _ in PAIRS]
JAPANESE = [japanese for _, japanese in PAIRS]


def corrupt_lines(references, language, error_kind):
    corrupted = generate_synthetic_errors(references, language)[error_kind]
    return [text or reference for text, reference in zip(corrupted, references, strict=True)]
