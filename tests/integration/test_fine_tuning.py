"""`start_from`: adapting a trained model, and never delivering a worse one."""

import pytest
from safetensors.torch import load_file
from support import assert_tensors_equal, read_checkpoint, read_log, write_corpus

import taiyaku
from taiyaku import UserError
from taiyaku.training.validation import ValidationResult

DIVERGING_SETTINGS = {"optimizer.lr": 5.0, "optimizer.warmup": 0}


def read_pairs(prefix):
    sources, targets = (prefix.with_suffix(suffix).read_text("utf-8").splitlines() for suffix in (".en", ".ja"))
    return list(zip(sources, targets, strict=True))


def read_weights(directory):
    return load_file(directory / "model.safetensors")


@pytest.fixture(scope="module")
def new_pairs(corpus_directory):
    """Pairs in which "we" has another translation than in the pretraining corpus."""
    pairs = read_pairs(corpus_directory / "train")
    return [(source, target.replace("我々", "著者ら")) for source, target in pairs if "我々は" in target][:400]


@pytest.fixture
def arguments(new_pairs, trained_model_directory, tmp_path):
    return {
        "train": write_corpus(tmp_path / "train", new_pairs[30:], "en", "ja"),
        "dev": write_corpus(tmp_path / "dev", new_pairs[:30], "en", "ja"),
        "source": "en",
        "target": "ja",
        "out": tmp_path / "run",
        "start_from": trained_model_directory,
        "device": "cpu",
    }


@pytest.fixture
def validation_prefers_last_step(monkeypatch):
    """Make the trainer select the last weights, so that only the final comparison can reject them."""
    scores = iter(range(1, 100))

    def validate(artifacts, model, dev_pairs):
        score = next(scores)
        return ValidationResult(100 / score, {"bleu": score, "chrf": score})

    monkeypatch.setattr("taiyaku.training.trainer.validate", validate)


def test_fine_tuning_learns_new_data_with_pretrained_vocabulary(arguments, trained_model_directory, caplog):
    settings = {"training.batch_size": 400, "training.epochs": 3, "optimizer.warmup": 0}
    fine_tuned = taiyaku.train(**arguments, settings=settings)
    assert fine_tuned.translate(["We proposed a simple method for parsing."])[0].startswith("著者ら")
    expected_tokenizer = (trained_model_directory / "tokenizer.ja.model").read_bytes()
    assert (arguments["out"] / "tokenizer.ja.model").read_bytes() == expected_tokenizer
    assert "before and" in caplog.text
    assert "keeps the starting model" not in caplog.text


def test_unchanged_weights_are_reported(arguments, trained_model_directory, model, caplog):
    fine_tuned = taiyaku.train(**arguments, settings=DIVERGING_SETTINGS, max_steps=3)
    assert "The weights did not change: no training step beat the starting model" in caplog.text
    assert "before and" not in caplog.text
    assert_tensors_equal(read_weights(arguments["out"]), read_weights(trained_model_directory))
    assert fine_tuned.artifacts.calibrations == model.artifacts.calibrations


@pytest.mark.usefixtures("validation_prefers_last_step")
def test_worse_model_is_rolled_back(arguments, trained_model_directory, model, new_pairs, caplog):
    settings = {"optimizer.lr": 0.3, "optimizer.warmup": 0, "search.beam": 2}
    fine_tuned = taiyaku.train(**arguments, settings=settings, max_steps=3)
    assert f"after, so {arguments['out']} keeps the starting model" in caplog.text
    pretrained_weights = read_weights(trained_model_directory)
    assert_tensors_equal(read_weights(arguments["out"]), pretrained_weights)
    assert not read_checkpoint(arguments["out"])["embeddings.ja.weight"].equal(
        pretrained_weights["embeddings.ja.weight"]
    )
    sources, references = zip(*new_pairs[:10], strict=True)
    assert fine_tuned.translations(sources) == model.translations(sources)
    assert fine_tuned.check(sources, references) == model.check(sources, references)


def test_rollback_without_reverse_direction_still_translates(arguments, model, new_pairs):
    fine_tuned = taiyaku.train(**arguments, settings=DIVERGING_SETTINGS | {"tasks.reverse": 0}, max_steps=3)
    assert fine_tuned.directions == [("en", "ja")]
    assert "reverse" not in fine_tuned.artifacts.calibrations["en", "ja"].rerank_weights
    sources = [source for source, _ in new_pairs[:10]]
    assert fine_tuned.translate(sources, plain=True) == model.translate(sources, plain=True)
    assert all(fine_tuned.translate(sources))


@pytest.mark.usefixtures("validation_prefers_last_step")
def test_fifty_pairs_finish_warmup_and_keep_pretrained_calibration(arguments, new_pairs, model, caplog):
    write_corpus(arguments["train"], new_pairs[:50], "en", "ja")
    fine_tuned = taiyaku.train(**arguments)
    assert "Keeping the starting model's calibration" in caplog.text
    assert "keeps the starting model" not in caplog.text
    assert fine_tuned.artifacts.config.optimizer.warmup <= read_log(arguments["out"])[-1]["step"] / 10
    assert fine_tuned.artifacts.calibrations == model.artifacts.calibrations


@pytest.mark.parametrize(("settings", "expected_warmup"), [({}, 1), ({"optimizer.warmup": 30}, 30)])
def test_warmup_fits_max_steps_unless_user_sets_it(settings, expected_warmup, arguments):
    fine_tuned = taiyaku.train(**arguments, settings=settings, max_steps=10)
    assert fine_tuned.artifacts.config.optimizer.warmup == expected_warmup


@pytest.mark.usefixtures("validation_prefers_last_step")
def test_large_dev_set_refits_calibration(arguments, model, monkeypatch):
    monkeypatch.setattr("taiyaku.training.finalization.MIN_CALIBRATION_PAIRS", 30)
    fine_tuned = taiyaku.train(**arguments, settings={"optimizer.lr": 0.004}, max_steps=12)
    pretrained_weights = model.artifacts.calibrations["en", "ja"].detector_weights
    assert fine_tuned.artifacts.calibrations["en", "ja"].detector_weights not in ({}, pretrained_weights)


def test_other_architecture_or_language_is_rejected(arguments):
    with pytest.raises(UserError, match=r"model\.width must stay 64, got 32"):
        taiyaku.train(**arguments, settings={"model.width": 32})
    with pytest.raises(UserError, match="does not translate from en to fr"):
        taiyaku.train(**arguments | {"target": "fr"})
