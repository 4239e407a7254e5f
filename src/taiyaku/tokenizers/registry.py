"""Selection of the tokenizer class from `data.tokenizer`."""

from taiyaku.config.schema import DataConfig
from taiyaku.tokenizers.base import Tokenizer
from taiyaku.tokenizers.pretrained import PretrainedTokenizer
from taiyaku.tokenizers.sentencepiece import SentencePieceTokenizer
from taiyaku.tokenizers.word import WordTokenizer


def get_tokenizer_extension(data_config: DataConfig) -> str:
    if data_config.tokenizer == "words":
        return WordTokenizer.file_extension
    if data_config.tokenizer == "pretrained":
        return PretrainedTokenizer.file_extension
    return SentencePieceTokenizer.file_extension


def load_tokenizer(content: bytes, language: str, data_config: DataConfig) -> Tokenizer:
    """Invert `Tokenizer.to_bytes`. Invalid content raises ValueError, or SentencePiece's RuntimeError."""
    if data_config.tokenizer == "words":
        return WordTokenizer.from_bytes(content, language, data_config.pretokenized)
    if data_config.tokenizer == "pretrained":
        return PretrainedTokenizer.from_bytes(content)
    return SentencePieceTokenizer(content)
