"""Fine-tuning a large pretrained model as a compact one: only the tokens in use, and with its lowest layers frozen."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from taiyaku.artifacts.loading import build_model
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.calibration.dev_set import encode_pairs
from taiyaku.data.sequences import PackedSequences
from taiyaku.models.layers import Embedding
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.tokenizers.base import Prompt
from taiyaku.tokenizers.subset import SubsetTokenizer
from taiyaku.training.checkpoint import TrainingData
from taiyaku.training.vocabulary_extension import extend_weights

# Vocabularies list frequent pieces first. Keeping them as negatives stops the model from drifting toward them.
FREQUENT_TOKEN_COUNT = 1000


class CompactModel:
    """`artifacts`, `model` and `data` go to the trainer. `expand_weights` converts its weights to the full model's."""

    def __init__(self, artifacts: ModelArtifacts, pretrained_model: Seq2SeqModel, data: TrainingData) -> None:
        self.pretrained_share = artifacts.config.fine_tuning.pretrained_share
        self.initial_weights = extend_weights(pretrained_model, max(artifacts.vocab_sizes.values()))
        self.table_names = pretrained_model.get_vocabulary_parameter_names()
        kept_ids = _collect_used_ids(artifacts, data)
        self.kept_ids = torch.from_numpy(kept_ids)

        tokenizers = {
            language: SubsetTokenizer(tokenizer, kept_ids) for language, tokenizer in artifacts.tokenizers.items()
        }
        id_map = tokenizers[artifacts.language_pair.source].id_map
        prompts = {
            language_pair: Prompt(*(tuple(id_map[list(ids)].tolist()) for ids in prompt))
            for language_pair, prompt in artifacts.prompts.items()
        }
        lexicon = artifacts.lexicon.select_tokens(kept_ids, id_map) if artifacts.lexicon else None
        self.artifacts = replace(artifacts, tokenizers=tokenizers, prompts=prompts, lexicon=lexicon)
        parallel = {
            language: PackedSequences(id_map[sequences.ids], sequences.lengths)
            for language, sequences in data.parallel.items()
        }
        self.data = TrainingData(parallel, data.mono, data.dev_pairs)

        self.model = build_model(self.artifacts)
        self.generator_names = set(self.model.get_generator_parameters())
        # A discriminator starts anew, so only the generator's weights are inherited.
        self.initial_weights = {name: self.initial_weights[name] for name in self.generator_names}
        weights = {
            name: weight[self.kept_ids] if name in self.table_names else weight
            for name, weight in self.initial_weights.items()
        }
        self.model.load_state_dict(weights, strict=False)
        self.id_map = torch.from_numpy(id_map)
        self.discriminator_tables = {
            f"{name}.weight" for name, module in self.model.named_modules() if isinstance(module, Embedding)
        } - self.generator_names
        self.model.freeze_lowest_layers(artifacts.config.fine_tuning.frozen_layers)

    def expand_weights(self, trained_weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Interpolate the generator toward its initial weights, which preserves its quality on general text."""
        weights = dict(self.initial_weights)
        for name, trained in trained_weights.items():
            trained = trained.cpu()
            if name in self.generator_names:
                if name in self.table_names:
                    trained = weights[name].index_copy(0, self.kept_ids, trained)
                trained = trained.lerp(weights[name], self.pretrained_share)
            elif name in self.discriminator_tables:
                trained = trained[self.id_map]  # a token that training never saw gets UNK's row
            weights[name] = trained
        return weights


def _collect_used_ids(artifacts: ModelArtifacts, data: TrainingData) -> np.ndarray:
    is_used = np.zeros(max(artifacts.vocab_sizes.values()), bool)
    is_used[:FREQUENT_TOKEN_COUNT] = True
    for sequences in data.parallel.values():
        is_used[sequences.ids] = True
    dev_sources, dev_targets = encode_pairs(artifacts, artifacts.language_pair, data.dev_pairs)
    prompt_ids = [ids for prompt in artifacts.prompts.values() for ids in prompt]
    for ids in (artifacts.special_tokens.reserved_ids, *prompt_ids, *dev_sources, *dev_targets):
        is_used[list(ids)] = True
    return np.flatnonzero(is_used)
