"""The public functions that run an experiment and write its report."""

import json
from collections.abc import Sequence
from pathlib import Path

from taiyaku.config.loader import flatten_config
from taiyaku.config.schema import FlatConfig
from taiyaku.experiment.config import load_experiment
from taiyaku.experiment.data import DataPath, LinesByLanguage
from taiyaku.experiment.execution import execute_runs
from taiyaku.experiment.planning import ExperimentOptions, plan_experiment
from taiyaku.experiment.results import load_finished_results
from taiyaku.experiment.summary import summarize_results
from taiyaku.formats.base import ReaderOptions
from taiyaku.report.experiment import format_experiment_markdown, render_experiment_page
from taiyaku.report.serialization import serialize_experiment_report
from taiyaku.text.languages import check_language_codes
from taiyaku.utils.atomic_write import write_text_atomic
from taiyaku.utils.errors import UserError, format_suggestion


def run_experiment(
    name: str | Path,
    *,
    train: DataPath | Sequence[DataPath],
    dev: DataPath,
    test: DataPath,
    source: str,
    target: str,
    out: str | Path,
    seeds: int | None = None,
    settings: FlatConfig | None = None,
    device: str | None = None,
    max_steps: int | None = None,
    encoding: str = "utf-8",
    columns: str | None = None,
    jobs: int = 1,
    rows: Sequence[str] | None = None,
) -> str:
    """Execute the runs that have no result in the directory `out`, and return the report as Markdown."""
    experiment = load_experiment(name)
    system_names = [system.name for system in experiment.rows]
    for row_name in rows or ():
        if row_name not in system_names:
            raise UserError(f"The experiment has no row {row_name!r}. {format_suggestion(row_name, system_names)}")
    for parameter, value in {"seeds": seeds, "jobs": jobs, "max_steps": max_steps}.items():
        if value is not None and value < 1:
            raise UserError(f"{parameter} must be at least 1, got {value}.")
    check_language_codes(source, target)

    options = ExperimentOptions(
        train=[train] if isinstance(train, str | Path) else list(train),
        dev=dev,
        test=test,
        reader_options=ReaderOptions(source, target, encoding, columns),
        output_directory=Path(out),
        overrides=flatten_config(settings or {}),
        seed_count=seeds or experiment.seeds,
        selected_names=list(rows or system_names),
        max_steps=max_steps,
        device=device,
    )
    plan = plan_experiment(experiment, options)
    execute_runs(plan.pending_runs, jobs)
    return report_experiment(name, out, plan.train_sample)


def report_experiment(name: str | Path, out: str | Path, train_sample: LinesByLanguage | None = None) -> str:
    """Write results.json, results.md and results.html from the stored results, and return the Markdown.

    `train_sample` is aligned training text by language, for DROP's word aligner.
    """
    experiment = load_experiment(name)
    output_directory = Path(out)
    results = {}
    for system in experiment.rows:
        system_results = load_finished_results(output_directory / system.directory_name)
        if system_results:
            results[system.name] = list(system_results.values())
    if not results:
        raise UserError(f"{output_directory} holds no finished run of the experiment {str(name)!r}.")

    report = summarize_results(experiment, results, train_sample)
    markdown = format_experiment_markdown(report)
    report_json = json.dumps(serialize_experiment_report(report), ensure_ascii=False, indent=1)
    write_text_atomic(output_directory / "results.json", report_json + "\n")
    write_text_atomic(output_directory / "results.md", markdown + "\n")
    write_text_atomic(output_directory / "results.html", render_experiment_page(report))
    return markdown
