import json
import math
from collections import Counter
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from cli_support import invoke_cli
from scripted_backend import DICTIONARY, build_scripted_pipeline
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY

import taiyaku
from taiyaku import UserError
from taiyaku.api import files, rescoring
from taiyaku.api.model import Model
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.inference.requests import build_decoding_options, build_requests

SOURCES, REFERENCES = map(list, zip(*generate_pairs(4, seed=3), strict=True))


@pytest.fixture(scope="module")
def stored_model():
    return taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")


@pytest.fixture(scope="module")
def word_model():
    """Its tokens are words, so each text has one encoding."""
    return taiyaku.load(FORMAT_1_DIRECTORY / "bidirectional-lstm", precision="float32")


@pytest.fixture(scope="module")
def high_entropy_model(word_model):
    network = deepcopy(word_model.network)
    with torch.no_grad():
        for parameter in network.get_output_projection(word_model.artifacts.language_pair.target):
            parameter.mul_(0.4)
    return Model(word_model.artifacts, network, "float32")


@pytest.fixture(scope="module")
def word_lines():
    return (FORMAT_1_DIRECTORY / "corpora" / "cipher-test.xx").read_text("utf-8").splitlines()[:6]


def test_rescore_equals_search_scores(word_model, word_lines):
    artifacts = word_model.artifacts
    language_pair = artifacts.language_pair
    requests = build_requests(artifacts, language_pair, artifacts.tokenizers[language_pair.source].encode(word_lines))
    options = build_decoding_options(artifacts, language_pair, 3, penalize_repetition=False)
    hypotheses = [best for best, *_ in word_model.backend.generate(requests, options)]
    texts = [artifacts.tokenizers[language_pair.target].decode(hypothesis.ids) for hypothesis in hypotheses]
    for result, hypothesis in zip(word_model.rescore(word_lines, texts), hypotheses, strict=True):
        assert result.log_probability == pytest.approx(hypothesis.log_prob, abs=1e-4)
        assert len(result.tokens) == len(result.token_log_probabilities) == len(hypothesis.ids) + 1


@pytest.mark.parametrize(
    "source",
    [
        "red cats eat %s",
        "%s and %d eat fish",
        "<b>red cats</b> eat fish.",
        "- cats eat &fish",
        "Cats eat fish. Dogs eat my_fish.",
        "<br/>cats eat fish 😀",
    ],
)
def test_rescore_reads_same_ids_as_search(source):
    def script(tokens):
        return [[(DICTIONARY.get(token, token), position) for position, token in enumerate(tokens)]]

    pipeline = build_scripted_pipeline(script)
    [result] = pipeline.translate([source])
    pairs = rescoring.PairEncoder(pipeline.analyzer).encode_pair(source, result.text)
    assert [(tuple(pair.source_ids), tuple(pair.target_ids)) for pair in pairs] == list(pipeline.backend.alignments)


def test_alignment_links_words_of_original_text():
    pipeline = build_scripted_pipeline()
    source = "- red <b>cats</b> eat {food}"
    [translation] = pipeline.translate([source])
    rescorer = rescoring.Rescorer(pipeline.backend, nullcontext(), pipeline.analyzer, return_alignment=True)
    [[result]] = rescorer.rescore_chunks([(source, translation.text)])
    links = [(result.source_words[i], result.target_words[j]) for i, j in result.alignment]
    assert links == [("red", "rote"), ("cats", "Katzen"), ("eat", "fressen"), ("{food}", "{food}")]


def test_rescore_command_equals_python_call(stored_model, tmp_path, monkeypatch):
    monkeypatch.setattr(rescoring, "RESCORE_CHUNK_SIZE", 3)
    sources = [*SOURCES, "", "Hello.", ""]
    translations = [*REFERENCES, "", "", "猫"]
    for name, lines in {"a.en": sources, "a.ja": translations}.items():
        (tmp_path / name).write_text("".join(f"{line}\r\n" for line in lines), encoding="utf-8-sig")
    arguments = ["rescore", STORED_MODEL_DIRECTORY, "--src", tmp_path / "a.en", "--hyp", tmp_path / "a.ja"]
    expected = stored_model.rescore(sources, translations)
    assert list(map(json.loads, invoke_cli(*arguments, "--json").splitlines())) == json.loads(
        json.dumps(list(map(vars, expected)))
    )
    assert invoke_cli(*arguments).split() == [f"{result.log_probability:.4f}" for result in expected]


@pytest.mark.parametrize(
    ("sources", "translations", "message"),
    [
        (["a"], [], "1 sources but 0 translations"),
        ("a", "b", "list of strings"),
        (["a", "word " * 600], ["b", "c"], "Line 2: the source has .* limit of 500"),
        (["a"], ["猫と" * 1600], "Line 1: the translation has"),
    ],
)
def test_invalid_pairs_raise_user_error(stored_model, sources, translations, message):
    with pytest.raises(UserError, match=message):
        stored_model.rescore(sources, translations)


