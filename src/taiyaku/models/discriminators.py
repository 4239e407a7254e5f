"""D(s, t): the logit that t is a human translation of s.

A discriminator takes t as embeddings, so that t can be token ids (`embed_tokens`) or the generator's relaxed samples
(`embed_soft_tokens`). Several batches of translations of the same sources may be concatenated, giving N rows.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, softplus

from taiyaku.config.schema import ModelConfig
from taiyaku.models.layers import Dropout, Embedding, Linear
from taiyaku.models.lexicon import Lexicon
from taiyaku.models.lstm import LstmLayer, LstmState
from taiyaku.text.languages import LanguagePair

CONTEXT_SIZE = 3  # a token and its two neighbours
SUM_POOLING_DIVISOR = 8


class Discriminator(nn.Module):
    frequency_ranks: Tensor  # of the target tokens, for corrupting references

    def __init__(
        self,
        config: ModelConfig,
        language_pair: LanguagePair,
        vocab_sizes: Mapping[str, int],
        pad_id: int,
        lexicon: Lexicon,
    ) -> None:
        super().__init__()
        self.pad_id = pad_id
        embedding_size = self._get_embedding_size(config)
        self.source_embedding = Embedding(vocab_sizes[language_pair.source], embedding_size)
        self.target_embedding = Embedding(vocab_sizes[language_pair.target], embedding_size)
        self.dropout = Dropout(config.dropout)
        self._register_table("frequency_ranks", lexicon.get_frequency_ranks(language_pair.target))
        self._build_layers(config, language_pair, lexicon)

    def embed_tokens(self, source_ids_BS: Tensor, target_ids_BT: Tensor) -> Tensor:
        return self.target_embedding(target_ids_BT)

    def embed_soft_tokens(self, source_ids_BS: Tensor, target_ids_BTK: Tensor, weights_BTK: Tensor) -> Tensor:
        """Return the expected embedding under a sparse distribution over K tokens at each position."""
        embeddings = self.embed_tokens(source_ids_BS, target_ids_BTK.flatten(1))
        embeddings_BTKD = embeddings.unflatten(1, target_ids_BTK.shape[1:])
        return (weights_BTK.to(embeddings.dtype)[:, :, None] @ embeddings_BTKD)[:, :, 0]

    def forward(self, source_ids_BS: Tensor, target_NTD: Tensor, target_mask_NT: Tensor) -> Tensor:
        raise NotImplementedError

    def _get_embedding_size(self, config: ModelConfig) -> int:
        return config.width

    def _build_layers(self, config: ModelConfig, language_pair: LanguagePair, lexicon: Lexicon) -> None:
        raise NotImplementedError

    def _register_table(self, name: str, table: np.ndarray) -> None:
        """Tables derive from the lexicon, so they are not stored with the weights."""
        self.register_buffer(name, torch.from_numpy(table), persistent=False)


class LstmDiscriminator(Discriminator):
    """That of Shirai et al. (2018): one LSTM reads s, and its final state initializes another that reads t."""

    def _build_layers(self, config: ModelConfig, language_pair: LanguagePair, lexicon: Lexicon) -> None:
        self.source_lstm = LstmLayer(config.width, config.width)
        self.target_lstm = LstmLayer(config.width, config.width)
        self.classifier = Linear(config.width, 1)

    def forward(self, source_ids_BS: Tensor, target_NTD: Tensor, target_mask_NT: Tensor) -> Tensor:
        source_BSD = self.dropout(self.source_embedding(source_ids_BS))
        _, source_state = self.source_lstm(source_BSD, (source_ids_BS != self.pad_id).sum(1))
        copy_count = len(target_NTD) // len(source_ids_BS)
        initial_state = LstmState(source_state.hidden.repeat(copy_count, 1), source_state.cell.repeat(copy_count, 1))
        _, final_state = self.target_lstm(self.dropout(target_NTD), target_mask_NT.sum(1), initial_state)
        return self.classifier(self.dropout(final_state.hidden))[:, 0].float()


class ConvolutionalDiscriminator(Discriminator):
    """Compares each n-gram with its nearest match in the other sentence, and in its own."""

    def _build_layers(self, config: ModelConfig, language_pair: LanguagePair, lexicon: Lexicon) -> None:
        width = config.width
        self.convolutions = nn.ModuleList(Linear(CONTEXT_SIZE * width, width) for _ in language_pair)
        self.comparisons = nn.ModuleList(Linear(3 * width, width) for _ in range(3))
        self.classifier = nn.Sequential(Linear(6 * width, width), nn.ReLU(), Linear(width, 1))

    def forward(self, source_ids_BS: Tensor, target_NTD: Tensor, target_mask_NT: Tensor) -> Tensor:
        source_convolution, target_convolution = self.convolutions
        copy_count = len(target_NTD) // len(source_ids_BS)
        source_mask_BS = source_ids_BS != self.pad_id
        source_mask_NS = source_mask_BS.repeat(copy_count, 1)
        source_BSD = self._encode_ngrams(source_convolution, self.source_embedding(source_ids_BS), source_mask_BS)
        source_NSD = source_BSD.repeat(copy_count, 1, 1)
        target_NTD = self._encode_ngrams(target_convolution, target_NTD, target_mask_NT)

        is_same_position_TT = torch.eye(target_mask_NT.size(1), dtype=torch.bool, device=target_mask_NT.device)
        comparison_inputs = [
            (source_NSD, source_mask_NS, target_NTD, target_mask_NT[:, None]),  # omissions
            (target_NTD, target_mask_NT, source_NSD, source_mask_NS[:, None]),  # additions
            (target_NTD, target_mask_NT, target_NTD, target_mask_NT[:, None] & ~is_same_position_TT),  # repetitions
        ]
        pooled_features = []
        for comparison, (queries, query_mask, keys, key_mask) in zip(self.comparisons, comparison_inputs, strict=True):
            scores = (queries @ keys.mT * queries.size(2) ** -0.5).masked_fill(~key_mask, -1e4)
            matches = (scores.softmax(2) * key_mask) @ keys
            features = comparison(torch.cat([queries, matches, queries * matches], dim=2)).relu()
            pooled_features += _pool_features(features * query_mask[:, :, None])
        return self.classifier(torch.cat(pooled_features, dim=1))[:, 0].float()

    def _encode_ngrams(self, convolution: nn.Module, embeddings_BLD: Tensor, mask_BL: Tensor) -> Tensor:
        embeddings_BLD = self.dropout(embeddings_BLD) * mask_BL[:, :, None]
        return embeddings_BLD + convolution(_concat_context(embeddings_BLD)).relu()


class LexicalDiscriminator(Discriminator):
    """Takes the lexicon's translation probabilities as input features.

    A discriminator that must learn word translations from its binary labels memorizes the training pairs first.
    """

    EMBEDDING_SIZE = 32
    HIDDEN_SIZE = 48
    COVERAGE_FEATURE_COUNT = 5
    LEARNED_LENGTH_COUNT = 4
    MAX_REPEAT_ORDER = 3

    pair_keys: Tensor
    pair_probabilities: Tensor
    source_token_features: Tensor
    target_token_features: Tensor

    def _get_embedding_size(self, config: ModelConfig) -> int:
        return self.EMBEDDING_SIZE

    def _build_layers(self, config: ModelConfig, language_pair: LanguagePair, lexicon: Lexicon) -> None:
        # Small initial embeddings let the lexical features dominate early in training.
        self.source_embedding.weight.data /= 5
        self.target_embedding.weight.data /= 5
        pair_keys, pair_probabilities = lexicon.get_pair_table(language_pair)
        self._register_table("pair_keys", pair_keys)
        self._register_table("pair_probabilities", pair_probabilities)
        self._register_table("source_token_features", _build_token_features(lexicon, language_pair.source))
        self._register_table("target_token_features", _build_token_features(lexicon, language_pair.target))
        self.token_feature_size = self.EMBEDDING_SIZE + self.source_token_features.size(1)

        width = self.HIDDEN_SIZE
        source_input_size = self.token_feature_size + self.COVERAGE_FEATURE_COUNT
        target_input_size = source_input_size + self.MAX_REPEAT_ORDER
        self.token_encoders = nn.ModuleList(
            nn.Sequential(Linear(CONTEXT_SIZE * input_size, width), nn.ReLU(), Linear(width, width), nn.ReLU())
            for input_size in (source_input_size, target_input_size)
        )
        self.length_heads = nn.ModuleList(Linear(width, self.LEARNED_LENGTH_COUNT) for _ in language_pair)
        # Two pooled vectors and a token count per side, and the log-ratio of each kind of length.
        classifier_input_size = 2 * (2 * width + 1) + self.LEARNED_LENGTH_COUNT + 1
        self.classifier = nn.Sequential(Linear(classifier_input_size, width), nn.ReLU(), Linear(width, 1))

    def embed_tokens(self, source_ids_BS: Tensor, target_ids_BT: Tensor) -> Tensor:
        """Return each token's embedding and features, then its two probabilities with each source token."""
        keys_BTS = source_ids_BS[:, None] * len(self.target_token_features) + target_ids_BT[:, :, None]
        indices_BTS = torch.searchsorted(self.pair_keys, keys_BTS).clamp_max(len(self.pair_keys) - 1)
        is_known_BTS = self.pair_keys[indices_BTS] == keys_BTS
        probabilities_BTS2 = self.pair_probabilities[indices_BTS] * is_known_BTS[..., None]
        embeddings_BTD = self.target_embedding(target_ids_BT)
        token_features = self.target_token_features[target_ids_BT]
        return torch.cat([embeddings_BTD, token_features, probabilities_BTS2.flatten(2)], dim=2)

    def forward(self, source_ids_BS: Tensor, target_NTD: Tensor, target_mask_NT: Tensor) -> Tensor:
        source_ids_NS = source_ids_BS.repeat(len(target_NTD) // len(source_ids_BS), 1)
        source_NSD = torch.cat([self.source_embedding(source_ids_NS), self.source_token_features[source_ids_NS]], dim=2)
        probabilities = target_NTD[:, :, self.token_feature_size :] * target_mask_NT[:, :, None]
        forward_probs_NTS, backward_probs_NTS = probabilities.unflatten(2, (-1, 2)).unbind(3)
        repeat_features = _compute_repeat_features(target_NTD[:, :, : self.EMBEDDING_SIZE], self.MAX_REPEAT_ORDER)
        source_coverage = _compute_coverage_features(forward_probs_NTS.mT, backward_probs_NTS.mT)
        target_coverage = _compute_coverage_features(backward_probs_NTS, forward_probs_NTS)

        source_pooled, source_log_lengths = self._encode_side(
            0, source_NSD, source_ids_NS != self.pad_id, [source_coverage]
        )
        target_pooled, target_log_lengths = self._encode_side(
            1, target_NTD, target_mask_NT, [target_coverage, repeat_features]
        )
        length_features = [
            source_log_lengths[:, :1] - 2,
            target_log_lengths[:, :1] - 2,
            4 * (target_log_lengths - source_log_lengths),
        ]
        return self.classifier(torch.cat([*source_pooled, *target_pooled, *length_features], dim=1))[:, 0].float()

    def _encode_side(
        self, side_index: int, tokens_NLD: Tensor, mask_NL: Tensor, pair_features: list[Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        """Return the pooled hidden states and the log-lengths of the source (0) or the target (1)."""
        embeddings = tokens_NLD[:, :, : self.EMBEDDING_SIZE]
        token_features = tokens_NLD[:, :, self.EMBEDDING_SIZE : self.token_feature_size]
        mask_NL1 = mask_NL[:, :, None]
        inputs = torch.cat([self.dropout(embeddings), token_features, *pair_features], dim=2) * mask_NL1
        hidden_states = self.token_encoders[side_index](_concat_context(inputs)) * mask_NL1
        pooled_features = _pool_features(hidden_states)
        # Each token adds 1 to the first length, and a learned amount to each of the others.
        token_lengths = pad(softplus(self.length_heads[side_index](hidden_states)) + 1e-3, (1, 0), value=1)
        return pooled_features, (token_lengths * mask_NL1).sum(1).log()


DISCRIMINATOR_CLASSES: dict[str, type[Discriminator]] = {
    "lstm": LstmDiscriminator,
    "convolutional": ConvolutionalDiscriminator,
    "lexical": LexicalDiscriminator,
}


def _concat_context(tokens_BLD: Tensor) -> Tensor:
    padded = pad(tokens_BLD, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], tokens_BLD, padded[:, 2:]], dim=2)


def _pool_features(features_BLD: Tensor) -> list[Tensor]:
    return [features_BLD.amax(1), features_BLD.sum(1) / SUM_POOLING_DIVISOR]


def _build_token_features(lexicon: Lexicon, language: str) -> np.ndarray:
    """Return each token's total and maximum translation probability, and its scaled log frequency rank."""
    probabilities = lexicon.probabilities[language]
    log_ranks = np.log1p(lexicon.get_frequency_ranks(language)) / 4 - 1
    return np.column_stack([probabilities.sum(1), probabilities.max(1), log_ranks]).astype(np.float32)


def _compute_coverage_features(probs_NLM: Tensor, reverse_probs_NLM: Tensor) -> Tensor:
    """Describe how well the other sentence's M tokens cover each of L tokens.

    `probs_NLM` is conditioned on the L tokens and `reverse_probs_NLM` on the M tokens. In the alignments, the L tokens
    compete for each of the M tokens.
    """
    products = probs_NLM * reverse_probs_NLM
    geometric_means = products * (products + 1e-8).rsqrt()  # a square root with a finite derivative at 0
    alignments = geometric_means / (geometric_means.sum(1, keepdim=True) + 0.02)
    coverage = probs_NLM.sum(2)
    log_features = [
        (coverage + 0.01).log() / 3,
        (reverse_probs_NLM.amax(2) + 0.01).log() / 3,
        (alignments.sum(2) + 0.05).log() / 2,
    ]
    return torch.stack([coverage.clamp_max(1.5), alignments.amax(2), *log_features], dim=2)


def _compute_repeat_features(embeddings_NTD: Tensor, max_order: int) -> Tensor:
    """For n up to `max_order`, return the similarity of the n-gram ending at each position to the best earlier one."""
    unit_vectors = normalize(embeddings_NTD, dim=2)
    token_similarities = (unit_vectors @ unit_vectors.mT).tril(-1).relu() ** 8
    ngram_similarities = [token_similarities]
    for _ in range(max_order - 1):
        ngram_similarities.append(token_similarities * pad(ngram_similarities[-1], (1, -1, 1, -1)))
    return torch.stack([similarities.amax(2) for similarities in ngram_similarities], dim=2)
