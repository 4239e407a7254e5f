"""Whole commands. A test uses a subprocess only if it concerns signals, pipes or imports."""

import errno
import gzip
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cli_support import invoke_cli
from support import (
    FORMAT_1_DIRECTORY,
    STORED_MODEL_DIRECTORY,
    format_cli_flags,
    generate_cipher_pairs,
    make_command,
    make_train_arguments,
    run_command,
    write_corpus,
)

import taiyaku
from taiyaku import UserError

SOURCE = "We proposed a simple method for parsing."
TARGET = "我々は構文解析のための単純な手法を提案した。"
TRANSLATE = ("translate", STORED_MODEL_DIRECTORY, "--device", "cpu")
requires_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def translation():
    """The stored model's translation of SOURCE."""
    [text] = taiyaku.load(STORED_MODEL_DIRECTORY, "cpu").translate([SOURCE])
    return text


def write_file(name, text, encoding="utf-8"):
    path = Path(name)
    path.write_text(text, encoding=encoding)
    return path


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


def start_translation_to_file(name):
    """Return a process that has written the translation of SOURCE to its temporary file and waits for more input."""
    process = subprocess.Popen(make_command(*TRANSLATE, "-o", name), stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdin.write(f"{SOURCE}\n".encode())
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_size for path in Path().glob(".*/*")), process)
    return process


@pytest.mark.parametrize(
    "recipe", ["attention", "gumbel", "backward", "multitask", "stepwise", "autoencoder", "default"]
)
def test_every_recipe_learns_cipher_task(recipe, tmp_path):
    arguments = make_train_arguments(
        tmp_path,
        1600,
        optimizer__name="adam",
        optimizer__lr=0.015,
        optimizer__warmup=10,
        optimizer__schedule="linear",
        model__width=32,
        model__layers=1,
        model__dropout=0,
        data__tokenizer="words",
        training__batch_size=32,
    )
    invoke_cli("train", recipe, *format_cli_flags(arguments), "--out", "model", "--max-steps", 450)
    write_corpus(Path("test"), generate_cipher_pairs(50, seed=2), "xx", "yy")
    source = "yy" if recipe == "autoencoder" else "xx"
    invoke_cli("translate", "model", "-i", f"test.{source}", "-o", "output", "--source", source, "--target", "yy")
    [scores] = json.loads(invoke_cli("score", "output", "--ref", "test.yy", "--lang", "yy", "--pretokenized", "--json"))
    assert scores["exact"] >= 85


@pytest.mark.parametrize("mono_flags", [["--mono=news.txt"], ["--mono=yy=a.txt", "--mono=yy=b.txt"]])
def test_invalid_mono_option_raises_user_error(tmp_path, mono_flags):
    with pytest.raises(UserError, match=r"--mono takes .*\.txt"):
        invoke_cli("train", *format_cli_flags(make_train_arguments(tmp_path)), "--out", "model", *mono_flags)


def test_stdin_is_translated_line_by_line_and_closed_pipe_is_silent(translation):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(make_command(*TRANSLATE), **pipes, encoding="utf-8", bufsize=1) as process:
        for line, expected in ((SOURCE, translation), ("", ""), (f"{SOURCE}\r", translation)):
            process.stdin.write(line + "\n")
            assert process.stdout.readline() == expected + "\n"
        process.stdout.close()
        process.stdin.write(SOURCE + "\n")
        process.stdin.close()
        assert process.stderr.read() == ""


def test_user_error_prints_one_line():
    result = run_command("score", "absent", "--ref", "absent", "--lang", "ja")
    assert result.returncode == 1
    assert result.stdout == ""
    [message] = result.stderr.splitlines()
    assert "absent" in message


@pytest.mark.parametrize(
    "arguments", [["--help"], ["score", "text", "--ref", "text", "--lang", "ja", "--html", "page"]]
)
def test_help_and_score_do_not_import_torch(arguments):
    write_file("text", TARGET)
    command = [sys.executable, "-X", "importtime", "-m", "taiyaku", *arguments]
    import_log = subprocess.run(command, capture_output=True, check=True).stderr
    assert b"typer" in import_log
    assert b"torch" not in import_log


@pytest.mark.parametrize("output_name", ["text", "terms.csv"])
def test_output_cannot_overwrite_input(tmp_path, output_name):
    write_file("text", SOURCE)
    write_file("terms.csv", "en,ja\nparsing,パージング\n")
    content = Path(output_name).read_bytes()
    with pytest.raises(UserError, match="is the input file"):
        invoke_cli(*TRANSLATE, "-i", "text", "--glossary", "terms.csv", "-o", tmp_path / output_name)
    assert Path(output_name).read_bytes() == content


def test_late_decoding_error_keeps_previous_output():
    Path("text").write_bytes(b"\n" * 100_000 + b"\xff")
    output_path = write_file("output", "old")
    with pytest.raises(UserError, match="--encoding"):
        invoke_cli(*TRANSLATE, "-i", "text", "-o", output_path)
    assert output_path.read_text() == "old"


def test_sigterm_keeps_previous_output_and_leaves_no_temporary_file():
    output_path = write_file("output", "old")
    with start_translation_to_file(output_path) as process:
        process.terminate()
        assert process.wait() == -signal.SIGTERM
        assert process.stderr.read() == b""
    assert list(Path().iterdir()) == [output_path]
    assert output_path.read_text() == "old"


def test_concurrent_commands_leave_one_complete_output(translation):
    input_path = write_file("text", f"{SOURCE}\n" * 3)
    output_path = Path("output")
    with start_translation_to_file(output_path) as process:
        invoke_cli(*TRANSLATE, "-i", input_path, "-o", output_path)
        assert output_path.read_text("utf-8") == f"{translation}\n" * 3
        process.communicate()
    assert process.returncode == 0
    assert output_path.read_text("utf-8") == f"{translation}\n"
    assert set(Path().iterdir()) == {input_path, output_path}


