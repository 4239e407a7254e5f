"""Trains and evaluates a model on a generated corpus, with no downloads and no input files."""

import logging
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from taiyaku.api.training import train
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.metrics.scores import score
from taiyaku.text.languages import TextPair
from taiyaku.utils.atomic_write import write_text_atomic
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

SPLIT_SIZES = {"train": 8000, "dev": 150, "test": 200}
SETTINGS = {
    "model.width": 96,
    "model.layers": 2,
    "model.decoder_layers": 1,
    "model.dropout": 0.0,
    "data.vocabulary": 700,
    "training.batch_size": 1200,
    "training.epochs": 4,
}
MAX_MINUTES = 1.2
EXAMPLE_COUNT = 5


def run_demo(output_directory: Path | None, device: str | None) -> str:
    """Return example translations and the test scores. Without `output_directory`, no file is kept."""
    if output_directory is None:
        with TemporaryDirectory() as temporary_directory:
            return run_demo(Path(temporary_directory), device)
    logger.info("Generating an English-Japanese corpus from a small grammar. Real text is much harder.")
    splits = _generate_splits()
    for name, pairs in splits.items():
        _write_lines(output_directory / f"{name}.en", [source for source, _ in pairs])
        _write_lines(output_directory / f"{name}.ja", [target for _, target in pairs])
    model = train(
        train=output_directory / "train",
        dev=output_directory / "dev",
        source="en",
        target="ja",
        out=output_directory / "model",
        settings=SETTINGS,
        max_minutes=MAX_MINUTES,
        device=device,
    )
    translations = model.translate([source for source, _ in splits["test"]])
    return _format_results(splits["test"], translations)


def _generate_splits() -> dict[str, list[TextPair]]:
    pairs = iter(generate_pairs(sum(SPLIT_SIZES.values()), seed=0))
    return {name: list(islice(pairs, size)) for name, size in SPLIT_SIZES.items()}


def _write_lines(path: Path, lines: list[str]) -> None:
    text = "\n".join(lines) + "\n"
    if path.exists() and path.read_bytes() != text.encode():
        raise UserError(f"{path} exists and was not written by the demo. Use another --out.")
    write_text_atomic(path, text)


def _format_results(test_pairs: list[TextPair], translations: list[str]) -> str:
    blocks = [
        f"source     {source}\nmodel      {translation}\nreference  {reference}"
        for (source, reference), translation in islice(zip(test_pairs, translations, strict=True), EXAMPLE_COUNT)
    ]
    scores = score(translations, [reference for _, reference in test_pairs], "ja")
    blocks.append(
        f"On {len(test_pairs)} unseen generated sentences: BLEU {scores.bleu:.1f}, chrF {scores.chrf:.1f}, "
        f"RIBES {scores.ribes:.1f}, REP {scores.rep:.2f}, {scores.exact:.0f}% exact."
    )
    return "\n\n".join(blocks)
