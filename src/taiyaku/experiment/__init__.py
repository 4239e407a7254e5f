"""Trains several recipes with several seeds, and reports whether their scores differ."""

from taiyaku.experiment.runner import report_experiment, run_experiment

__all__ = ["report_experiment", "run_experiment"]
