"""Adds the characters that a translation memory needs to a pretrained checkpoint's vocabulary."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.tokenizers.base import Tokenizer
from taiyaku.tokenizers.pretrained import PretrainedTokenizer

logger = logging.getLogger(__name__)

MIN_CHARACTER_COUNT = 5  # a rarer character cannot be learned, and is carried as a placeholder instead


def extend_tokenizers(
    tokenizers: Mapping[str, Tokenizer], language_pair: LanguagePair, masked_pairs: Iterable[TextPair]
) -> dict[str, Tokenizer]:
    """Both tokenizers get the same characters, so that their ids stay equal."""
    extensible = {
        language: tokenizer for language, tokenizer in tokenizers.items() if isinstance(tokenizer, PretrainedTokenizer)
    }
    if not extensible:
        return dict(tokenizers)
    pairs = list(masked_pairs)
    missing = set()
    for index, language in enumerate(language_pair):
        counts = Counter("".join(pair[index] for pair in pairs))
        frequent = (character for character, count in counts.items() if count >= MIN_CHARACTER_COUNT)
        missing |= {character for character in frequent if not tokenizers[language].can_spell(character)}
    characters = "".join(sorted(missing))
    if characters:
        logger.info(f"Added {len(characters):,} characters to the vocabulary: {characters[:40]}")
    return {language: tokenizer.add_characters(characters) for language, tokenizer in extensible.items()}


def extend_weights(model: Seq2SeqModel, vocab_size: int) -> dict[str, Tensor]:
    """Return the weights with rows up to `vocab_size`, drawn near each table's mean so that they start improbable."""
    generator = torch.Generator(model.device).manual_seed(0)
    weights = model.state_dict()
    for name in model.get_vocabulary_parameter_names():
        table = weights[name]
        if len(table) < vocab_size:
            shape = (vocab_size - len(table), *table.shape[1:])
            noise = torch.randn(shape, generator=generator, device=model.device)
            weights[name] = torch.cat([table, table.mean(0) + 0.5 * table.std(0) * noise])
    return weights
