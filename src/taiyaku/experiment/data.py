"""Reads an experiment's train, dev and test data."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs
from taiyaku.metrics.drop import sample_train_pairs
from taiyaku.text.languages import TextPair
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)

type DataPath = str | Path
type LinesByLanguage = dict[str, list[str]]


@dataclass(frozen=True)
class ExperimentData:
    """`train_sample` trains DROP's aligner. `digest` hashes the parsed pairs, so it is independent of file formats."""

    dev: LinesByLanguage
    test: LinesByLanguage
    train_sample: LinesByLanguage
    digest: str


def read_experiment_data(
    train: list[DataPath], dev: DataPath, test: DataPath, options: ReaderOptions
) -> ExperimentData:
    """Read each input once, and log how many test pairs occur in the training data."""
    # result.json stores the digest, so the order (dev, test, train) and the serialization must not change.
    digest = hashlib.sha256()

    def read_and_hash(data: DataPath) -> Iterator[TextPair]:
        for pair in read_pairs(data, options):
            digest.update("\t".join(pair).encode() + b"\n")
            yield pair

    dev_pairs = _select_complete_pairs(read_and_hash(dev), dev)
    test_pairs = _select_complete_pairs(read_and_hash(test), test)
    unseen_test_pairs = set(test_pairs)

    def read_train_pairs() -> Iterator[TextPair]:
        for data in train:
            for pair in read_and_hash(data):
                unseen_test_pairs.discard(pair)
                yield pair

    train_sample = _select_complete_pairs(sample_train_pairs(read_train_pairs()), train[0])
    overlap_count = sum(pair not in unseen_test_pairs for pair in test_pairs)
    logger.info(f"{overlap_count:,} of the {len(test_pairs):,} test pairs also occur in the training data.")
    return ExperimentData(
        dev=_group_by_language(dev_pairs, options),
        test=_group_by_language(test_pairs, options),
        train_sample=_group_by_language(train_sample, options),
        digest=digest.hexdigest(),
    )


def reverse_reader_options(options: ReaderOptions, inputs: list[DataPath]) -> ReaderOptions:
    """Return the options that read `inputs` from target to source, after checking that they swap the sides."""
    columns = ",".join(reversed(options.columns.split(","))) if options.columns else None
    reversed_options = ReaderOptions(options.target, options.source, options.encoding, columns)
    for data in inputs:
        forward_pair = next(filter(all, read_pairs(data, options)), ())
        reverse_pair = next(filter(all, read_pairs(data, reversed_options)), ())
        if forward_pair[::-1] != reverse_pair:
            raise UserError(f'{data} does not label its languages, which direction = "reverse" needs. Use --columns.')
    return reversed_options


def _select_complete_pairs(pairs: Iterable[TextPair], data: DataPath) -> list[TextPair]:
    complete_pairs = [pair for pair in pairs if all(pair)]
    if not complete_pairs:
        raise UserError(f"{data} has no pair with text on both sides.")
    return complete_pairs


def _group_by_language(pairs: list[TextPair], options: ReaderOptions) -> LinesByLanguage:
    return {options.source: [source for source, _ in pairs], options.target: [target for _, target in pairs]}
