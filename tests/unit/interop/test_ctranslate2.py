import os
import stat
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from model_support import CPU
from sentencepiece import SentencePieceProcessor
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY

import taiyaku
from taiyaku.artifacts.loading import build_model, load_model
from taiyaku.data.batching import pad_sequences
from taiyaku.utils.errors import UserError

ctranslate2 = pytest.importorskip("ctranslate2")

from taiyaku.interop.ctranslate2 import export_model  # noqa: E402


def read_dev_lines(language):
    return (FORMAT_1_DIRECTORY / "corpora" / f"abstracts-dev.{language}").read_text(encoding="utf-8").splitlines()[:30]


def export_stored_model(output_directory, model_directory=STORED_MODEL_DIRECTORY):
    artifacts, model = load_model(model_directory, CPU)
    export_model(artifacts, model, artifacts.language_pair, output_directory)


@pytest.mark.parametrize("source", ["en", "ja"])
def test_exported_model_gives_same_greedy_output(source, tmp_path):
    model = taiyaku.load(STORED_MODEL_DIRECTORY, "cpu", "float32")
    export_model(model.artifacts, model.network, model.resolve_language_pair(source, None), tmp_path)
    lines = read_dev_lines(source)
    source_pieces = SentencePieceProcessor(str(tmp_path / "source.model")).encode(lines, out_type=str)
    results = ctranslate2.Translator(str(tmp_path)).translate_batch(source_pieces, beam_size=1)
    translations = SentencePieceProcessor(str(tmp_path / "target.model")).decode([r.hypotheses[0] for r in results])
    assert translations == model.translate(lines, source, beam=1, plain=True)


@pytest.mark.parametrize(
    "options",
    [{"norm_position": "post", "activation": "swish", "position_encoding": "marian"}, {"activation": "gelu"}],
)
@torch.no_grad()
def test_exported_transformer_options_give_same_log_probs(options, tmp_path):
    artifacts, _ = load_model(STORED_MODEL_DIRECTORY, CPU)
    config = artifacts.config.model_copy(update={"model": artifacts.config.model.model_copy(update=options)})
    artifacts = replace(artifacts, config=config)
    model = build_model(artifacts).eval()
    special_tokens = artifacts.special_tokens
    weight, bias = model.get_output_projection("ja")
    bias[list(set(special_tokens.reserved_ids) - {special_tokens.eos_id})] = -1e4
    export_model(artifacts, model, artifacts.language_pair, tmp_path)

    ids = {}
    pieces = {}
    for language, tokenizer in artifacts.tokenizers.items():
        [token_ids] = tokenizer.encode(read_dev_lines(language)[:1])
        ids[language] = pad_sequences([token_ids], special_tokens, CPU)
        pieces[language] = [tokenizer.get_pieces()[token_id] for token_id in token_ids]
    output = model.decode_teacher_forced(
        artifacts.language_pair, model.encode(artifacts.language_pair, ids["en"]), ids["ja"]
    )
    expected = (output.hidden_states_NTD @ weight.T + bias).log_softmax(2).gather(2, ids["ja"][:, :, None])
    [result] = ctranslate2.Translator(str(tmp_path)).score_batch([pieces["en"]], [pieces["ja"]])
    assert result.log_probs == pytest.approx(expected.flatten().tolist(), abs=1e-3)


def test_export_fills_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_stored_model(Path())
    filenames = {path.name for path in Path().iterdir()}
    assert {"model.bin", "config.json", "source.model", "target.model"} <= filenames
    assert filenames == {path.name for path in tmp_path.iterdir() if path.is_file()}
    ctranslate2.Translator(".")


@pytest.mark.parametrize("umask", [0o022, 0o007])
@pytest.mark.parametrize("is_existing", [False, True])
def test_umask_determines_modes(umask, is_existing, tmp_path):
    output_directory = tmp_path / "parent" / "export"
    previous_umask = os.umask(umask)
    try:
        if is_existing:
            output_directory.mkdir(parents=True)
        export_stored_model(output_directory)
    finally:
        os.umask(previous_umask)
    for path in tmp_path.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o777 if path.is_dir() else 0o666) & ~umask


@pytest.mark.parametrize("directory_name", [".", "new"])
def test_failed_export_leaves_no_files(directory_name, tmp_path, monkeypatch):
    def fail_write(path, content):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_write)
    with pytest.raises(OSError, match="No space"):
        export_stored_model(tmp_path / directory_name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("relative_path", "message"), [(".", "not empty"), ("notes.txt", "is a file")])
def test_existing_files_are_not_overwritten(relative_path, message, tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    with pytest.raises(UserError, match=message):
        export_stored_model(tmp_path / relative_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_lstm_is_rejected(tmp_path):
    with pytest.raises(UserError, match="no LSTM"):
        export_stored_model(tmp_path, FORMAT_1_DIRECTORY / "gumbel-lstm")
