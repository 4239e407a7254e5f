"""A rule-based tokenizer and backend, so that tests of the text pipeline do not depend on trained weights."""

import re

import numpy as np

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.config.loader import build_config
from taiyaku.inference.backend import Hypothesis, TokenScores
from taiyaku.text.languages import LanguagePair
from taiyaku.text.placeholders import SENTINEL_CHARACTERS
from taiyaku.tokenizers.base import SpecialTokens
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.pipeline import TranslationPipeline

LANGUAGE_PAIR = LanguagePair("en", "de")
DICTIONARY = {"red": "rote", "cats": "Katzen", "eat": "fressen", "fish": "Fisch", "dogs": "Hunde"}


class GrowingTokenizer:
    """Gives each new word the next id. The special ids are high and unordered, unlike those of the real tokenizers."""

    can_emit_unk = True
    special_tokens = SpecialTokens(
        pad_id=900_003,
        unk_id=900_001,
        bos_id=900_003,
        eos_id=900_000,
        placeholder_ids={sentinel: 800_100 - 2 * index for index, sentinel in enumerate(SENTINEL_CHARACTERS)},
    )

    def __init__(self):
        self.ids = dict(self.special_tokens.placeholder_ids) | {"<unk>": self.special_tokens.unk_id}

    def __len__(self):
        return len(self.ids)

    def can_spell(self, character):
        return True

    def tokenize(self, line):
        return re.findall(r"\w+|\S", line)

    def encode(self, lines):
        return [self.tokens_to_ids(self.tokenize(line)) for line in lines]

    def tokens_to_ids(self, tokens):
        return [self.ids.setdefault(token, len(self.ids)) for token in tokens]

    def ids_to_tokens(self, ids):
        tokens = {token_id: token for token, token_id in self.ids.items()}
        return [tokens.get(token_id, "") for token_id in ids]

    def decode(self, ids, unknown_words=()):
        copies = iter(unknown_words)
        tokens = [next(copies, "") if token == "<unk>" else token for token in self.ids_to_tokens(ids)]
        return re.sub(r" ([.,])", r"\1", " ".join(filter(None, tokens)))


def translate_in_reverse(tokens):
    """Return one hypothesis as (target token, source position) pairs: the words reversed, and a final period last."""
    positions = sorted(range(len(tokens)), key=lambda position: (tokens[position] == ".", -position))
    return [[(DICTIONARY.get(tokens[position], tokens[position]), position) for position in positions]]


class ScriptedBackend:
    """`script` maps source tokens to hypotheses, best first, each a list of (target token, source position)."""

    def __init__(self, tokenizer, script):
        self.tokenizer = tokenizer
        self.script = script
        self.requests = []
        self.alignments = {}

    def generate(self, requests, options):
        self.requests += requests
        return [self._run_script(request.source_ids) for request in requests]

    def _run_script(self, source_ids):
        hypotheses = []
        for rank, aligned_tokens in enumerate(self.script(self.tokenizer.ids_to_tokens(source_ids)), 1):
            ids = self.tokenizer.tokens_to_ids(token for token, _ in aligned_tokens)
            self.alignments[tuple(source_ids), tuple(ids)] = [position for _, position in aligned_tokens]
            hypotheses.append(Hypothesis(ids, -rank, -rank))
        return hypotheses

    def score_tokens(self, sources, targets, language_pair):
        return [TokenScores(np.zeros(len(target) + 1), np.zeros(len(target) + 1)) for target in targets]

    def compute_attention(self, sources, targets, language_pair):
        return [
            np.eye(len(source))[self.alignments[tuple(source), tuple(target)]]
            for source, target in zip(sources, targets, strict=True)
        ]


def build_scripted_pipeline(script=translate_in_reverse, **options):
    tokenizer = GrowingTokenizer()
    artifacts = ModelArtifacts(build_config({}), LANGUAGE_PAIR, dict.fromkeys(LANGUAGE_PAIR, tokenizer), None, {})
    backend = ScriptedBackend(tokenizer, script)
    return TranslationPipeline(artifacts, backend, LANGUAGE_PAIR, TranslationOptions(beam_size=5, **options))


def translate_scripted(text, script=translate_in_reverse, **options):
    return build_scripted_pipeline(script, **options).translate([text])[0]
