"""Scores text with the discriminator of an adversarially trained model."""

import torch

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.data.batching import pad_sequences
from taiyaku.inference.batching import map_batches
from taiyaku.models.discriminators import Discriminator
from taiyaku.tokenizers.base import TokenIds


class DiscriminatorScorer:
    def __init__(self, artifacts: ModelArtifacts, discriminator: Discriminator) -> None:
        self.discriminator = discriminator
        self.special_tokens = artifacts.special_tokens
        self.source_tokenizer = artifacts.tokenizers[artifacts.language_pair.source]
        self.target_tokenizer = artifacts.tokenizers[artifacts.language_pair.target]

    def judge(self, sources: list[str], translations: list[str]) -> list[float]:
        """Return the probability that each translation is a human's."""
        logits = self._compute_logits(self.source_tokenizer.encode(sources), self.target_tokenizer.encode(translations))
        return logits.double().sigmoid().tolist()

    def explain(self, source: str, translation: str) -> list[tuple[str, float]]:
        """Return each token of `translation` with the drop in the logit when that token alone becomes UNK."""
        [source_ids] = self.source_tokenizer.encode([source])
        [target_ids] = self.target_tokenizer.encode([translation])
        variants = [target_ids]
        for index in range(len(target_ids)):
            variants.append([*target_ids[:index], self.special_tokens.unk_id, *target_ids[index + 1 :]])
        logits = self._compute_logits([source_ids] * len(variants), variants)
        return list(zip(self.target_tokenizer.tokenize(translation), (logits[0] - logits[1:]).tolist(), strict=True))

    def _compute_logits(self, sources: TokenIds, targets: TokenIds) -> torch.Tensor:
        device = next(self.discriminator.parameters()).device

        def score_batch(indices: list[int]) -> list[float]:
            source_ids_BS = pad_sequences([sources[index] for index in indices], self.special_tokens, device)
            target_ids_BT = pad_sequences([targets[index] for index in indices], self.special_tokens, device)
            embeddings = self.discriminator.embed_tokens(source_ids_BS, target_ids_BT)
            return self.discriminator(source_ids_BS, embeddings, target_ids_BT != self.special_tokens.pad_id).tolist()

        return torch.tensor(map_batches(score_batch, list(map(len, targets)), device))
