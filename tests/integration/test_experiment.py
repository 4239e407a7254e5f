import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from cli_support import invoke_cli
from lxml import html
from support import FORMAT_1_DIRECTORY, write_corpus

from taiyaku import UserError
from taiyaku.config import loader
from taiyaku.config.loader import build_config
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.experiment import execution, report_experiment, run_experiment
from taiyaku.metrics import drop, significance
from taiyaku.text.languages import LanguagePair
from taiyaku.translation.results import AttentionMap, TranslationResult

PAIRS = generate_pairs(260, seed=1)
SPLITS = {"train": PAIRS[:220], "dev": PAIRS[220:240], "test": PAIRS[240:]}
TRANSLATIONS = dict(PAIRS) | {japanese: english for english, japanese in PAIRS}
ONE_ROW = '[[rows]]\nname = "a"\nrecipe = "attention"\n'
TWO_ROWS = """
seeds = 2
[[rows]]
name = "plain"
recipe = "attention"
published = { bleu = 26.07 }
[[rows]]
name = "Both <b>"
recipe = "stepwise"
settings = { adversarial.enabled = true, model.width = 16 }
seeds = 1
"""


@pytest.fixture(autouse=True)
def _write_corpus_and_simplify_metrics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drop, "find_spec", lambda name: None)
    monkeypatch.setattr(significance, "RESAMPLE_COUNT", 20)
    for split, pairs in SPLITS.items():
        write_corpus(Path(split), pairs, "en", "ja")


class ScriptedRunModel:
    """Translates every sentence correctly, except that the last `seed` lines are empty."""

    def __init__(self, run):
        self.seed = run.seed
        config = build_config(run.settings.recipe_settings | run.settings.overrides)
        self.artifacts = SimpleNamespace(config=config)
        self.directions = [LanguagePair(run.setup.source, run.setup.target)]
        if config.tasks.autoencode != "none":
            self.directions.append(LanguagePair(run.setup.target, run.setup.target))
        self.discriminator = None
        if config.adversarial.enabled:
            self.discriminator = SimpleNamespace(
                judge=lambda sources, texts: [float(text in TRANSLATIONS) for text in texts],
                explain=lambda source, text: [(text, -1.0)],
            )

    def translate(self, lines, source, target, *, plain):
        assert plain
        return [line if source == target else TRANSLATIONS[line] for line in lines[: -self.seed]] + [""] * self.seed

    def translations(self, lines, **options):
        return [TranslationResult("猫", 0, [], attention=[AttentionMap(["cat"], ["猫"], [[1.0]])]) for _ in lines]


@pytest.fixture
def executed_runs(monkeypatch):
    """Replace training with a scripted model, and record the runs."""
    runs = []

    def train_model(run):
        runs.append(run)
        run.directory.mkdir(parents=True, exist_ok=True)
        records = [{"step": step, "loss": 1 / step} for step in range(1, 200)]
        (run.directory / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
        return ScriptedRunModel(run)

    monkeypatch.setattr(execution, "train_model", train_model)
    return runs


@pytest.fixture
def edit_builtin_recipe(tmp_path, monkeypatch):
    """Return a function that edits a private copy of the built-in recipes, as a new release would."""
    recipe_directory = shutil.copytree(loader.RECIPE_DIRECTORY, tmp_path / "recipes")
    monkeypatch.setattr(loader, "RECIPE_DIRECTORY", recipe_directory)

    def replace_text(name, old_text, new_text):
        path = recipe_directory / f"{name}.toml"
        assert old_text in path.read_text()
        path.write_text(path.read_text().replace(old_text, new_text))

    return replace_text


def run_toml(toml=TWO_ROWS, **options):
    Path("experiment.toml").write_text(toml, encoding="utf-8")
    defaults = {"train": "train", "dev": "dev", "test": "test", "source": "en", "target": "ja", "out": "out"}
    return run_experiment("experiment.toml", **defaults | options)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def test_report_contains_each_row(executed_runs):
    markdown = run_toml(settings={"model.width": "32"})
    actual_runs = [(run.setup.recipe, run.seed, run.setup.config["model.width"]) for run in executed_runs]
    assert actual_runs == [("attention", 1, 32), ("stepwise", 1, 16), ("attention", 2, 32)]
    results = read_json("out/results.json")
    translation, autoencoding = results["comparisons"]
    assert translation["systems"]["plain"]["scores"]["exact"]["values"] == [95, 90]
    assert autoencoding["source_lang"] == "ja"
    assert list(autoencoding["systems"]) == ["Both <b>"]
    assert results["rows"]["Both <b>"]["detection"]["dropped"]["auc"]["mean"] == 1
    assert Path("out/results.md").read_text(encoding="utf-8") == markdown + "\n"
    page = html.fromstring(Path("out/results.html").read_bytes())
    for expected in ("92.50 ± 3.54", "26.07", "dev BLEU", "dropped, fluent", "<b>"):
        assert expected in markdown
        assert expected in page.text_content()
    assert page.xpath("//table[@class='heatmap']//th[text()='猫']")


def test_only_unfinished_runs_are_executed(executed_runs):
    assert "Not run yet: Both" in run_toml(rows=["plain"], seeds=1)
    markdown = run_toml()
    assert run_toml() == markdown
    assert [(run.name, run.seed) for run in executed_runs] == [("plain", 1), ("Both <b>", 1), ("plain", 2)]


def test_report_needs_only_result_files(executed_runs):
    markdown = run_toml()
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns("results.*", "log.jsonl"))
    assert report_experiment("experiment.toml", "copy") == markdown


