"""The command line. Each command imports its dependencies when it runs, so `--help` and `score` never import torch."""

from taiyaku.cli.entry_point import main

__all__ = ["main"]
