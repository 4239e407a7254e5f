"""Argument parsing and timing that the benchmarks of a trained model share."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import taiyaku
from taiyaku.formats.base import ReaderOptions
from taiyaku.formats.registry import read_pairs


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", type=Path)
    parser.add_argument("test", help="DATA, as `train` takes it")
    parser.add_argument("--device")
    return parser


def load_model_and_test_set(arguments: argparse.Namespace) -> tuple[taiyaku.Model, list[str], list[str]]:
    """Return the model, the sources and the references."""
    model = taiyaku.load(arguments.model, arguments.device)
    pairs = [pair for pair in read_pairs(arguments.test, ReaderOptions(*model.artifacts.language_pair)) if all(pair)]
    return model, [source for source, _ in pairs], [reference for _, reference in pairs]


def replace_calibration(model: taiyaku.Model, **changes: Any) -> taiyaku.Model:
    """Return the same network with `changes` to the calibration of its first language pair."""
    artifacts = model.artifacts
    calibration = artifacts.get_calibration(artifacts.language_pair).model_copy(update=changes)
    calibrations = {**artifacts.calibrations, artifacts.language_pair: calibration}
    return taiyaku.Model(replace(artifacts, calibrations=calibrations), model.network)


def time_call[Result](function: Callable[..., Result], *arguments: Any, **keywords: Any) -> tuple[Result, float]:
    """Return the function's result and the seconds that it took."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start_time
