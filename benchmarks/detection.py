"""Measures `check` on generated errors of another kind than those that its detector was fitted on."""

from common import load_model_and_test_set, make_parser, time_call
from tabulate import tabulate

from taiyaku.metrics.detection import detection_table
from taiyaku.metrics.synthetic_errors import generate_synthetic_errors


def main() -> None:
    model, sources, references = load_model_and_test_set(make_parser(__doc__).parse_args())
    language = model.artifacts.language_pair.target

    def compute_risks(source_texts: list[str], translations: list[str]) -> list[float]:
        return [verdict.risk for verdict in model.check(source_texts, translations)]

    table = detection_table(compute_risks, sources, references, language)
    clean_verdicts, seconds = time_call(model.check, sources, references)
    flagged_count = sum(verdict.flagged for verdict in clean_verdicts)
    print(f"{len(sources) / seconds:.0f} pairs/s; {flagged_count} of {len(sources)} correct pairs flagged")
    for error_kind, texts in generate_synthetic_errors(references, language).items():
        indices = [index for index, text in enumerate(texts) if text]
        verdicts = model.check([sources[index] for index in indices], [texts[index] for index in indices])
        true_positives = sum(verdict.flagged for verdict in verdicts)
        false_positives = sum(clean_verdicts[index].flagged for index in indices)
        expected_kind = "repeated" if error_kind == "repeated" else "omitted"
        correct_kinds = sum(any(issue.kind == expected_kind for issue in verdict.issues) for verdict in verdicts)
        table[error_kind] |= {
            # Half of the pairs in this test have an error.
            "precision": true_positives / max(1, true_positives + false_positives),
            "recall": true_positives / len(indices),
            "correct kind": correct_kinds / max(1, true_positives),
        }
    print(tabulate([{"errors": kind} | row for kind, row in table.items()], "keys", "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