def test_report_does_not_import_torch():
    code = "import sys, taiyaku.experiment, taiyaku.report.verdicts; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_result_records_user_choices_and_resolved_config(executed_runs):
    run_toml(ONE_ROW, seeds=1, settings={"model.width": "32"})
    result = read_json("out/a/seed-1/result.json")
    assert result["format"] == 2
    assert result["setup"]["recipe"] == "attention"
    assert result["setup"]["user_settings"] == {"model.width": 32}
    assert result["setup"]["config"] == result["trained_config"]
    assert result["setup"]["config"]["search.free_repeats"] == 1  # a default that neither the recipe nor the user sets


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {}}, r"model\.width \(stored: 32, requested: 256\)"),
        ({"settings": {"model.width": 64}}, r"model\.width \(stored: 32, requested: 64\)"),
        ({"max_steps": 9}, r"max_steps \(stored: unset, requested: 9\)"),
        ({"train": ["train", "dev"]}, r"differs in data \(stored"),
        ({"toml": ONE_ROW.replace("attention", "gumbel")}, r"adversarial\.enabled \(stored: False, requested: True\)"),
    ],
)
def test_different_setup_is_rejected_with_both_values(executed_runs, options, message):
    defaults = {"toml": ONE_ROW, "settings": {"model.width": 32}}
    run_toml(**defaults, seeds=1)
    with pytest.raises(UserError, match=message):
        run_toml(**defaults | options)
    assert len(executed_runs) == 1


def test_equivalent_settings_are_same_setup(executed_runs):
    run_toml(ONE_ROW, seeds=1, settings={"model.width": 32})
    run_toml(ONE_ROW, seeds=2, settings={"model.width": "32", "search.free_repeats": 1})
    assert [run.seed for run in executed_runs] == [1, 2]


def test_setting_autosized_key_to_default_is_different_setup(executed_runs):
    toml = ONE_ROW.replace("attention", "default")
    run_toml(toml, seeds=1)
    with pytest.raises(UserError, match=r"model\.width \(stored: unset, requested: 256\)"):
        run_toml(toml, settings={"model.width": 256})


def test_new_rows_and_seeds_use_recipes_from_before_edit(executed_runs, edit_builtin_recipe, caplog):
    run_toml(ONE_ROW, seeds=1)
    edit_builtin_recipe("attention", "dropout = 0.2", "dropout = 0.4")
    run_toml(ONE_ROW + '[[rows]]\nname = "b"\nrecipe = "gumbel"', seeds=2)
    dropouts = [read_json(run.directory / "result.json")["trained_config"]["model.dropout"] for run in executed_runs]
    assert dropouts == [0.2] * 4
    assert "model.dropout (stored: 0.2, requested: 0.4)" in caplog.text
    run_toml(ONE_ROW, seeds=1, out="new")
    assert read_json("new/a/seed-1/result.json")["trained_config"]["model.dropout"] == 0.4


def test_new_seed_uses_default_from_before_edit(executed_runs):
    run_toml(ONE_ROW, seeds=1)
    path = Path("out/a/seed-1/result.json")
    result = read_json(path)
    for settings in (result["setup"]["snapshot"]["defaults"], result["setup"]["config"], result["trained_config"]):
        settings["search.free_repeats"] = 7  # as written by a release with that default
    path.write_text(json.dumps(result))
    run_toml(ONE_ROW, seeds=2)
    assert read_json("out/a/seed-2/result.json")["trained_config"]["search.free_repeats"] == 7


def test_report_names_config_difference_between_seeds(executed_runs):
    assert "differ:" not in run_toml(ONE_ROW, seeds=2)
    path = Path("out/a/seed-2/result.json")
    result = read_json(path)
    result["trained_config"]["model.width"] = 512  # as `autosize` may choose on another device
    path.write_text(json.dumps(result))
    assert "Seeds 1 and 2 of a differ: model.width is 256 and 512." in report_experiment("experiment.toml", "out")

    path = Path("out/a/seed-1/result.json")
    result = read_json(path) | {"trained_config": None}  # as in format 1
    result["setup"]["config"]["autosize"] = True
    path.write_text(json.dumps(result))
    assert "seeds of a come from different releases" in report_experiment("experiment.toml", "out")


