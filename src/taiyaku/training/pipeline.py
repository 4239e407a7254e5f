"""A training run from start to end: resolve the config, prepare data, build the model, fit, select, calibrate, save."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import NamedTuple

import numpy as np
import torch

from taiyaku.artifacts.loading import build_model, load_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.artifacts.storage import load_assets, save_assets, save_weights
from taiyaku.config.schema import Config
from taiyaku.data.sequences import EncodedCorpus
from taiyaku.interop.loading import load_named_model
from taiyaku.models.lexicon_training import train_lexicon
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import TextPair
from taiyaku.text.strings import prepare_training_pair
from taiyaku.training.autosize import (
    MAX_CHECKPOINT_DEV_PAIRS,
    MIN_EPOCHS,
    MIN_PRESET_EPOCHS,
    compute_autosize_config,
    limit_warmup,
)
from taiyaku.training.checkpoint import TrainerState, TrainingData, load_training_data, save_training_data
from taiyaku.training.compact_model import CompactModel
from taiyaku.training.config_resolution import check_compatibility, check_mono_languages, resolve_config
from taiyaku.training.distributed import init_distributed
from taiyaku.training.dropped_pairs import check_dropped_path, write_dropped_pairs
from taiyaku.training.epochs import get_mono_ratio
from taiyaku.training.finalization import finalize_run
from taiyaku.training.fingerprint import check_run_fingerprint, compute_run_fingerprint, save_run_fingerprint
from taiyaku.training.initialization import initialize_from_lexicon
from taiyaku.training.objectives.custom import import_objective
from taiyaku.training.options import DataSources, TrainingOptions
from taiyaku.training.placeholder_examples import generate_placeholder_examples
from taiyaku.training.preprocessing import (
    MAX_DEV_PAIRS,
    CorpusStats,
    encode_corpus,
    encode_parallel,
    encode_rows,
    scan_corpus,
    train_tokenizers,
)
from taiyaku.training.run_directory import RunDirectory
from taiyaku.training.time_budget import MAX_CALIBRATION_PAIRS, TimeBudget
from taiyaku.training.trainer import StopCriteria, Trainer, WeightSaver
from taiyaku.training.vocabulary_extension import extend_tokenizers

logger = logging.getLogger(__name__)

MIN_RECOMMENDED_PAIRS = 20_000
CPU = torch.device("cpu")


class PreparedRun(NamedTuple):
    artifacts: ModelArtifacts
    model: Seq2SeqModel
    data: TrainingData


def _make_weight_saver(
    artifacts: ModelArtifacts, run_directory: RunDirectory, compact_model: CompactModel | None
) -> WeightSaver:
    def save_full_weights(weights: Mapping[str, torch.Tensor]) -> None:
        if compact_model:
            weights = compact_model.expand_weights(weights)
            save_assets(run_directory.path, artifacts)  # a rollback may have replaced them
        save_weights(run_directory.path, artifacts, weights)

    return save_full_weights


def run_training(options: TrainingOptions) -> tuple[ModelArtifacts, Seq2SeqModel]:
    """Train or resume in `options.output_directory`, and return the model that is saved there."""
    start_time = monotonic()
    run_directory = RunDirectory(options.output_directory)
    objective_reference = options.config_layers.objective_reference
    custom_objective = import_objective(objective_reference) if objective_reference else None
    with init_distributed(options.device) as context, ExitStack() as locks:
        artifacts, model, data = context.run_on_main_and_broadcast(lambda: prepare_run(options, run_directory, locks))
        compact_model = None
        if artifacts.origin:
            torch.manual_seed(options.seed)
            compact_model = CompactModel(artifacts, model, data)
        weight_saver = _make_weight_saver(artifacts, run_directory, compact_model)
        if compact_model:
            artifacts, model, data = PreparedRun(compact_model.artifacts, compact_model.model, compact_model.data)
        model.to(options.device)
        time_budget = None
        if options.max_minutes:
            deadline = start_time + 60 * options.max_minutes
            time_budget = TimeBudget(deadline, options.max_minutes, artifacts, data.dev_pairs)
        stop_criteria = StopCriteria(options.max_steps, time_budget)
        trainer = Trainer(
            artifacts, model, data, run_directory, context, options.seed, stop_criteria, weight_saver, custom_objective
        )

        state = trainer.state
        if trainer.is_finished and state.calibrated_step == state.step:
            if context.is_main_process:
                logger.info(f"{run_directory.path} has finished training.")
        else:
            trainer.fit(validate_first=options.pretrained_directory is not None)
            calibration_pair_count = MAX_CALIBRATION_PAIRS
            if time_budget:
                calibration_pair_count = time_budget.count_calibration_pairs(trainer.tokens_per_second)
            if context.is_main_process:
                finalize_run(options, data.dev_pairs, calibration_pair_count, state.best_step)
                _warn_if_undertrained(options, state)
                if not trainer.epoch_sampler.has_reached_mono_batches(state):
                    logger.warning(
                        f"Training ended before it used the --mono text, which joins after tasks.mono_delay="
                        f"{artifacts.config.tasks.mono_delay} epochs. Train for longer, or lower that setting."
                    )
            state.calibrated_step = state.step
            trainer.save_checkpoint()

        artifacts, model = context.run_on_main_and_broadcast(lambda: load_model(run_directory.path, CPU))
        return artifacts, model.to(options.device)


def prepare_run(options: TrainingOptions, run_directory: RunDirectory, locks: ExitStack) -> PreparedRun:
    """Lock the run directory until `locks` closes, and load or create all that training needs."""
    if options.dropped_path:
        check_dropped_path(options.dropped_path, options.data_sources, run_directory)
    pretrained_artifacts = None
    pretrained_model = None
    if options.pretrained_directory:
        pretrained_artifacts, pretrained_model = load_named_model(
            options.pretrained_directory, CPU, options.data_sources.language_pair
        )

    # A rollback to a checkpoint replaces the model's tokenizers and config, so such a run resumes from its own copy.
    has_origin = bool(pretrained_artifacts and pretrained_artifacts.origin)
    assets_directory = run_directory.checkpoint_directory if has_origin else run_directory.path
    if run_directory.training_data_path.exists():
        config = load_assets(assets_directory).config  # whatever the built-in recipe says now
    else:
        config = _resolve_and_check_config(options, pretrained_artifacts)
    fingerprint = compute_run_fingerprint(options, pretrained_artifacts, config)
    locks.enter_context(run_directory.acquire_lock())
    check_run_fingerprint(run_directory, fingerprint)

    if run_directory.training_data_path.exists():
        logger.info(f"Resuming the run in {run_directory.path}.")
        artifacts = replace(load_assets(assets_directory), calibrations={})
        data = load_training_data(run_directory.training_data_path, artifacts.language_pair)
        if options.dropped_path:  # the checkpoint holds only the kept pairs, so the reasons are computed again
            corpus_stats = _scan_corpus(options, config, pretrained_artifacts)
            _, drop_reasons = encode_parallel(options.data_sources, corpus_stats, artifacts.tokenizers, config.data)
    else:
        # Nothing is written until the data is prepared, so a corrected command can reuse the directory.
        artifacts, data, drop_reasons = _prepare_data(options, config, pretrained_artifacts)
        save_run_fingerprint(run_directory, fingerprint)
        for directory in {run_directory.path, assets_directory}:
            save_assets(directory, artifacts)
        save_training_data(run_directory.training_data_path, data)
    if options.dropped_path:
        write_dropped_pairs(options.dropped_path, options.data_sources, drop_reasons)

    if artifacts.origin and pretrained_model is not None:  # `CompactModel` builds the model to train from it
        return PreparedRun(artifacts, pretrained_model, data)
    torch.manual_seed(options.seed)
    model = build_model(artifacts)
    model_config = artifacts.config.model
    is_tied_transformer = model_config.architecture == "transformer" and model_config.tied_output
    if pretrained_model is not None:
        model.load_matching_weights(pretrained_model)
    elif is_tied_transformer and artifacts.lexicon and not run_directory.checkpoint_path.exists():
        initialize_from_lexicon(model, artifacts.lexicon, data.parallel)
    return PreparedRun(artifacts, model, data)


def _resolve_and_check_config(options: TrainingOptions, pretrained: ModelArtifacts | None) -> Config:
    language_pair = options.data_sources.language_pair
    config = resolve_config(options.config_layers, pretrained)
    check_mono_languages(config, language_pair, options.data_sources.mono)
    if pretrained and options.pretrained_directory:
        check_compatibility(config, language_pair, pretrained, options.pretrained_directory)
    return config


def _apply_autosize(
    options: TrainingOptions, config: Config, corpus_stats: CorpusStats, pretrained: ModelArtifacts | None
) -> Config:
    if not config.autosize:
        return config
    pair_count = min(corpus_stats.usable_count, config.data.max_pairs or corpus_stats.usable_count)
    pretrained_width = pretrained.config.model.width if pretrained else None
    settings = compute_autosize_config(
        pair_count,
        corpus_stats.sample,
        options.device,
        options.max_minutes,
        pretrained_width,
        bool(pretrained and pretrained.origin),
        _compute_mono_ratio(options.data_sources, config, pair_count),
        bool(pretrained and pretrained.language_pair.reversed() in pretrained.language_pairs),
    )
    layers = options.config_layers
    # Back-translation is only as good as the reverse direction, so that trains on every pair.
    if options.data_sources.mono and config.tasks.reverse and "tasks.reverse" not in layers.user_keys:
        layers = replace(layers, overrides=layers.overrides | {"tasks.reverse": 1.0})
    return resolve_config(layers, pretrained, settings)


def _compute_mono_ratio(data_sources: DataSources, config: Config, pair_count: int) -> float:
    """Return the number of monolingual lines that an epoch has for each pair."""
    line_count = 0
    for language in data_sources.mono:
        max_line_count = pair_count * get_mono_ratio(config.tasks, language == data_sources.language_pair.target)
        line_count += sum(1 for _ in islice(data_sources.read_mono_lines(language), int(max_line_count)))
    return line_count / pair_count


def _scan_corpus(options: TrainingOptions, config: Config, pretrained: ModelArtifacts | None) -> CorpusStats:
    max_dev_pairs = MAX_CHECKPOINT_DEV_PAIRS[options.device.type] if pretrained and pretrained.origin else MAX_DEV_PAIRS
    return scan_corpus(options.data_sources, config, max_dev_pairs)


def _prepare_data(
    options: TrainingOptions, requested_config: Config, pretrained: ModelArtifacts | None
) -> tuple[ModelArtifacts, TrainingData, np.ndarray]:
    """The array has each training pair's `DropReason`."""
    data_sources = options.data_sources
    language_pair = data_sources.language_pair
    corpus_stats = _scan_corpus(options, requested_config, pretrained)
    config = _apply_autosize(options, requested_config, corpus_stats, pretrained)
    if pretrained:
        tokenizers = {language: pretrained.tokenizers[language] for language in language_pair}
        tokenizers = extend_tokenizers(tokenizers, language_pair, _prepare_sample(corpus_stats, config))
    else:
        tokenizers = train_tokenizers(data_sources, corpus_stats, config.data)
    parallel, mono, drop_reasons = encode_corpus(data_sources, corpus_stats, tokenizers, config.data)
    if not pretrained and corpus_stats.usable_count < MIN_RECOMMENDED_PAIRS:
        logger.info("  On real text, a model from scratch needs far more pairs. To adapt a trained one, use --from.")
    if pretrained and "optimizer.warmup" not in options.config_layers.user_keys:
        config = limit_warmup(config, parallel[language_pair.target], options.max_steps)

    artifacts = ModelArtifacts(config, language_pair, tokenizers, lexicon=None, calibrations={})
    if pretrained:
        artifacts = replace(artifacts, prompts=pretrained.prompts, origin=pretrained.origin)
    lexicon = train_lexicon(parallel, artifacts.vocab_sizes, language_pair, artifacts.special_tokens, options.device)
    if pretrained and pretrained.lexicon:
        lexicon = lexicon.merge_with(pretrained.lexicon)
    artifacts = replace(artifacts, lexicon=lexicon)
    parallel = _add_placeholder_examples(parallel, artifacts, corpus_stats)
    return artifacts, TrainingData(parallel, mono, corpus_stats.dev_pairs), drop_reasons