def test_output_to_redirected_stdout_is_appended(translation):
    write_file("text", SOURCE)
    with write_file("all.txt", "earlier\n").open("a") as stdout:
        subprocess.run(make_command(*TRANSLATE, "-i", "text", "-o", "/dev/stdout"), stdout=stdout, check=True)
    assert Path("all.txt").read_text("utf-8") == f"earlier\n{translation}\n"


def test_full_disk_error_names_output_and_keeps_previous_content(monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_no_space)
    input_path = write_file("text", SOURCE)
    output_path = write_file("output", "old")
    with pytest.raises(OSError, match="No space left on device: 'output'"):
        invoke_cli(*TRANSLATE, "-i", input_path, "-o", output_path)
    assert output_path.read_text() == "old"
    assert set(Path().iterdir()) == {input_path, output_path}


@requires_dev_full
@pytest.mark.parametrize(("flags", "expected_name"), [([], "stdout"), (["--html", "/dev/full"], "/dev/full")])
def test_full_device_prints_one_line_with_its_name(flags, expected_name):
    write_file("text", SOURCE)
    command = make_command("score", "text", "--ref", "text", "--lang", "en", *flags)
    with Path("/dev/full").open("w") as stdout:
        result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr == f"taiyaku: {expected_name}: No space left on device.\n"


def test_json_n_best_and_glossary(translation):
    write_file("text", f"{SOURCE}\n\n", "utf-16")
    write_file("terms.csv", "ja,en\nパージング,parsing\n", "utf-16")
    arguments = [*TRANSLATE, "-i", "text", "--encoding", "utf-16"]
    record, blank_record = map(json.loads, invoke_cli(*arguments, "--json", "--glossary", "terms.csv").splitlines())
    assert list(record) == [
        "source",
        "text",
        "score",
        "n_best",
        "missed_terms",
        "warnings",
        "log_probability",
        "match",
        "risk",
        "flagged",
        "issues",
        "omission_risk",
        "judged",
    ]
    assert "パージング" in record["text"]
    assert 0 <= record["risk"] <= 1
    assert blank_record["text"] == ""
    assert blank_record["issues"] == []
    assert invoke_cli(*arguments, "--n-best", 2).startswith(translation + "\t")


def test_compressed_po_file_is_translated_in_place(translation):
    path = Path("ja.po.gz")
    path.write_bytes(gzip.compress(f'msgid "{SOURCE}"\nmsgstr ""\n'.encode()))
    invoke_cli(*TRANSLATE, "-i", path, "-o", path)
    assert gzip.decompress(path.read_bytes()).decode().endswith(f'#, fuzzy\nmsgid "{SOURCE}"\nmsgstr "{translation}"\n')


def test_po_file_is_read_and_written_in_given_encoding(translation):
    translated_entry = 'msgid "Table"\nmsgstr "表示"\n\n'
    path = write_file("ja.po", f'{translated_entry}msgid "{SOURCE}"\nmsgstr ""\n', "cp932")
    invoke_cli(*TRANSLATE, "-i", path, "-o", path, "--encoding", "cp932")
    assert path.read_text("cp932").endswith(f'{translated_entry}#, fuzzy\nmsgid "{SOURCE}"\nmsgstr "{translation}"\n')


def test_po_file_is_translated_in_place_and_can_be_checked(trained_model_directory):
    incomplete = TARGET.replace("構文解析のための", "")
    path = write_file(
        "ja.po", f'msgctxt "old"\nmsgid "{SOURCE}"\nmsgstr "{incomplete}"\n\nmsgid "{SOURCE}"\nmsgstr ""\n'
    )
    invoke_cli("translate", trained_model_directory, "-i", path, "-o", path)
    # The file's finished entry is an exact match.
    assert path.read_text("utf-8").endswith(f'#, fuzzy\nmsgid "{SOURCE}"\nmsgstr "{incomplete}"\n')
    [record] = map(json.loads, invoke_cli("check", trained_model_directory, "--src", path, "--json").splitlines())
    assert record["issues"][0]["kind"] == "omitted"


def test_check_prints_riskiest_line_first_and_writes_page(trained_model_directory):
    write_corpus(Path("pairs"), [(SOURCE, TARGET), (SOURCE, "我々は提案した。")], "en", "ja")
    output = invoke_cli(
        "check", trained_model_directory, "--src", "pairs.en", "--hyp", "pairs.ja", "--html", "page.html"
    )
    assert output.index("我々は提案した。") < output.index(TARGET)
    assert '<mark class="omitted" title=' in Path("page.html").read_text("utf-8")


def test_check_page_cannot_overwrite_corpus_file():
    write_corpus(Path("pairs"), [(SOURCE, TARGET)], "en", "ja")
    with pytest.raises(UserError, match="is the input file"):
        invoke_cli("check", STORED_MODEL_DIRECTORY, "--src", "pairs", "--html", "pairs.ja")


def test_check_and_export_name_required_recipe():
    lstm_directory = FORMAT_1_DIRECTORY / "gumbel-lstm"
    with pytest.raises(UserError, match="default recipe"):
        invoke_cli("check", lstm_directory, "--src", FORMAT_1_DIRECTORY / "corpora" / "cipher-dev")
    pytest.importorskip("ctranslate2")
    with pytest.raises(UserError, match=r"LSTM.*default recipe"):
        invoke_cli("export", lstm_directory, "--out", "export")
