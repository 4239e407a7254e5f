"""Reports the pairs that a run does not train on: counts by reason in the log, and the pairs themselves in a file."""

import json
import logging
from itertools import chain
from pathlib import Path

import numpy as np

from taiyaku.config.schema import DataConfig
from taiyaku.formats.registry import read_pairs
from taiyaku.training.cleaning.reasons import CLEANING_REASONS, DropReason, get_reason_descriptions
from taiyaku.training.options import DataSources
from taiyaku.training.run_directory import RunDirectory
from taiyaku.utils.atomic_write import atomic_write, check_output_is_not_input
from taiyaku.utils.errors import UserError

logger = logging.getLogger(__name__)


def log_drop_counts(drop_reasons: np.ndarray, config: DataConfig) -> None:
    counts = np.bincount(drop_reasons, minlength=len(DropReason))
    logger.info(f"Read {len(drop_reasons):,} pairs and kept {counts[DropReason.NONE]:,}.")
    for reason, description in get_reason_descriptions(config).items():
        if counts[reason]:
            logger.info(f"  Dropped {counts[reason]:,} {description}.")
    nonblank_count = len(drop_reasons) - counts[DropReason.BLANK]
    cleaned_count = counts[CLEANING_REASONS].sum()
    if cleaned_count > nonblank_count / 2:
        logger.warning(
            f"Cleaning dropped most of the corpus: {cleaned_count:,} of {nonblank_count:,} pairs. "
            "List them with --dropped FILE, or keep them with --set data.cleaning=none."
        )


def check_dropped_path(path: Path, data_sources: DataSources, run_directory: RunDirectory) -> None:
    """Raise `UserError` if `path` is a directory, an input or one of the run's own files."""
    check_output_is_not_input(path, chain.from_iterable(data_sources.get_files_by_role().values()), "--dropped")
    if path.is_dir():
        raise UserError(f"--dropped must be a file, but {path} is a directory.")
    if run_directory.is_reserved_path(path):
        raise UserError(f"--dropped {path} is a path that the run itself writes. Choose another path.")


def write_dropped_pairs(path: Path, data_sources: DataSources, drop_reasons: np.ndarray) -> None:
    """Read the corpus again, and write a JSON line for each pair that has a drop reason."""
    numbered_pairs = (
        (data, number, pair)
        for data in data_sources.train
        for number, pair in enumerate(read_pairs(data, data_sources.reader_options), 1)
    )
    with atomic_write(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="\n") as file:
        for (data, number, (source, target)), reason in zip(numbered_pairs, drop_reasons.tobytes(), strict=True):
            if reason != DropReason.NONE:
                reason_name = DropReason(reason).name.lower()
                record = {"reason": reason_name, "data": str(data), "pair": number, "source": source, "target": target}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
    logger.info(f"Wrote {np.count_nonzero(drop_reasons):,} dropped pairs to {path}.")
