"""Whole training runs: schedules, limits, input errors and numerical failures."""

import math
import os
import re
import stat

import pytest
import torch
from safetensors.torch import load_file
from support import assert_tensors_equal, generate_cipher_pairs, make_train_arguments, read_log, write_corpus

import taiyaku
from taiyaku import UserError
from taiyaku.training.autosize import compute_autosize_config
from taiyaku.training.objectives.cross_entropy import CrossEntropyObjective
from taiyaku.training.trainer import Trainer
from taiyaku.training.validation import ValidationResult

RECIPES = ["attention", "gumbel", "backward", "multitask", "stepwise", "autoencoder", "default"]


def script_validation(monkeypatch, results):
    """Make validation return `results` in order. The returned list receives the weights at each validation."""
    remaining_results = iter(results)
    validated_weights = []

    def validate(artifacts, model, dev_pairs):
        validated_weights.append({name: tensor.clone() for name, tensor in model.state_dict().items()})
        return next(remaining_results)

    monkeypatch.setattr("taiyaku.training.trainer.validate", validate)
    return validated_weights


class FakeClock:
    """Advances only during training steps."""

    def __init__(self, monkeypatch, seconds_per_step):
        self.seconds = 0
        run_step = Trainer._run_step

        def run_timed_step(*arguments):
            run_step(*arguments)
            self.seconds += seconds_per_step

        monkeypatch.setattr(Trainer, "_run_step", run_timed_step)
        for module in ("trainer", "pipeline", "time_budget"):
            monkeypatch.setattr(f"taiyaku.training.{module}.monotonic", lambda: self.seconds)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed must be non-negative, got -1"),
        ({"max_steps": 0}, "max_steps must be positive, got 0"),
        ({"max_minutes": math.nan}, "max_minutes must be positive and finite, got nan"),
        ({"source": "../x"}, "source must be a language code"),
        ({"target": "xx"}, "must be different language codes"),
        ({"settings": {"model.width": 0}}, "model.width"),
    ],
)
def test_invalid_arguments_raise_before_any_file_is_written(arguments, message, tmp_path):
    with pytest.raises(UserError, match=message):
        taiyaku.train(**make_train_arguments(tmp_path) | arguments, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_log_counts_target_tokens_including_eos(tmp_path):
    taiyaku.train("attention", **make_train_arguments(tmp_path, training__epochs=2), out=tmp_path / "run")
    record = read_log(tmp_path / "run")[-1]
    assert record["step"] == 16
    assert record["target_tokens"] == 2 * sum(len(target.split()) + 1 for _, target in generate_cipher_pairs(120))
    assert record["seconds"] > 0
    assert record["loss"] > 0


def test_plateau_halves_learning_rate_and_keeps_best_weights(tmp_path, monkeypatch):
    results = [ValidationResult(perplexity, {"bleu": 0, "chrf": 0}) for perplexity in (9, 8, 8.5, 8.2, 8.4, 1)]
    validated_weights = script_validation(monkeypatch, results)
    taiyaku.train("attention", **make_train_arguments(tmp_path, 16, training__patience=3), out=tmp_path / "run")
    assert [record["lr"] for record in read_log(tmp_path / "run")] == [1, 1, 1, 0.5, 0.5]
    assert_tensors_equal(load_file(tmp_path / "run" / "model.safetensors"), validated_weights[1])


@pytest.mark.parametrize(("reference", "label", "best_step"), [("A B", "chrF", 3), ("A B C D", "BLEU", 2)])
def test_selection_metric_follows_reference_length(reference, label, best_step, tmp_path, monkeypatch, caplog):
    # BLEU ties at every step, so perplexity decides under it.
    scores = [(9, 10), (7, 20), (8, 60), (7.5, 30)]
    results = [ValidationResult(perplexity, {"bleu": 0, "chrf": chrf}) for perplexity, chrf in scores]
    validated_weights = script_validation(monkeypatch, results)
    arguments = make_train_arguments(tmp_path, 16, training__keep_best_by="bleu", training__epochs=4)
    write_corpus(arguments["dev"], [(reference.lower(), reference)], "xx", "yy")
    taiyaku.train("attention", **arguments, out=tmp_path / "run")
    assert_tensors_equal(load_file(tmp_path / "run" / "model.safetensors"), validated_weights[best_step - 1])
    assert f"Dev {label}" in caplog.text
    assert f"The model (step {best_step})" in caplog.text


def test_linear_schedule_reaches_zero_at_time_limit(tmp_path, monkeypatch, caplog):
    clock = FakeClock(monkeypatch, seconds_per_step=1)
    arguments = make_train_arguments(tmp_path, training__epochs=1000, optimizer__warmup=0)
    taiyaku.train(**arguments, out=tmp_path / "run", max_minutes=1)
    learning_rates = [record["lr"] for record in read_log(tmp_path / "run")]
    assert learning_rates == sorted(learning_rates, reverse=True)
    assert learning_rates[-1] == 0 < learning_rates[-2]
    assert 51 <= clock.seconds <= 60
    assert "undertrained" not in caplog.text


@pytest.mark.parametrize("recipe", ["default", "attention"])
def test_slow_machine_uses_time_limit_and_reports_undertraining(recipe, tmp_path, monkeypatch, caplog):
    clock = FakeClock(monkeypatch, seconds_per_step=20)
    arguments = make_train_arguments(tmp_path, data__cleaning="untranslated")  # the corpus has duplicates
    taiyaku.train(recipe, **arguments, out=tmp_path / "run", max_minutes=8)
    assert 0.85 * 480 <= clock.seconds <= 480
    assert "undertrained: --max-minutes 8 allowed 2 full epochs" in caplog.text


def test_autosize_uses_pair_count_after_max_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr("taiyaku.training.autosize.BYTES_PER_TOKEN", 0.002)  # as if the corpus were 4,000 times larger
    arguments = make_train_arguments(tmp_path, data__max_pairs=30)
    del arguments["settings"]["model.width"]
    cpu = torch.device("cpu")
    assert compute_autosize_config(120, generate_cipher_pairs(120), cpu, 1000)["model.width"] > 128
    model = taiyaku.train(**arguments, out=tmp_path / "run", max_steps=1, max_minutes=1000)
    assert model.artifacts.config.model.width == 128


def test_file_encoding_and_format_do_not_change_weights(tmp_path):
    pairs = [(f"Go {count} times.", f"がぎ{count}回。") for count in range(40)]
    write_corpus(tmp_path / "clean", pairs, "en", "ja")
    for language, lines in zip(("en", "ja"), zip(*pairs, strict=True), strict=True):
        text = "\ufeff" + " \r\n".join(lines).replace("がぎ", "か\u3099き\u3099")
        (tmp_path / f"decomposed.{language}").write_bytes(text.encode("utf-16"))
    (tmp_path / "table.csv").write_text("日本語;English\n" + "".join(f"{ja};{en}\n" for en, ja in pairs), "cp932")
    arguments = {"source": "en", "target": "ja", "max_steps": 2, "settings": {"model.width": 8}, "device": "cpu"}
    weights = []
    for name, encoding in [("clean", "utf-8"), ("decomposed", "utf-16"), ("table.csv", "cp932")]:
        taiyaku.train("backward", **arguments, train=tmp_path / name, encoding=encoding, out=tmp_path / encoding)
        weights.append(load_file(tmp_path / encoding / "model.safetensors"))
    assert_tensors_equal(weights[1], weights[0])
    assert_tensors_equal(weights[2], weights[0])


def test_small_corpus_suggests_fine_tuning(tmp_path, caplog):
    taiyaku.train("backward", **make_train_arguments(tmp_path), out=tmp_path / "run", max_steps=1)
    assert "--from" in caplog.text


def test_directory_is_reusable_after_input_error(tmp_path):
    arguments = make_train_arguments(tmp_path) | {"out": tmp_path / "run", "max_steps": 1}
    (tmp_path / "train.yy").write_text("A\nB\n")
    with pytest.raises(UserError, match=r"train.xx has 120 lines .*train.yy has 2"):
        taiyaku.train("attention", **arguments)
    make_train_arguments(tmp_path)
    assert taiyaku.train("attention", **arguments).directions == [("xx", "yy")]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_file_modes_follow_umask(umask, tmp_path):
    arguments = make_train_arguments(tmp_path)
    previous_umask = os.umask(umask)
    try:
        taiyaku.train("attention", **arguments, out=tmp_path / "run", max_steps=1)
    finally:
        os.umask(previous_umask)
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert len(files) >= 9
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in files} == {
        path.name: 0o666 & ~umask for path in files
    }