def test_sample_frequencies_match_rescored_probabilities(high_entropy_model, word_lines):
    source = word_lines[0].split()[0]
    sample_count = 100
    counts = Counter(high_entropy_model.translate([source] * sample_count, sample=True, plain=True, seed=0))
    assert len(counts) > 1
    texts = [text for text, _ in counts.most_common(2)]
    for text, result in zip(texts, high_entropy_model.rescore([source] * 2, texts), strict=True):
        expected_count = sample_count * math.exp(result.log_probability)
        assert abs(counts[text] - expected_count) < 3 * math.sqrt(expected_count)


def test_samples_depend_on_seed_but_not_on_batching(stored_model, tmp_path, monkeypatch):
    lines = [SOURCES[0], SOURCES[1], SOURCES[0]]
    expected = stored_model.translate(lines, sample=True, seed=5)
    assert expected[0] != expected[2]
    assert expected != stored_model.translate(lines, sample=True, seed=6)
    monkeypatch.setattr(files, "TRANSLATE_CHUNK_SIZE", 2)
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    output = invoke_cli("translate", STORED_MODEL_DIRECTORY, "-i", tmp_path / "a.txt", "--sample", "--seed", 5)
    assert output.splitlines() == expected


@pytest.mark.parametrize("options", [{"top_p": 1e-6}, {"temperature": 1e-6}])
def test_narrow_sampling_is_greedy(high_entropy_model, word_lines, options):
    expected = high_entropy_model.translate(word_lines, beam=1)
    assert high_entropy_model.translate(word_lines, sample=True, **options) == expected


def test_samples_keep_placeholders_and_numbers(stored_model):
    for result in stored_model.translations(["We measured {name} at 4817 K."] * 2, sample=True, seed=0):
        assert result.text.count("{name}") == 1
        assert "4817" in result.text


def test_mbr_ranks_n_best_by_expected_chrf(high_entropy_model, word_lines):
    [result] = high_entropy_model.translations(word_lines[:1], mbr=16, n_best=3, temperature=1.5)
    scores = [scored.score for scored in result.n_best]
    assert 100 > scores[0] >= scores[1] >= scores[2] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0.5}, "apply to sampling"),
        ({"top_p": 0.5}, "apply to sampling"),
        ({"sample": True, "beam": 3}, "beam=3"),
        ({"sample": True, "temperature": 0}, "temperature must be positive"),
        ({"sample": True, "seed": -1}, "seed"),
        ({"mbr": 0}, "mbr .* got 0"),
        ({"mbr": 4, "n_best": 5}, "n_best .* got 5"),
        ({"ensemble": FORMAT_1_DIRECTORY / "bidirectional-lstm"}, "Ensemble model 2"),
    ],
)
def test_invalid_options_raise_user_error(stored_model, options, message):
    with pytest.raises(UserError, match=message):
        stored_model.translate(["Hello."], **options)


def test_ensemble_averages_probabilities_in_search_and_rescoring(word_model, high_entropy_model, word_lines):
    lines = word_lines[:1]
    [result] = word_model.translations(lines, ensemble=[high_entropy_model], log_probability=True)
    [rescored] = word_model.rescore(lines, [result.text], ensemble=[high_entropy_model])
    first, second = (model.rescore(lines, [result.text])[0] for model in (word_model, high_entropy_model))
    pairs = zip(first.token_log_probabilities, second.token_log_probabilities, strict=True)
    expected = sum(math.log((math.exp(left) + math.exp(right)) / 2) for left, right in pairs)
    assert first.log_probability != pytest.approx(expected, abs=0.01)
    assert [result.log_probability, rescored.log_probability] == pytest.approx([expected] * 2, abs=1e-4)


def test_ensemble_member_without_reverse_direction_disables_reranking(stored_model):
    artifacts = stored_model.artifacts
    language_pair = artifacts.language_pair
    calibration = artifacts.get_calibration(language_pair).model_copy(update={"rerank_weights": {"reverse": 1.0}})
    model = Model(replace(artifacts, calibrations={language_pair: calibration}), stored_model.network, "float32")
    member_artifacts = replace(artifacts)
    vars(member_artifacts)["language_pairs"] = [language_pair]
    member = Model(member_artifacts, stored_model.network, "float32")
    unranked_model = Model(replace(artifacts, calibrations={}), stored_model.network, "float32")
    assert model.translate(SOURCES[:2], ensemble=member) == unranked_model.translate(SOURCES[:2])