def _prepare_sample(corpus_stats: CorpusStats, config: Config) -> Iterator[TextPair]:
    return (prepare_training_pair(source, target, config.data) for source, target in corpus_stats.sample)


def _add_placeholder_examples(
    corpus: EncodedCorpus, artifacts: ModelArtifacts, corpus_stats: CorpusStats
) -> EncodedCorpus:
    config = artifacts.config.data
    language_pair = artifacts.language_pair
    example_count = int(config.slot_examples * len(corpus[language_pair.source]))
    if not (example_count and artifacts.lexicon and artifacts.special_tokens.placeholder_ids):
        return corpus
    pairs = generate_placeholder_examples(
        _prepare_sample(corpus_stats, artifacts.config), language_pair, artifacts.tokenizers, artifacts.lexicon
    )
    examples, _ = encode_rows(islice(pairs, example_count), artifacts.tokenizers, config.max_length)
    return {language: sequences + examples[language] for language, sequences in corpus.items()}


def _warn_if_undertrained(options: TrainingOptions, state: TrainerState) -> None:
    has_timed_out = state.time_budget_fraction >= 1
    if options.max_minutes and has_timed_out and state.epoch < MIN_PRESET_EPOCHS and not options.pretrained_directory:
        logger.warning(
            f"The model is undertrained: --max-minutes {options.max_minutes:g} allowed {max(0, state.epoch)} full "
            f"epochs, and a model from scratch needs about {MIN_EPOCHS}. Raise it, or use --from."
        )
