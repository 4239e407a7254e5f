"""Servers in a subprocess on loopback: the command with a real model, and the web page with a scripted one."""

import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from server_support import EN_JA, send_request
from support import FORMAT_1_DIRECTORY, STORED_MODEL_DIRECTORY, make_command

import taiyaku

TESTS_DIRECTORY = Path(__file__).parents[1]
SOURCE = "We proposed a simple method for parsing."


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: str = ""  # set when the server has stopped


@contextmanager
def run_server(command):
    with subprocess.Popen(
        command, cwd=TESTS_DIRECTORY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            first_line = process.stdout.readline()
            assert first_line.startswith("Serving on "), first_line
            server = Server(first_line.split()[2], process)
            yield server
        finally:
            process.terminate()
        server.log = process.stdout.read()


def make_scripted_server_command(api_key=None, setup="pass"):
    code = (
        "from scripted_model import ScriptedModel; from taiyaku.server import serve; "
        "from taiyaku.utils.log_handler import install_log_handler; "
        f"install_log_handler(); {setup}; serve(ScriptedModel(), port=0, api_key={api_key!r})"
    )
    return [sys.executable, "-c", code]


def test_serve_command_returns_model_output(tmp_path):
    (tmp_path / "terms.csv").write_text("en,ja\nparsing,パージング\n", encoding="utf-8")
    model = taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")
    [expected] = model.translations([SOURCE], glossary=tmp_path / "terms.csv")
    [expected_verdict] = model.check([SOURCE], [expected.text])
    command = make_command(
        "serve",
        STORED_MODEL_DIRECTORY,
        FORMAT_1_DIRECTORY / "gumbel-lstm",
        "--port",
        0,
        "--glossary",
        tmp_path / "terms.csv",
    )
    with (
        run_server([*command, "--device", "cpu"]) as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
    ):
        translation = client.post("/translate", json={"q": SOURCE}).json()
        html_translation = client.post("/translate", json={"q": f"<p>{SOURCE}</p>", "format": "html"}).json()
        inspection = client.post("/inspect", json={"q": SOURCE}).json()
        languages = client.get("/languages").json()
        error_response = client.post("/translate", json={"q": SOURCE, "target": "fr"})
    assert "パージング" in expected.text
    assert translation["translatedText"] == inspection["text"] == expected.text
    assert translation["detectedLanguage"]["language"] == "en"
    assert html_translation["translatedText"] == f"<p>{expected.text}</p>"
    assert inspection["verdict"]["risk"] == pytest.approx(expected_verdict.risk, abs=1e-4)
    [attention] = inspection["attention"]
    assert len(attention["weights"]) == len(attention["target"]) > 0
    assert [language["code"] for language in languages] == ["en", "ja", "xx", "yy"]
    assert error_response.status_code == 400
    assert "en to ja" in error_response.json()["error"]
    assert server.log == ""  # including on SIGTERM


def test_text_format_keeps_whitespace_and_weblate_placeholders():
    texts = [f"  {SOURCE} \r\n\r\n\t{SOURCE}\r\n", "We proposed [X12X] for [X19X]."]
    model = taiyaku.load(STORED_MODEL_DIRECTORY, "cpu")
    [translation] = model.translate([SOURCE])
    layout, placeholders = send_request({"model": model}, json={"q": texts, **EN_JA}).json()["translatedText"]
    assert layout == texts[0].replace(SOURCE, translation)
    assert placeholders.count("[X12X]") == placeholders.count("[X19X]") == 1


def test_log_contains_no_user_text():
    with (
        run_server(make_scripted_server_command()) as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
    ):
        assert client.get("/translate?q=secret&langpair=en|ja").json()["responseData"]["translatedText"] == "ja:secret"
        assert client.get("/translate?q=secret+crash&langpair=en|ja").status_code == 500
    assert "RuntimeError" in server.log
    assert "secret" not in server.log


def test_sigterm_ends_server_with_unfinished_requests(tmp_path):
    setup = (
        "import tempfile, threading; from taiyaku.server import runner; runner.SHUTDOWN_TIMEOUT_SECONDS = 0; "
        f"tempfile.tempdir = {str(tmp_path)!r}; "
        "ScriptedModel.translations = lambda self, lines, *_, **__: "
        "lines == ['block'] and (print('blocked', flush=True), threading.Event().wait())"
    )
    upload = httpx.Request("POST", "http://localhost", files={"file": ("a.txt", "block")}, data=EN_JA)
    upload_headers = "".join(f"{name}: {value}\r\n" for name, value in upload.headers.items())
    requests = [
        b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{",
        b"GET /translate?q=block&langpair=en|ja HTTP/1.1\r\nHost: localhost\r\n\r\n",
        f"POST /translate_file HTTP/1.1\r\n{upload_headers}\r\n".encode() + upload.read(),
    ]
    with run_server(make_scripted_server_command(setup=setup)) as server, ExitStack() as stack:
        for request in requests:
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)))
            connection.sendall(request)
        output = ""
        while output.count("blocked") < 2:
            output += server.process.stdout.readline() or pytest.fail(output)
        assert list(tmp_path.iterdir())
        server.process.terminate()
        try:
            assert server.process.wait(60) == -signal.SIGTERM
        finally:
            server.process.kill()
    assert server.log.strip() == ""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_page_in_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    text = "😀𠮷 <img src=x onerror=\"document.title='run'\"> lost <b>cat</b>"
    with run_server(make_scripted_server_command("k")) as server, playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(server.url)
        page.select_option("#direction", label="English → Japanese")
        page.fill("#text", text)
        page.click("#translate")
        playwright.expect(page.locator("#status")).to_have_text("The API key is missing or wrong.")
        page.fill("#key", "k")
        page.press("#text", "Control+Enter")
        playwright.expect(page.locator("mark")).to_have_text("lost")
        assert page.text_content("#translation") == f"ja:{text.replace('lost', '')}"
        assert page.text_content("#omitted") == text
        assert page.locator("th[scope=col]").all_text_contents() == [text, "</s>"]
        assert page.locator("td").first.evaluate("cell => cell.style.backgroundColor") == "rgba(40, 110, 220, 0.75)"

        (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7")
        page.set_input_files("#file", tmp_path / "a.pdf")
        page.click("#upload")
        playwright.expect(page.locator("#status")).to_contain_text(".pdf is not a supported format")
        (tmp_path / "猫.md").write_text("# Cats\n\n\\<img src=x> broken\n", encoding="utf-8")
        page.set_input_files("#file", tmp_path / "猫.md")
        page.click("#upload")
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename == "猫.md"
        assert download.value.path().read_text("utf-8") == "# ja:Cats\n\n\\<img src=x> broken\n"
        assert "<img src=x> broken" in page.text_content("#file-warnings")

        assert page.locator("img, b").count() == 0
        assert page.title() == "taiyaku"
        assert all(url.removeprefix("blob:").startswith(server.url) for url in requested_urls)
