"""The source side of a monolingual batch: its online back-translation or a noisy copy (Lample et al. 2018)."""

from torch import Tensor

from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import SpecialTokens
from taiyaku.training.objectives.rollout import generate_ids, select_greedy_ids

MAX_LENGTH_RATIO = 2
MIN_FINISHED_FRACTION = 0.95  # the longest outputs are mostly loops, and each further step costs the whole batch


def get_mono_language_pair(language_pairs: list[LanguagePair], language: str) -> LanguagePair | None:
    """Return what text in `language` trains: its autoencoder or else, by back-translation, the direction into it."""
    pairs = [pair for pair in language_pairs if pair.target == language and pair.reversed() in language_pairs]
    return min(pairs, key=lambda pair: pair.is_translation, default=None)


def back_translate(model: Seq2SeqModel, language_pair: LanguagePair, target_ids_BT: Tensor) -> tuple[Tensor, Tensor]:
    """Return greedy sources for training `language_pair`, and a column that marks the usable rows.

    An empty or unfinished source would teach the model to invent text.
    """
    special_tokens = model.special_tokens
    max_length = MAX_LENGTH_RATIO * target_ids_BT.size(1)
    source_ids_BS, _ = generate_ids(
        model, language_pair.reversed(), target_ids_BT, max_length, select_greedy_ids, MIN_FINISHED_FRACTION
    )
    # An untrained model can generate the padding id, and attention needs at least one position.
    first_ids_B1 = source_ids_BS[:, :1]
    first_ids_B1.masked_fill_(first_ids_B1 == special_tokens.pad_id, special_tokens.eos_id)
    is_eos_BS = source_ids_BS == special_tokens.eos_id
    return source_ids_BS, is_eos_BS.any(1, keepdim=True) & ~is_eos_BS[:, :1]


def mask_tokens(ids_BL: Tensor, uniform_BL: Tensor, probability: float, special_tokens: SpecialTokens) -> Tensor:
    """Replace tokens by UNK. Positions are kept, because the stepwise loss pairs them."""
    is_token_BL = (ids_BL != special_tokens.pad_id) & (ids_BL != special_tokens.eos_id)
    return ids_BL.masked_fill(is_token_BL & (uniform_BL < probability), special_tokens.unk_id)
