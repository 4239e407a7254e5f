"""Batches generation requests, and searches or samples with one torch model or an ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, chain
from operator import attrgetter

from torch import Tensor, nn
from torch.nn.functional import pad

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.data.batching import pad_sequences
from taiyaku.inference.backend import DecodingOptions, GenerationRequest, Hypothesis, map_language_pairs
from taiyaku.inference.batching import get_search_batch_size, map_batches
from taiyaku.inference.beam_search import BeamSearch
from taiyaku.inference.candidates import SearchVocabulary
from taiyaku.inference.constraints import get_offered_ids
from taiyaku.inference.incremental_decoder import EnsembleDecoder, IncrementalDecoder, TorchIncrementalDecoder
from taiyaku.inference.logits_processors import TensorFactory
from taiyaku.inference.sampling import Sampler
from taiyaku.inference.search_loop import round_to_power_of_two, run_search
from taiyaku.inference.step_graphs import StepGraphCache
from taiyaku.kernels.output_layer import pad_vocabulary
from taiyaku.models.interfaces import EncoderOutput
from taiyaku.models.seq2seq import Seq2SeqModel


class TorchSearch:
    """`members` are on one device and have the same tokenizers."""

    def __init__(self, members: Sequence[tuple[Seq2SeqModel, ModelArtifacts]]) -> None:
        self.models = [model for model, _ in members]
        self.configs = [artifacts.config.model for _, artifacts in members]
        _, self.artifacts = members[0]
        self.device = self.models[0].device
        self.graphs = StepGraphCache.for_device(self.device) if self.device.type == "cuda" else None
        self._padded_projections: dict[int, tuple[Tensor, Tensor]] = {}

    def generate(self, requests: Sequence[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        return map_language_pairs(lambda group: self._generate_for_pair(group, options), requests)

    def _generate_for_pair(self, requests: list[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        """Each sample is searched as a sentence of its own."""
        language_pair = requests[0].language_pair
        sample_count = 1
        if options.sampling:
            sample_count = options.sampling.sample_count
            options = replace(options, beam_size=1)
        special_tokens = self.artifacts.special_tokens
        vocabulary = SearchVocabulary(
            start_id=self.models[0].get_start_id(language_pair),
            eos_id=special_tokens.eos_id,
            offered_ids=get_offered_ids(self.artifacts, language_pair),
            reserved_ids=special_tokens.reserved_ids,
        )
        factory = TensorFactory(self.device, round_to_power_of_two if self.graphs else int)

        def search_batch(indices: list[int]) -> list[list[Hypothesis]]:
            batch = [requests[index // sample_count] for index in indices]
            sampler = None
            if options.sampling:
                sampler = Sampler.from_requests(
                    batch, [index % sample_count for index in indices], options.sampling, factory
                )
            decoder = self._start_decoder(batch, options.beam_size)
            return run_search(BeamSearch.start(decoder, batch, options, vocabulary, factory, sampler), self.graphs)

        vocab_size = self.artifacts.vocab_sizes[language_pair.target]
        batch_size = options.batch_size or get_search_batch_size(self.device, self.configs, vocab_size, options)
        lengths = [len(request.source_ids) for request in requests for _ in range(sample_count)]
        results = map_batches(search_batch, lengths, self.device, batch_size)
        return [
            sorted(chain(*group), key=attrgetter("score"), reverse=True) for group in batched(results, sample_count)
        ]

    def _start_decoder(self, requests: list[GenerationRequest], beam_size: int) -> IncrementalDecoder:
        language_pair = requests[0].language_pair
        sources = [request.source_ids for request in requests]
        source_ids_BS = pad_sequences(sources, self.artifacts.special_tokens, self.device)
        decoders: list[IncrementalDecoder] = []
        for model in self.models:
            encoder_output = model.encode(language_pair, source_ids_BS)
            projection = model.get_output_projection(language_pair.target)
            if self.graphs:
                encoder_output = _pad_to_bucket(encoder_output)
                projection = self._get_padded_projection(*projection)
            decoders.append(TorchIncrementalDecoder.start(model, language_pair, encoder_output, projection, beam_size))
        return decoders[0] if len(decoders) == 1 else EnsembleDecoder(decoders)

    def _get_padded_projection(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The results are parameters, which all graphs share instead of copying."""
        if id(bias) not in self._padded_projections:
            padded_weight, padded_bias = pad_vocabulary(weight, bias)
            self._padded_projections[id(bias)] = (
                nn.Parameter(padded_weight, requires_grad=False),
                nn.Parameter(padded_bias, requires_grad=False),
            )
        return self._padded_projections[id(bias)]


def _pad_to_bucket(output: EncoderOutput) -> EncoderOutput:
    source_length = output.mask_BS.size(1)
    padding = round_to_power_of_two(source_length) - source_length
    hidden_states_BSD = pad(output.hidden_states_BSD, (0, 0, 0, padding))
    return EncoderOutput(hidden_states_BSD, pad(output.mask_BS, (0, padding)), output.final_state)
