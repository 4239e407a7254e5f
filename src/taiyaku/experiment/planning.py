"""Resolves each row's config and lists the runs that have no result yet."""

import logging
from dataclasses import dataclass
from pathlib import Path

from taiyaku.config.loader import build_config, dump_config, split_recipe
from taiyaku.config.schema import FlatConfig
from taiyaku.experiment.config import ExperimentConfig, SystemConfig
from taiyaku.experiment.data import DataPath, read_experiment_data, reverse_reader_options
from taiyaku.experiment.recipe_snapshot import RecipeSnapshot, take_recipe_snapshot
from taiyaku.experiment.results import (
    EvaluationTexts,
    RunResult,
    RunSetup,
    check_setup,
    get_run_directory,
    load_finished_results,
)
from taiyaku.formats.base import ReaderOptions
from taiyaku.utils.errors import UserError
from taiyaku.utils.fingerprint import find_differences, format_differences

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExperimentOptions:
    """`overrides` applies to every row, and `selected_names` lists the rows to train."""

    train: list[DataPath]
    dev: DataPath
    test: DataPath
    reader_options: ReaderOptions
    output_directory: Path
    overrides: FlatConfig
    seed_count: int
    selected_names: list[str]
    max_steps: int | None
    device: str | None


@dataclass(frozen=True)
class SystemSettings:
    """A row's settings by origin, and the config that they resolve to. `recipe_settings` includes `file_settings`."""

    builtin_recipe_name: str | None
    recipe_settings: FlatConfig
    file_settings: FlatConfig
    overrides: FlatConfig
    config: FlatConfig

    @property
    def user_settings(self) -> FlatConfig:
        return {key: self.config[key] for key in self.file_settings | self.overrides}


@dataclass(frozen=True)
class Run:
    """One row with one seed."""

    name: str
    seed: int
    directory: Path
    options: ExperimentOptions
    reader_options: ReaderOptions  # reversed for a reverse row
    settings: SystemSettings
    setup: RunSetup
    texts: EvaluationTexts


@dataclass(frozen=True)
class ExperimentPlan:
    pending_runs: list[Run]
    train_sample: dict[str, list[str]]


def plan_experiment(experiment: ExperimentConfig, options: ExperimentOptions) -> ExperimentPlan:
    """Validate every row, the data and the stored results before anything is trained."""
    results = {
        system.name: load_finished_results(options.output_directory / system.directory_name)
        for system in experiment.rows
    }
    snapshot = _select_snapshot([result for by_directory in results.values() for result in by_directory.values()])
    settings = {system.name: _resolve_settings(system, options.overrides, snapshot) for system in experiment.rows}
    data = read_experiment_data(options.train, options.dev, options.test, options.reader_options)
    texts = EvaluationTexts(dev=data.dev, test=data.test)

    runs = []
    for system in experiment.rows:
        system_settings = settings[system.name]
        reader_options = options.reader_options
        if system.direction == "reverse":
            reader_options = reverse_reader_options(reader_options, [*options.train, options.dev])
        setup = RunSetup(
            source=reader_options.source,
            target=reader_options.target,
            max_steps=options.max_steps,
            data=data.digest,
            recipe=system_settings.builtin_recipe_name,
            user_settings=system_settings.user_settings,
            config=system_settings.config,
            snapshot=snapshot,
        )
        for directory, result in results[system.name].items():
            check_setup(directory, result.setup, setup)
        if system.name not in options.selected_names:
            continue
        for seed in range(1, min(options.seed_count, system.seeds or options.seed_count) + 1):
            directory = get_run_directory(options.output_directory / system.directory_name, seed)
            if directory not in results[system.name]:
                runs.append(Run(system.name, seed, directory, options, reader_options, system_settings, setup, texts))
    runs.sort(key=lambda run: run.seed)  # every row gets one result before any gets a second
    _log_recipe_changes(runs, snapshot)
    return ExperimentPlan(runs, data.train_sample)


def _select_snapshot(results: list[RunResult]) -> RecipeSnapshot:
    """An experiment keeps the recipes and defaults of its first result."""
    return results[0].setup.snapshot if results else take_recipe_snapshot()


def _resolve_settings(system: SystemConfig, overrides: FlatConfig, snapshot: RecipeSnapshot) -> SystemSettings:
    overrides = overrides | system.settings
    try:
        builtin_recipe_name, file_settings = split_recipe(system.recipe)
        recipe_settings = snapshot.get_recipe_settings(builtin_recipe_name) | file_settings
        changed_defaults = snapshot.get_changed_defaults()
        config = build_config(changed_defaults | recipe_settings | overrides)
    except UserError as error:
        raise UserError(f"Row {system.name!r}: {error}") from error
    # Under `autosize`, a frozen default would override the computed value. The report names any resulting difference.
    if not config.autosize:
        recipe_settings = changed_defaults | recipe_settings
    return SystemSettings(builtin_recipe_name, recipe_settings, file_settings, overrides, dump_config(config))


def _log_recipe_changes(runs: list[Run], snapshot: RecipeSnapshot) -> None:
    current = take_recipe_snapshot()
    for recipe_name in dict.fromkeys(run.settings.builtin_recipe_name for run in runs):
        differences = find_differences(
            current.defaults | snapshot.defaults | snapshot.get_recipe_settings(recipe_name),
            current.defaults | current.get_recipe_settings(recipe_name),
        )
        if differences:
            logger.warning(
                f"Built-in settings have changed since this experiment began: {format_differences(differences)}. "
                "Its remaining runs use the stored values. Use another --out for the current ones."
            )
