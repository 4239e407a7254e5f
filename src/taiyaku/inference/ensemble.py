"""An inference backend whose next-token probabilities are the mean of several models'."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import DecodingOptions, GenerationRequest, Hypothesis, TokenScores
from taiyaku.inference.batching import map_pair_batches
from taiyaku.inference.incremental_decoder import average_distributions
from taiyaku.inference.torch_backend import TorchBackend, split_token_scores
from taiyaku.inference.torch_search import TorchSearch
from taiyaku.kernels.linear import linear
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds
from taiyaku.utils.errors import UserError

MAX_CHUNK_LOGIT_COUNT = 2**22


class EnsembleBackend:
    """The members may differ in architecture. Messages number them from 1."""

    is_thread_safe = False

    def __init__(self, members: Sequence[TorchBackend]) -> None:
        if not members:
            raise UserError("An ensemble needs at least one model.")
        self.members = list(members)
        self.artifacts = members[0].artifacts
        self.device = members[0].model.device
        for number, member in enumerate(members[1:], start=2):
            _check_tokenizers(member.artifacts, self.artifacts, number)
            if member.model.device != self.device:
                raise UserError(f"Ensemble model {number} is on {member.model.device}, but model 1 on {self.device}.")
        self.search = TorchSearch([(member.model, member.artifacts) for member in members])

    def generate(self, requests: Sequence[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        for language_pair in {request.language_pair for request in requests}:
            self._check_language_pair(language_pair)
        return self.search.generate(requests, options)

    def score_tokens(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[TokenScores]:
        self._check_language_pair(language_pair)
        special_tokens = self.artifacts.special_tokens
        chunk_size = max(1, MAX_CHUNK_LOGIT_COUNT // self.artifacts.vocab_sizes[language_pair.target])
        models = [member.model for member in self.members]
        projections = [model.get_output_projection(language_pair.target) for model in models]

        def score_batch(source_ids_BS: torch.Tensor, target_ids_BT: torch.Tensor) -> Iterable[TokenScores]:
            mask_BT = target_ids_BT != special_tokens.pad_id
            member_chunks = []
            for model in models:
                encoder_output = model.encode(language_pair, source_ids_BS)
                output = model.decode_teacher_forced(language_pair, encoder_output, target_ids_BT)
                member_chunks.append(output.hidden_states_NTD[mask_BT].split(chunk_size))
            target_log_probs = []
            max_log_probs = []
            for target_ids, *hidden_states in zip(
                target_ids_BT[mask_BT].split(chunk_size), *member_chunks, strict=True
            ):
                pairs = zip(hidden_states, projections, strict=True)
                log_probs = average_distributions([linear(hidden, *projection) for hidden, projection in pairs])
                target_log_probs.append(log_probs.gather(1, target_ids[:, None])[:, 0])
                max_log_probs.append(log_probs.amax(1))
            return split_token_scores(torch.cat(target_log_probs), torch.cat(max_log_probs), mask_BT)

        return map_pair_batches(score_batch, sources, targets, special_tokens, self.device)

    def compute_attention(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[np.ndarray]:
        """Return the mean of the members' attention."""
        self._check_language_pair(language_pair)
        member_matrices = [member.compute_attention(sources, targets, language_pair) for member in self.members]
        return [np.mean(matrices, axis=0) for matrices in zip(*member_matrices, strict=True)]

    def _check_language_pair(self, language_pair: LanguagePair) -> None:
        for number, member in enumerate(self.members, start=1):
            if language_pair not in member.artifacts.language_pairs:
                source, target = language_pair
                raise UserError(f"Ensemble model {number} does not translate from {source} to {target}.")


def _check_tokenizers(artifacts: ModelArtifacts, first_artifacts: ModelArtifacts, number: int) -> None:
    for language in first_artifacts.language_pair:
        tokenizer = artifacts.tokenizers.get(language)
        if tokenizer is None:
            raise UserError(f"Ensemble model {number} does not have the language {language}, which model 1 has.")
        if tokenizer.to_bytes() != first_artifacts.tokenizers[language].to_bytes():
            raise UserError(
                f"Ensemble model {number} has a different {language} tokenizer than model 1. The models of an ensemble "
                "need identical tokenizers: train them on the same data with the same data.* settings, or fine-tune "
                "them from one model."
            )