def test_format_1_experiment_continues_after_recipe_edit(edit_builtin_recipe):
    shutil.copytree(FORMAT_1_DIRECTORY / "experiment", "out")
    shutil.copytree(FORMAT_1_DIRECTORY / "corpora", "corpora")
    arguments = read_json(FORMAT_1_DIRECTORY / "expected" / "experiment.json")["arguments"] | {"out": "out"}
    edit_builtin_recipe("attention", "dropout = 0.2", "dropout = 0.4")
    run_experiment("gumbel", **arguments | {"seeds": 2}, rows=["baseline"], device="cpu")
    results = read_json("out/results.json")
    assert results["rows"]["baseline"]["seeds"] == [1, 2]
    assert not any("differ:" in note for note in results["notes"])
    assert read_json("out/baseline/seed-2/result.json")["trained_config"]["model.dropout"] == 0.2
    arguments["settings"]["model.width"] = 24
    with pytest.raises(UserError, match=r"model\.width \(stored: 16, requested: 24\)"):
        run_experiment("gumbel", **arguments)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"setup"', "Failed to load"),
        ("[]", "Failed to load"),
        ("{}", "Failed to load"),
        ('{"format": 2}', "Failed to load"),
        ('{"format": 99}', "format"),
    ],
)
def test_unreadable_result_raises_user_error(executed_runs, content, message):
    run_toml(ONE_ROW, seeds=1)
    Path("out/a/seed-1/result.json").write_text(content)
    with pytest.raises(UserError, match=message) as error:
        run_toml(ONE_ROW, seeds=1)
    assert "seed-1" in str(error.value)


def test_reverse_row_swaps_columns(executed_runs):
    Path("pairs.tsv").write_text("\n".join(map("\t".join, SPLITS["test"])), encoding="utf-8")
    assert "## ja → en" in run_toml(ONE_ROW + 'direction = "reverse"', seeds=1, train="pairs.tsv", columns="1,2")
    [run] = executed_runs
    assert run.reader_options.source == "ja"
    assert run.reader_options.columns == "2,1"


@pytest.mark.parametrize(
    ("toml", "options", "message"),
    [
        (ONE_ROW + '[[rows]]\nname = "b"\nrecipie = "gumbel"', {}, "rows.2.recipie: .* Did you mean 'recipe'"),
        (ONE_ROW + '[[rows]]\nname = "b"\nrecipe = "gumble"', {}, "Row 'b': .* Did you mean 'gumbel'"),
        (ONE_ROW + "settings = { model.widht = 8 }", {}, "Did you mean 'model.width'"),
        (ONE_ROW + ONE_ROW.replace('"a"', '"A!"'), {}, "share the directory"),
        (ONE_ROW + "seeds = 0", {}, "rows.1.seeds=0"),
        ("title = 'nothing'", {}, "rows: Field required"),
        (TWO_ROWS, {"rows": ["plane"]}, "Did you mean 'plain'"),
        (TWO_ROWS, {"seeds": 0}, "seeds must be at least 1, got 0"),
        (TWO_ROWS, {"target": "en"}, "different language codes"),
        (TWO_ROWS, {"test": "absent"}, "absent"),
    ],
)
def test_invalid_arguments_are_rejected_before_training(executed_runs, toml, options, message):
    with pytest.raises(UserError, match=message):
        run_toml(toml, **options)
    assert not executed_runs
    assert not Path("out").exists()


def test_command_trains_real_models_in_parallel():
    Path("experiment.toml").write_text(TWO_ROWS)
    data_flags = "--train train --dev dev --test test --source en --target ja --out out"
    setting_flags = "--set model.width=16 --set model.layers=1 --set data.vocabulary=600 --set search.beam=2"
    run_flags = "--seeds 1 --max-steps 3 --jobs 2 --device cpu"
    markdown = invoke_cli("experiment", "experiment.toml", *f"{data_flags} {setting_flags} {run_flags}".split())
    assert markdown == Path("out/results.md").read_text(encoding="utf-8")
    results = read_json("out/results.json")
    compared_names = [list(comparison["systems"]) for comparison in results["comparisons"]]
    assert compared_names == [["plain", "Both <b>"], ["Both <b>"]]
    system = results["rows"]["Both <b>"]
    assert all(system["curves"][0].values())
    assert 0 <= system["detection"]["repeated"]["auc"]["mean"] <= 1
    assert system["explanations"][0]["verdicts"]["reference"]["words"]
    attention = system["attention"][0]
    assert [len(row) for row in attention["weights"]] == [len(attention["source"])] * len(attention["target"])