@pytest.mark.parametrize("recipe", RECIPES)
def test_non_finite_steps_are_skipped_until_limit(recipe, tmp_path, monkeypatch):
    compute_loss = CrossEntropyObjective.compute_loss
    steps = iter(range(1, 1000))

    def compute_failing_loss(*arguments):
        loss = compute_loss(*arguments)
        step = next(steps)
        return loss._replace(value=loss.value + math.nan) if step == 3 or step > 10 else loss

    monkeypatch.setattr(CrossEntropyObjective, "compute_loss", compute_failing_loss)
    arguments = make_train_arguments(tmp_path, 160, training__checkpoint_seconds=0)
    with pytest.raises(UserError, match=r"step 30: .* not finite for 20 consecutive steps"):
        taiyaku.train(recipe, **arguments, out=tmp_path / "run")
    assert read_log(tmp_path / "run")[0]["skipped"] == 1
    assert all(weight.isfinite().all() for weight in taiyaku.load(tmp_path / "run").network.parameters())


def test_bfloat16_training_tracks_float32_and_stores_float32(tmp_path):
    perplexities = {}
    for precision in ("float32", "bfloat16"):
        arguments = make_train_arguments(
            tmp_path, training__precision=precision, adversarial__enabled=True, optimizer__warmup=0
        )
        taiyaku.train("stepwise", **arguments, out=tmp_path / precision, max_steps=16)
        perplexities[precision] = read_log(tmp_path / precision)[-1]["dev_perplexity"]
        weights = load_file(tmp_path / precision / "model.safetensors")
        assert {weight.dtype for weight in weights.values()} == {torch.float32}
    assert perplexities["bfloat16"] == pytest.approx(perplexities["float32"], rel=0.02)
    assert perplexities["bfloat16"] != perplexities["float32"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_lexical_discriminator_learns_omissions_and_repetitions(precision, tmp_path):
    arguments = make_train_arguments(
        tmp_path,
        400,
        training__precision=precision,
        optimizer__name="adam",
        optimizer__lr=0.01,
        adversarial__discriminator="lexical",
        adversarial__corrupted_negatives=True,
    )
    taiyaku.train("gumbel", **arguments, out=tmp_path / "run", max_steps=75)
    discriminator = taiyaku.load(tmp_path / "run").discriminator
    correct, omitted, repeated = discriminator.judge(["c a h e"] * 3, ["C A H E", "C A E", "C A A H E"])
    assert correct > 0.5 > max(omitted, repeated)


def test_monolingual_text_pretrains_autoencoder(tmp_path):
    mono_path = tmp_path / "mono"
    mono_path.write_text("Y Z\nZ\nZ Y Y\n" * 160)
    arguments = make_train_arguments(
        tmp_path, data__tokenizer="words", optimizer__warmup=0, optimizer__lr=0.03, tasks__mono_epochs=3
    )
    model = taiyaku.train("stepwise", **arguments, mono={"yy": mono_path}, out=tmp_path / "run", max_steps=90)
    assert model.translate(["Z Y Y", "Y Z"], "yy", "yy") == ["Z Y Y", "Y Z"]
    with pytest.raises(UserError, match="mono_epochs=3 pre-trains an autoencoder"):
        taiyaku.train("attention", **arguments, mono={"yy": mono_path}, out=tmp_path / "other")


@pytest.mark.parametrize(
    ("recipe", "language", "text", "message"),
    [
        ("attention", "ja", "猫", "needs a model of both directions or an autoencoder"),
        ("default", "de", "Katze", "takes text in en or ja, got 'de'"),
        ("default", "ja", "A cat.", "does not appear to be in Japanese"),
        ("default", "ja", "\n", "has no line of 1 to 100 tokens"),
        ("default", "ja", "犬です。", "outside the dev set"),
    ],
)
def test_unusable_monolingual_text_raises_before_any_file_is_written(recipe, language, text, message, tmp_path):
    arguments = make_train_arguments(tmp_path, data__tokenizer="words") | {"source": "en", "target": "ja"}
    write_corpus(tmp_path / "train", [("It is a cat.", "猫です。"), ("It is a bird.", "鳥です。")], "en", "ja")
    write_corpus(tmp_path / "dev", [("It is a dog.", "犬です。")], "en", "ja")
    (tmp_path / "mono").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        taiyaku.train(recipe, **arguments, mono={language: tmp_path / "mono"}, out=tmp_path / "run")
    assert not (tmp_path / "run" / "model.json").exists()


@pytest.mark.parametrize(("mono_delay", "is_used"), [(0, True), (1, False)])
def test_default_recipe_back_translates_or_warns_that_it_ended_first(mono_delay, is_used, tmp_path, caplog):
    arguments = make_train_arguments(tmp_path, tasks__mono_delay=mono_delay, search__rerank=False)
    model = taiyaku.train(**arguments, mono={"yy": tmp_path / "train.yy"}, out=tmp_path / "run", max_steps=4)
    assert model.artifacts.config.tasks.reverse == 1
    assert ("before it used the --mono text" not in caplog.text) == is_used


def test_monolingual_steps_do_not_dilute_adversarial_metrics(tmp_path):
    arguments = make_train_arguments(tmp_path, tasks__mono_delay=0, adversarial__enabled=True, optimizer__lr=1e-9)
    taiyaku.train("stepwise", **arguments, mono={"yy": tmp_path / "train.yy"}, out=tmp_path / "run", max_steps=10)
    assert read_log(tmp_path / "run")[-1]["discriminator_loss"] == pytest.approx(2 * math.log(2), rel=0.05)  # untrained


def test_reward_recipe_keeps_last_weights_even_if_dev_score_falls(tmp_path, caplog):
    caplog.set_level("INFO")
    arguments = make_train_arguments(tmp_path, optimizer__lr=0.02, optimizer__warmup=0, search__rerank=False)
    taiyaku.train(**arguments, out=tmp_path / "base", max_steps=40)
    arguments["settings"]["optimizer.lr"] = 1.0
    taiyaku.train("reward", **arguments, start_from=tmp_path / "base", out=tmp_path / "run", max_steps=3)
    before, after = re.search(r"(\S+) before and (\S+) after\. The model \(step 3\)", caplog.text).groups()
    assert float(after) < float(before)
    assert "reward" in read_log(tmp_path / "run")[-1]


def test_new_transformer_is_initialized_from_lexicon_and_counts(tmp_path):
    arguments = make_train_arguments(tmp_path, model__width=64, optimizer__lr=1e-9, data__tokenizer="words")
    model = taiyaku.train(**arguments, out=tmp_path / "run", max_steps=1)

    def embed_words(language, text):
        [ids] = model.artifacts.tokenizers[language].encode([text])
        return model.network.get_embedding(language).weight[ids]

    similarities = embed_words("xx", "a b c d e f g h") @ embed_words("yy", "A B C D E F G H").T
    assert similarities.argmax(1).tolist() == list(range(8))
    _, bias = model.network.get_output_projection("yy")
    assert bias.argmax() == model.artifacts.special_tokens.eos_id


def test_tensorboard_receives_logged_metrics(tmp_path):
    event_accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    taiyaku.train("attention", **make_train_arguments(tmp_path), out=tmp_path / "run", max_steps=20)
    events = event_accumulator.EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([record["loss"] for record in read_log(tmp_path / "run")])
