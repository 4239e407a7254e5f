"""Measures how many glossary terms reach the output and their effect on BLEU, for real and for invented terms."""

import random
import re
from collections.abc import Iterable
from typing import NamedTuple

from common import load_model_and_test_set, make_parser

import taiyaku
from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.text.words import split_words
from taiyaku.translation.glossary import Glossary

MIN_TRANSLATION_PROBABILITY = 0.03


class Example(NamedTuple):
    """Each sentence has its own glossary, because the references are not consistent with one another."""

    source: str
    reference: str
    terms: dict[str, str]


def extract_terms(artifacts: ModelArtifacts, sentence: str, reference: str) -> dict[str, str]:
    """Pair each long English word with its most probable translation among the reference's kanji and katakana words."""
    source, target = artifacts.language_pair
    lexicon = artifacts.lexicon
    reference_words = {word for word in split_words(reference, target) if re.fullmatch(r"[一-鿿ァ-ー]{2,}", word)}
    terms = {}
    for word in re.findall(r"\b[a-z]{4,}\b", sentence):
        token_id = artifacts.tokenizers[source].encode([word])[0][0]
        is_probable = lexicon.probabilities[source][token_id] > MIN_TRANSLATION_PROBABILITY
        candidate_ids = lexicon.candidate_ids[source][token_id][is_probable].tolist()
        matches = [
            token for token in artifacts.tokenizers[target].ids_to_tokens(candidate_ids) if token in reference_words
        ]
        if matches:
            terms[word] = matches[0]
    return terms


def replace_words(text: str, old_words: Iterable[str], new_words: Iterable[str]) -> str:
    for old_word, new_word in zip(old_words, new_words, strict=True):
        text = text.replace(old_word, new_word)
    return text


def invent_terms(example: Example, generator: random.Random) -> Example:
    terms = {
        "".join(generator.choices("qzxvwk", k=7)): "".join(generator.choices("ヴヮヰヱゾヂヅ", k=5))
        for _ in example.terms
    }
    source = replace_words(example.source, example.terms, terms)
    reference = replace_words(example.reference, example.terms.values(), terms.values())
    return Example(source, reference, terms)


def report_terms(name: str, model: taiyaku.Model, examples: list[Example]) -> None:
    expected_terms = [
        [term.translation for term in Glossary(example.terms).find_terms(example.source)] for example in examples
    ]
    term_count = sum(map(len, expected_terms))
    references = [example.reference for example in examples]
    outputs = {
        "without": model.translate([example.source for example in examples]),
        "with": [model.translate([example.source], glossary=example.terms)[0] for example in examples],
    }
    print(f"{name}: {term_count} terms in {len(examples)} sentences")
    for condition, texts in outputs.items():
        present_count = sum(term in text for terms, text in zip(expected_terms, texts, strict=True) for term in terms)
        bleu = taiyaku.score(texts, references, model.artifacts.language_pair.target).bleu
        print(f"  {condition} the glossary: {present_count / term_count:.1%} appear, BLEU {bleu:.2f}")


def main() -> None:
    model, sources, references = load_model_and_test_set(make_parser(__doc__).parse_args())
    examples = [
        Example(source, reference, extract_terms(model.artifacts, source, reference))
        for source, reference in zip(sources, references, strict=True)
    ]
    examples = [example for example in examples if example.terms]
    report_terms("Terms from the test pairs", model, examples)
    generator = random.Random(0)
    report_terms("Invented terms", model, [invent_terms(example, generator) for example in examples])


if __name__ == "__main__":
    main()
