"""The inference backend that runs a traced program in int8."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.schema import MAX_BEAM_SIZE
from taiyaku.inference.backend import (
    MAX_GUIDE_CONTEXT,
    DecodingOptions,
    GenerationRequest,
    Guide,
    Hypothesis,
    TokenScores,
    map_language_pairs,
)
from taiyaku.inference.compiled.job import Job
from taiyaku.inference.compiled.layout import MAX_POSITIONS, MAX_ROWS
from taiyaku.inference.compiled.network import WeightBinder
from taiyaku.inference.compiled.program import Program, load_program
from taiyaku.inference.compiled.scheduler import Scheduler
from taiyaku.inference.constraints import PLACEHOLDER_SCORE_BIAS, get_free_repeats, get_offered_ids
from taiyaku.inference.shortlist import get_common_ids, get_extra_ids
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import Prompt, TokenIds
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.models.seq2seq import Seq2SeqModel

TARGET_NODE_BLOCK_SIZE = 16384


class CompiledBackend:
    """`get_network` is called only to trace a program that is not cached, so that torch is not imported otherwise."""

    is_thread_safe = True

    def __init__(
        self, artifacts: ModelArtifacts, weights: Mapping[str, np.ndarray], get_network: Callable[[], "Seq2SeqModel"]
    ) -> None:
        self.artifacts = artifacts
        self._get_network = get_network
        self._binder = WeightBinder(weights)
        self._lock = threading.RLock()
        self._programs: dict[LanguagePair, Program] = {}
        self._schedulers: dict[tuple[LanguagePair, int, int], Scheduler] = {}

    def get_program(self, language_pair: LanguagePair) -> Program:
        def trace_program() -> Program:
            from taiyaku.inference.compiled.tracer import trace_model

            return trace_model(self._get_network(), language_pair)

        with self._lock:
            if language_pair not in self._programs:
                artifacts = self.artifacts
                config = artifacts.config
                key = (config.model, config.tasks, config.adversarial, artifacts.language_pair, artifacts.vocab_sizes)
                self._programs[language_pair] = load_program(repr((key, language_pair)), trace_program)
            return self._programs[language_pair]

    def generate(self, requests: Sequence[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        if options.sampling or not 1 <= options.beam_size <= MAX_BEAM_SIZE:
            raise ValueError(f"options must have no sampling and a beam_size from 1 to {MAX_BEAM_SIZE}, got {options}.")
        return map_language_pairs(lambda group: self._generate_for_pair(group, options), requests)

    def _generate_for_pair(self, requests: list[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        language_pair = requests[0].language_pair
        vocab_size = self.artifacts.vocab_sizes[language_pair.target]
        job = self._create_job([request.source_ids for request in requests], [[]] * len(requests), language_pair)
        sentences = job.sentences
        sentences["beam_size"] = options.beam_size
        sentences["min_hypothesis_count"] = options.min_hypothesis_count
        sentences["length_penalty"] = options.length_penalty
        sentences["prune_threshold"] = options.prune_threshold
        sentences["min_search_length"] = [request.min_search_length for request in requests]
        max_length = MAX_POSITIONS - len(self._get_prompt(language_pair).target_ids) - 1
        sentences["max_length"] = [min(request.max_length, max_length) for request in requests]
        sentences["reserved_node_count"] += options.beam_size * (sentences["max_length"] + 1)
        if options.repeat_penalty:
            sentences["repeat_penalty"] = options.repeat_penalty
            sentences["free_repeats"] = [get_free_repeats(request, options) for request in requests]
        if options.banned_ids:
            job.set_sequences("banned_ids", [options.banned_ids] * len(requests), vocab_size)
        _set_constraints(job, requests, vocab_size)
        shortlist_size = options.shortlist_size if self.artifacts.lexicon else 0
        scheduler = self._get_scheduler(job, language_pair, shortlist_size)
        if shortlist_size:
            extra_ids = get_extra_ids(self.artifacts, requests, scheduler.network.output_layer.common_ids)
            job.set_sequences("extra_ids", extra_ids, vocab_size)
        scheduler.run_job(job)
        for hypotheses in job.hypotheses:
            if not hypotheses or math.isnan(hypotheses[0].score):
                raise UserError("The model's probabilities are not finite, so its weights are damaged or diverged.")
            hypotheses.sort(key=lambda hypothesis: -hypothesis.score)
        return job.hypotheses

    def score_tokens(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[TokenScores]:
        job, scores = self._create_scoring_job(sources, targets, language_pair)
        self._get_scheduler(job, language_pair).run_job(job)
        return [TokenScores(*sentence_scores) for sentence_scores in scores]

    def compute_attention(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[np.ndarray]:
        if not language_pair.is_translation:  # an autoencoder has no attention
            return [np.eye(len(target), len(source)) for source, target in zip(sources, targets, strict=True)]
        job, _ = self._create_scoring_job(sources, targets, language_pair)
        shapes = job.sentences[["forced_ids_count", "source_ids_count"]].tolist()
        totals = [np.zeros(shape, np.float32) for shape in shapes]
        job.set_buffers("attention", totals)
        self._get_scheduler(job, language_pair).run_job(job)
        source_offset, target_offset = map(len, self._get_prompt(language_pair))
        return [(total / total.sum(1, keepdims=True))[target_offset:-1, source_offset:-1] for total in totals]

    def _get_prompt(self, language_pair: LanguagePair) -> Prompt:
        return self.artifacts.prompts.get(language_pair, Prompt())

    def _create_job(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> Job:
        special_tokens = self.artifacts.special_tokens
        prompt = self._get_prompt(language_pair)
        source_vocab_size, target_vocab_size = (self.artifacts.vocab_sizes[language] for language in language_pair)
        source_ids = [[*prompt.source_ids, *ids, special_tokens.eos_id] for ids in sources]
        forced_ids = [[special_tokens.bos_id, *prompt.target_ids, *ids] for ids in targets]
        job = Job(len(sources))
        job.set_sequences("source_ids", source_ids, source_vocab_size, MAX_ROWS)
        job.set_sequences("forced_ids", forced_ids, target_vocab_size, MAX_POSITIONS)
        job.sentences["reserved_node_count"] = job.sentences["forced_ids_count"]
        return job

    def _create_scoring_job(
        self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair
    ) -> tuple[Job, list[np.ndarray]]:
        job = self._create_job(sources, targets, language_pair)
        label_ids = [[*ids, self.artifacts.special_tokens.eos_id] for ids in targets]
        job.set_sequences("label_ids", label_ids, self.artifacts.vocab_sizes[language_pair.target])
        scores = [np.empty((2, len(ids)), np.float32) for ids in label_ids]
        job.set_buffers("token_scores", scores)
        return job, scores

    def _get_scheduler(self, job: Job, language_pair: LanguagePair, shortlist_size: int = 0) -> Scheduler:
        # A very wide beam gets workspaces of its own.
        max_reservation = int(job.sentences["reserved_node_count"].max(initial=0))
        node_count = (max_reservation // TARGET_NODE_BLOCK_SIZE + 1) * TARGET_NODE_BLOCK_SIZE
        key = (language_pair, shortlist_size, node_count)
        with self._lock:
            if key not in self._schedulers:
                program = self.get_program(language_pair)
                output_layer = self._binder.bind_output_layer(
                    program,
                    get_common_ids(self.artifacts, language_pair, shortlist_size),
                    self.artifacts.special_tokens.reserved_ids,
                    get_offered_ids(self.artifacts, language_pair),
                )
                self._schedulers[key] = Scheduler(program, self._binder, output_layer, node_count)
            return self._schedulers[key]


def _set_constraints(job: Job, requests: Sequence[GenerationRequest], vocab_size: int) -> None:
    if any(request.required_counts for request in requests):
        placeholder_ids = [
            [token_id for token_id, count in sorted(request.required_counts.items()) for _ in range(count)]
            for request in requests
        ]
        job.set_sequences("placeholder_ids", placeholder_ids, vocab_size)
        # A hypothesis that has yet to emit a placeholder is lower by its bias, and must not be pruned for that.
        job.sentences["prune_threshold"] += PLACEHOLDER_SCORE_BIAS * (job.sentences["placeholder_ids_count"] > 0)
    if any(request.biased_phrases for request in requests):
        phrase_lists = [request.biased_phrases for request in requests]
        job.set_sequences("phrase_ids", [list(chain(*phrases)) for phrases in phrase_lists], vocab_size)
        job.set_sequences("phrase_lengths", [list(map(len, phrases)) for phrases in phrase_lists], 1 << 31)
    if any(request.guide for request in requests):
        guides = [request.guide or Guide([], np.zeros(0)) for request in requests]
        job.sentences["prune_threshold"][[guide.is_close for guide in guides]] = np.inf
        job.set_sequences("guide_ids", [guide.ids for guide in guides], vocab_size)
        biases = [guide.biases.reshape(len(guide.ids), MAX_GUIDE_CONTEXT + 1) for guide in guides]
        job.set_buffers("guide_biases", [np.ascontiguousarray(array, np.float32) for array in biases])
