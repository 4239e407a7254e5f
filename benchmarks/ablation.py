"""Writes a model's translations with each part of faithful search disabled in turn, for `taiyaku score` to compare."""

from dataclasses import replace
from pathlib import Path

from common import load_model_and_test_set, make_parser, replace_calibration, time_call

import taiyaku
from taiyaku.utils.atomic_write import write_text_atomic


def disable_repetition_penalty(model: taiyaku.Model) -> taiyaku.Model:
    config = model.artifacts.config
    search_config = config.search.model_copy(update={"repeat_penalty": 0})
    artifacts = replace(model.artifacts, config=config.model_copy(update={"search": search_config}))
    return taiyaku.Model(artifacts, model.network)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--baseline", type=Path)
    arguments = parser.parse_args()
    model, sources, references = load_model_and_test_set(arguments)
    language_pair = model.artifacts.language_pair
    calibration = model.artifacts.get_calibration(language_pair)

    def write_translations(name: str, system: taiyaku.Model, plain: bool = False) -> None:
        lines, seconds = time_call(system.translate, sources, plain=plain)
        print(f"{name}: {len(lines) / seconds:.0f} sentences/s")
        write_text_atomic(arguments.out / name, "".join(f"{line}\n" for line in lines))

    model.translate(sources[:100])  # warm-up
    if arguments.baseline:
        write_translations("baseline", taiyaku.load(arguments.baseline, arguments.device), plain=True)
    write_translations("plain", model, plain=True)
    write_translations("faithful", model)
    for feature in calibration.rerank_weights:
        weights = {name: weight for name, weight in calibration.rerank_weights.items() if name != feature}
        write_translations(f"without-{feature}", replace_calibration(model, rerank_weights=weights))
    write_translations("without-length-ratio", replace_calibration(model, length_ratio=0))
    write_translations("without-repetition-penalty", disable_repetition_penalty(model))
    print(f"Reranking weights {calibration.rerank_weights}; shortlist size {calibration.shortlist_size}.")
    reverse_translations = model.translate(references, *language_pair.reversed())
    print(f"Reverse direction: BLEU {taiyaku.score(reverse_translations, sources, language_pair.source).bleu:.2f}")


if __name__ == "__main__":
    main()
