"""Distinguishes a pretrained checkpoint's name from a model directory, without importing torch."""

from pathlib import Path

HUB_PREFIX = "hf:"
CONFIG_FILENAME = "config.json"


def is_checkpoint(name: str | Path) -> bool:
    return str(name).startswith(HUB_PREFIX) or Path(name, CONFIG_FILENAME).is_file()
