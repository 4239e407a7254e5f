"""The inference backend that runs a `Seq2SeqModel` in torch, on a CPU or a GPU."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.data.batching import pad_sequences
from taiyaku.inference.backend import DecodingOptions, GenerationRequest, Hypothesis, TokenScores
from taiyaku.inference.batching import map_batches, map_pair_batches
from taiyaku.inference.casting import choose_inference_dtype, prepare_for_inference
from taiyaku.inference.torch_search import TorchSearch
from taiyaku.kernels.output_layer import compute_log_probs
from taiyaku.models.interfaces import DecoderOutput
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import TokenIds


class TorchBackend:
    """Search is exact: it ignores `shortlist_size` and `prune_threshold`.

    `dtype` defaults to half precision on a GPU. `model` is never modified, but the backend may hold copies of its
    weights, so make a new backend after they change.
    """

    is_thread_safe = False

    def __init__(self, model: Seq2SeqModel, artifacts: ModelArtifacts, dtype: torch.dtype | None = None) -> None:
        self.dtype = dtype or choose_inference_dtype(model, artifacts.config.model)
        self.model = prepare_for_inference(model, self.dtype)
        self.artifacts = artifacts
        self.search = TorchSearch([(self.model, artifacts)])

    def generate(self, requests: Sequence[GenerationRequest], options: DecodingOptions) -> list[list[Hypothesis]]:
        return self.search.generate(requests, options)

    def score_tokens(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[TokenScores]:
        weight, bias = self.model.get_output_projection(language_pair.target)

        def read_scores(target_ids_BT: Tensor, output: DecoderOutput) -> Iterable[TokenScores]:
            mask_BT = target_ids_BT != self.artifacts.special_tokens.pad_id
            scores = compute_log_probs(output.hidden_states_NTD[mask_BT], weight, bias, target_ids_BT[mask_BT])
            return split_token_scores(*scores, mask_BT)

        return self._run_teacher_forced(sources, targets, language_pair, read_scores)

    def predict_tokens(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[np.ndarray]:
        """Return the most probable token id at each target position and at EOS, under teacher forcing."""
        weight, bias = self.model.get_output_projection(language_pair.target)

        def read_predictions(target_ids_BT: Tensor, output: DecoderOutput) -> list[np.ndarray]:
            mask_BT = target_ids_BT != self.artifacts.special_tokens.pad_id
            sentences = output.hidden_states_NTD[mask_BT].split(mask_BT.sum(1).tolist())
            return [torch.addmm(bias, hidden_states, weight.mT).argmax(1).cpu().numpy() for hidden_states in sentences]

        return self._run_teacher_forced(sources, targets, language_pair, read_predictions)

    def compute_attention(self, sources: TokenIds, targets: TokenIds, language_pair: LanguagePair) -> list[np.ndarray]:
        shapes = [(len(target), len(source)) for source, target in zip(sources, targets, strict=True)]
        if not language_pair.is_translation:  # an autoencoder has no attention
            return [np.eye(*shape) for shape in shapes]

        def read_attention(target_ids_BT: Tensor, output: DecoderOutput) -> np.ndarray:
            assert output.attention_NTS is not None
            return output.attention_NTS.float().cpu().numpy()

        matrices = self._run_teacher_forced(sources, targets, language_pair, read_attention, return_attention=True)
        return [matrix[:rows, :columns] for matrix, (rows, columns) in zip(matrices, shapes, strict=True)]

    def embed_sentences(self, sentences: TokenIds, language_pair: LanguagePair) -> np.ndarray:
        """Return unit vectors: a recurrent encoder's top final state, or the mean of a Transformer's states."""

        def embed_batch(indices: list[int]) -> np.ndarray:
            batch = [sentences[index] for index in indices]
            source_ids_BS = pad_sequences(batch, self.artifacts.special_tokens, self.model.device)
            output = self.model.encode(language_pair, source_ids_BS)
            if output.final_state:
                top_hidden_state = output.final_state[-2]
                return normalize(top_hidden_state.float()).cpu().numpy()
            return normalize((output.hidden_states_BSD.float() * output.mask_BS[:, :, None]).sum(1)).cpu().numpy()

        vectors = map_batches(embed_batch, list(map(len, sentences)), self.model.device)
        return np.array(vectors, np.float32).reshape(-1, self.artifacts.config.model.width)

    def _run_teacher_forced[Result](
        self,
        sources: TokenIds,
        targets: TokenIds,
        language_pair: LanguagePair,
        read_output: Callable[[Tensor, DecoderOutput], Iterable[Result]],
        return_attention: bool = False,
    ) -> list[Result]:
        """`read_output` takes a batch's padded target ids and decoder output, and returns one result per pair."""

        def decode_batch(source_ids_BS: Tensor, target_ids_BT: Tensor) -> Iterable[Result]:
            encoder_output = self.model.encode(language_pair, source_ids_BS)
            output = self.model.decode_teacher_forced(language_pair, encoder_output, target_ids_BT, return_attention)
            return read_output(target_ids_BT, output)

        return map_pair_batches(decode_batch, sources, targets, self.artifacts.special_tokens, self.model.device)


def split_token_scores(log_probs: Tensor, max_log_probs: Tensor, mask_BT: Tensor) -> list[TokenScores]:
    """Split the values of the tokens in `mask_BT` by sentence."""
    log_prob_array = log_probs.cpu().numpy()
    max_log_prob_array = max_log_probs.cpu().numpy()
    spans = pairwise([0, *mask_BT.sum(1).cumsum(0).tolist()])
    return [TokenScores(log_prob_array[start:end], max_log_prob_array[start:end]) for start, end in spans]
