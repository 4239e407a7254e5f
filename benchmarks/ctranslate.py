"""Compares translation on the CPU with CTranslate2's int8, on the same weights and from text to text.

CTranslate2 runs at the thread and batch setting that is fastest on a sample. Passes alternate between the tools, and
the fastest pass of each counts.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import ctranslate2
import sentencepiece
from common import make_parser, time_call

import taiyaku
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs
from taiyaku.inference.requests import get_max_output_length
from taiyaku.interop.ctranslate2 import export_model
from taiyaku.utils.threads import get_thread_count

type Translate = Callable[[list[str]], list[str]]

BEAM_SIZE = 5
BATCH_SIZES = (16, 64)
LATENCY_SAMPLE_COUNT = 30


class Measurement(NamedTuple):
    sentences_per_second: float
    bleu: float


def load_ctranslate2(directory: Path, worker_count: int, thread_count: int, batch_size: int) -> Translate:
    source_tokenizer = sentencepiece.SentencePieceProcessor(str(directory / "source.model"))
    target_tokenizer = sentencepiece.SentencePieceProcessor(str(directory / "target.model"))
    prefixes_path = directory / "prefixes.json"
    prefix = json.loads(prefixes_path.read_bytes())["source"] if prefixes_path.exists() else []
    translator = ctranslate2.Translator(
        str(directory), compute_type="int8", inter_threads=worker_count, intra_threads=thread_count
    )

    def translate(lines: list[str], beam: int = BEAM_SIZE) -> list[str]:
        tokens = [prefix + pieces for pieces in source_tokenizer.encode(lines, out_type=str)]
        max_length = get_max_output_length(max(map(len, tokens)))
        results = translator.translate_batch(
            tokens, beam_size=beam, max_batch_size=batch_size, max_decoding_length=max_length
        )
        return [target_tokenizer.decode(result.hypotheses[0]).strip() for result in results]

    return translate


def load_fastest_ctranslate2(directory: Path, sample: list[str]) -> tuple[Translate, list[Translate]]:
    """Return the setting with the highest throughput, and one for each thread setting."""
    core_count = get_thread_count()
    thread_settings = {(core_count, 1), (1, core_count)}
    candidates = {
        (*threads, batch_size): load_ctranslate2(directory, *threads, batch_size)
        for threads in thread_settings
        for batch_size in BATCH_SIZES
    }
    seconds = {setting: time_call(translate, sample)[1] for setting, translate in candidates.items()}
    best_setting = min(seconds, key=seconds.__getitem__)
    print("CTranslate2: {} workers of {} threads, batches of {}.".format(*best_setting))
    return candidates[best_setting], [candidates[*threads, BATCH_SIZES[0]] for threads in thread_settings]


def measure_latency(translate: Translate, lines: list[str]) -> float:
    return 1000 * statistics.median(time_call(translate, [line])[1] for line in lines[:LATENCY_SAMPLE_COUNT])


def plot_curves(measurements: dict[str, Measurement], path: Path) -> None:
    from matplotlib import pyplot, rcParams

    rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(5.5, 3.4), layout="constrained")
    for tool in ("taiyaku --plain", "CTranslate2"):
        points = [measurements[f"{tool}, beam {beam}"] for beam in range(1, BEAM_SIZE + 1)]
        axes.plot(*zip(*points, strict=True), marker="o", label=tool)
        for beam, point in enumerate(points, 1):
            axes.annotate(str(beam), point, xytext=(4, 4), textcoords="offset points")
    axes.set(xlabel="sentences/s", ylabel="BLEU", title="Beam sizes 1 to 5", xlim=(0, None))
    axes.legend()
    figure.savefig(path, metadata={"Date": None})


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--source")
    parser.add_argument("--target")
    parser.add_argument("--min-words", type=int, default=0, help="use only sources of at least this many words")
    parser.add_argument("--lines", type=int, help="use only the first lines")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="also run the exact float32 search")
    parser.add_argument("--drop", action="store_true", help="also report DROP")
    parser.add_argument("--plot", type=Path, help="measure beams 1 to 5 and plot them; needs matplotlib")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    model = taiyaku.load(arguments.model, "cpu")
    language_pair = model.resolve_language_pair(arguments.source, arguments.target)
    pairs = read_pairs(arguments.test, ReaderOptions(*language_pair))
    pairs = [pair for pair in pairs if all(pair) and len(pair[0].split()) >= arguments.min_words]
    pairs = list(dict(pairs).items())[: arguments.lines]  # taiyaku would translate a repeated source only once
    sources, references = map(list, zip(*pairs, strict=True))
    print(f"{len(sources)} lines of {statistics.mean(len(source.split()) for source in sources):.1f} words.")
    with TemporaryDirectory() as directory:
        export_model(model.artifacts, model.network, language_pair, Path(directory))
        translate_with_peer, peer_settings = load_fastest_ctranslate2(
            Path(directory), sources[: max(128, len(sources) // 4)]
        )

    translate = partial(model.translate, source=language_pair.source, target=language_pair.target)
    tools = {"taiyaku, default": translate}
    for beam in range(1 if arguments.plot else BEAM_SIZE, BEAM_SIZE + 1):
        tools[f"taiyaku --plain, beam {beam}"] = partial(translate, plain=True, beam=beam)
        tools[f"CTranslate2, beam {beam}"] = partial(translate_with_peer, beam=beam)
    if arguments.float32:
        exact_model = taiyaku.Model(model.artifacts, model.weights, "float32")
        tools["float32, default"] = partial(exact_model.translate, **translate.keywords)
        tools["float32 --plain"] = partial(tools["float32, default"], plain=True)
    translate(sources[:2])
    passes = [{name: time_call(tool, sources) for name, tool in tools.items()} for _ in range(arguments.passes)]

    measurements = {}
    drop_arguments = {"sources": sources, "source_lang": language_pair.source} if arguments.drop else {}
    for name, (translations, _) in passes[0].items():
        scores = taiyaku.score(translations, references, language_pair.target, **drop_arguments)
        measurements[name] = Measurement(len(sources) / min(timings[name][1] for timings in passes), scores.bleu)
        quality = f"BLEU {scores.bleu:.2f}, REP {scores.rep:.2f}" + (
            f", DROP {scores.drop:.2f}" if arguments.drop else ""
        )
        print(f"{name}: {measurements[name].sentences_per_second:.1f} sentences/s, {quality}")
    peer_latency = min(measure_latency(setting, sources) for setting in peer_settings)
    plain_latency = measure_latency(partial(translate, plain=True), sources)
    print(
        f"One sentence: {measure_latency(translate, sources):.1f} ms, {plain_latency:.1f} with --plain, "
        f"and {peer_latency:.1f} in CTranslate2."
    )
    if arguments.plot:
        plot_curves(measurements, arguments.plot)


if __name__ == "__main__":
    main()
