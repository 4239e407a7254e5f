"""Fine-tuning and exporting tiny Marian and T5 checkpoints with random weights."""

import json
import shutil
from itertools import count

import pytest
import torch
from checkpoint_support import PAIRS, create_marian, create_t5
from cli_support import invoke_cli
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from support import assert_tensors_equal, format_cli_flags, read_log, write_corpus
from training_support import compute_logits

import taiyaku
from taiyaku.data.batching import pad_sequences
from taiyaku.inference.backend import DecodingOptions, GenerationRequest
from taiyaku.training.trainer import Trainer
from taiyaku.training.validation import ValidationResult

CHECKPOINT_FACTORIES = {"Marian": create_marian, "T5": create_t5}
# Neither checkpoint can spell these characters.
FREQUENT_CHARACTER = "猫"
RARE_CHARACTER = "犬"
MEMORY_PAIRS = [(source, FREQUENT_CHARACTER + target) for source, target in PAIRS[:60]]
DEV_PAIRS = MEMORY_PAIRS[:3]
TRAIN_PAIRS = [*MEMORY_PAIRS[3:], (PAIRS[60][0], RARE_CHARACTER + PAIRS[60][1])]
SOURCES = [source for source, _ in DEV_PAIRS]


def make_arguments(directory, checkpoint_directory, settings=None):
    return {
        "train": write_corpus(directory / "train", TRAIN_PAIRS, "en", "ja"),
        "dev": write_corpus(directory / "dev", DEV_PAIRS, "en", "ja"),
        "source": "en",
        "target": "ja",
        "out": directory / "run",
        "start_from": checkpoint_directory,
        "device": "cpu",
        "max_steps": 4,
        "settings": {"training.precision": "float32", "search.beam": 1} | (settings or {}),
    }


def read_weights(directory):
    return load_file(directory / "model.safetensors")


@pytest.fixture(scope="module", autouse=True)
def _select_last_weights():
    """Dev scores of random weights are noise, so they must neither select a step nor cause a rollback."""
    scores = count(1)

    def validate(artifacts, model, dev_pairs):
        score = next(scores)
        return ValidationResult(100 / score, {"bleu": score, "chrf": score})

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("taiyaku.training.trainer.validate", validate)
        monkeypatch.setattr("taiyaku.training.finalization._compute_score", lambda *arguments: 0.0)
        yield


@pytest.fixture(scope="module", params=CHECKPOINT_FACTORIES)
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def checkpoint_directory(architecture, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoint")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    CHECKPOINT_FACTORIES[architecture](directory)
    return directory


@pytest.fixture(scope="module")
def run_directory(checkpoint_directory, tmp_path_factory):
    """The output of `train --from` on a copy of the checkpoint, which is then deleted."""
    directory = tmp_path_factory.mktemp("fine-tuning")
    arguments = make_arguments(directory, shutil.copytree(checkpoint_directory, directory / "checkpoint"))
    checkpoint_copy = arguments.pop("start_from")
    invoke_cli("train", "--from", checkpoint_copy, *format_cli_flags(arguments))
    shutil.rmtree(checkpoint_copy)
    return arguments["out"]


def test_model_directory_translates_without_checkpoint(run_directory, tmp_path):
    for path in filter(lambda path: path.is_file(), run_directory.iterdir()):
        shutil.copy(path, tmp_path)
    model = taiyaku.load(tmp_path, "cpu")
    assert model.directions == [("en", "ja")]
    assert all(model.translate(SOURCES))


def test_model_directory_records_origin_and_license(run_directory, architecture):
    expected = {"name": str(run_directory.parent / "checkpoint"), "architecture": architecture, "license": "cc-by-4.0"}
    assert json.loads((run_directory / "model.json").read_bytes())["origin"] == expected


def test_only_frozen_layers_are_unchanged(run_directory, checkpoint_directory):
    initial_weights = taiyaku.load(checkpoint_directory, "cpu").network.state_dict()
    weights = read_weights(run_directory)
    unchanged_names = {name for name, weight in initial_weights.items() if weight.equal(weights[name][: len(weight)])}
    frozen_names = {name for name in weights if name.startswith("encoders.shared.layers.0.")}
    assert frozen_names
    assert unchanged_names == frozen_names


def test_frequent_unknown_character_gets_token(run_directory, checkpoint_directory):
    initial_tokenizer = taiyaku.load(checkpoint_directory, "cpu").artifacts.tokenizers["ja"]
    model = taiyaku.load(run_directory, "cpu")
    tokenizer = model.artifacts.tokenizers["ja"]
    assert not initial_tokenizer.can_spell(FREQUENT_CHARACTER)
    assert tokenizer.vocabulary == [*initial_tokenizer.vocabulary, FREQUENT_CHARACTER]
    assert len(model.network.get_embedding("ja").weight) == len(tokenizer)
    assert not tokenizer.can_spell(RARE_CHARACTER)
    targets = [target for _, target in DEV_PAIRS]
    assert list(map(tokenizer.decode, tokenizer.encode(targets))) == targets
    assert tokenizer.encode([PAIRS[0][1]]) == initial_tokenizer.encode([PAIRS[0][1]])


def test_resumed_run_equals_uninterrupted_run(run_directory, checkpoint_directory, tmp_path, monkeypatch):
    arguments = make_arguments(tmp_path, checkpoint_directory)
    run_step = Trainer._run_step
    started_steps = []

    def run_step_or_exit(trainer, *step_arguments):
        started_steps.append(trainer.state.step)
        if len(started_steps) == 3:
            trainer.save_checkpoint()
            raise SystemExit
        run_step(trainer, *step_arguments)

    monkeypatch.setattr(Trainer, "_run_step", run_step_or_exit)
    with pytest.raises(SystemExit):
        taiyaku.train(**arguments)
    taiyaku.train(**arguments)
    assert started_steps == [0, 1, 2, 2, 3]
    assert_tensors_equal(read_weights(arguments["out"]), read_weights(run_directory))


def test_run_resumes_after_rollback(checkpoint_directory, tmp_path, monkeypatch, caplog):
    arguments = make_arguments(tmp_path, checkpoint_directory)
    scores = iter([0.0, 1.0, 1.0, 0.0])  # the trained and the starting model's, for each of two runs
    monkeypatch.setattr("taiyaku.training.finalization._compute_score", lambda *arguments: next(scores))
    rolled_back = taiyaku.train(**arguments)
    assert "keeps the starting model" in caplog.text
    pretrained = taiyaku.load(checkpoint_directory, "cpu")
    assert rolled_back.translate(SOURCES, beam=1) == pretrained.translate(SOURCES, beam=1)
    assert not taiyaku.train(**arguments).artifacts.tokenizers["ja"].can_spell(FREQUENT_CHARACTER)
    resumed = taiyaku.train(**arguments | {"max_steps": 6})
    assert read_log(arguments["out"])[-1]["step"] == 6
    assert resumed.artifacts.tokenizers["ja"].can_spell(FREQUENT_CHARACTER)


def test_untrained_tokens_are_dropped_when_no_step_improves(checkpoint_directory, tmp_path, monkeypatch):
    result = ValidationResult(100, {"bleu": 1, "chrf": 1})
    monkeypatch.setattr("taiyaku.training.trainer.validate", lambda *arguments: result)
    model = taiyaku.train(**make_arguments(tmp_path, checkpoint_directory))
    assert not model.artifacts.tokenizers["ja"].can_spell(FREQUENT_CHARACTER)


def test_adversarial_loss_changes_generator(run_directory, checkpoint_directory, tmp_path):
    arguments = make_arguments(tmp_path, checkpoint_directory, {"adversarial.enabled": True})
    model = taiyaku.train(**arguments)
    last_record = read_log(arguments["out"])[-1]
    assert last_record["adversarial_loss"] > 0
    assert last_record["discriminator_loss"] > 0
    name = "decoders.shared.layers.0.feed_forward.up_proj.weight"
    assert not read_weights(arguments["out"])[name].equal(read_weights(run_directory)[name])
    probabilities = model.discriminator.judge(SOURCES, [target for _, target in DEV_PAIRS])
    assert [0 < probability < 1 for probability in probabilities] == [True] * len(SOURCES)


def test_exported_model_gives_same_greedy_output_and_log_probs(run_directory, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    invoke_cli("export", run_directory, "--out", tmp_path)
    translator = ctranslate2.Translator(str(tmp_path))
    prefix = json.loads((tmp_path / "prefixes.json").read_bytes())["source"]
    source_processor = SentencePieceProcessor(str(tmp_path / "source.model"))
    source_pieces = [prefix + source_processor.encode(source, out_type=str) for source in SOURCES]

    model = taiyaku.load(run_directory, "cpu", "float32")
    artifacts = model.artifacts
    special_tokens = artifacts.special_tokens
    pieces = artifacts.tokenizers["ja"].get_pieces()
    sources = artifacts.tokenizers["en"].encode(SOURCES)
    requests = [GenerationRequest(source_ids, artifacts.language_pair, max_length=16) for source_ids in sources]
    results = model.backend.generate(requests, DecodingOptions(beam_size=1))
    expected_pieces = [[pieces[token_id] for token_id in hypotheses[0].ids] for hypotheses in results]
    exported_results = translator.translate_batch(source_pieces, beam_size=1, max_decoding_length=16)
    assert [result.hypotheses[0] for result in exported_results] == expected_pieces

    [target_ids] = artifacts.tokenizers["ja"].encode([DEV_PAIRS[0][1]])  # includes the added token
    source_ids_BS, target_ids_BT = (pad_sequences([ids], special_tokens, "cpu") for ids in (sources[0], target_ids))
    with torch.no_grad():
        logits = compute_logits(model.network, artifacts.language_pair, source_ids_BS, target_ids_BT)
    logits[:, :, list(set(special_tokens.reserved_ids) - {special_tokens.eos_id})] = -1e4
    expected_log_probs = logits.log_softmax(2).gather(2, target_ids_BT[:, :, None]).flatten().tolist()
    [result] = translator.score_batch(source_pieces[:1], [[pieces[token_id] for token_id in target_ids]])
    assert result.log_probs == pytest.approx(expected_log_probs, abs=1e-3)
