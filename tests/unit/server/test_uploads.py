import asyncio
import tempfile

import httpx
import pytest
from document_samples import READERS, get_texts, make_sample, read_document
from scripted_model import ScriptedModel
from server_support import EN_JA, send_concurrently, send_request

from taiyaku.server import create_app, downloads, uploads


@pytest.fixture(autouse=True)
def _check_temporary_files_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert list(tmp_path.iterdir()) == []


def make_upload(name, content, **fields):
    return {"url": "/translate_file", "files": {"file": (name, content)}, "data": EN_JA | fields}


def upload_and_download(upload, methods=("GET",), delay=0, model=None):
    """Return the upload's JSON body, followed by the response to each method on the download URL."""

    async def send_requests():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(model or ScriptedModel())), base_url="http://localhost:5000"
        ) as client:
            body = (await client.post(**upload)).json()
            await asyncio.sleep(delay)
            return [body, *[await client.request(method, body["translatedFileUrl"]) for method in methods]]

    return asyncio.run(send_requests())


@pytest.mark.parametrize("suffix", READERS)
def test_document_is_translated(suffix):
    _, response = upload_and_download(make_upload(f"a.{suffix.upper()}", make_sample(suffix), source="auto"))
    assert "ja:" in get_texts(read_document(suffix, response.content))[0]


def test_file_is_deleted_by_first_download():
    _, head, first, second = upload_and_download(make_upload("a.txt", "cat\n"), ["HEAD", "GET", "GET"])
    assert (head.status_code, first.text, second.status_code) == (200, "ja:cat\n", 404)
    assert first.headers["cache-control"] == "no-store"


def test_file_is_deleted_after_timeout(monkeypatch):
    monkeypatch.setattr(downloads, "DOWNLOAD_TIMEOUT_SECONDS", 0)
    _, response = upload_and_download(make_upload("a.txt", "cat"), delay=0.01)
    assert response.status_code == 404


def test_uploads_with_equal_names_get_distinct_urls():
    responses = send_concurrently([make_upload("a.txt", "cat")] * 2)
    assert len({response.json()["translatedFileUrl"] for response in responses}) == 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [("../../a.txt", "a.txt"), ("C:\\x\\a b.txt", "a%20b.txt"), ("猫" * 200 + ".txt", "%E7%8C%AB" * 60 + ".txt")],
    ids=["relative", "windows", "long"],
)
def test_file_name_is_sanitized(name, expected):
    _, response = upload_and_download(make_upload(name, "cat"))
    assert response.headers["content-disposition"] == f"attachment; filename*=UTF-8''{expected}"


def test_warnings_are_returned_and_not_logged(caplog):
    body, _ = upload_and_download(make_upload("a.json", '{"key": "broken"}'))
    assert body["warnings"] == ["a.json: key: 'broken' is left untranslated. A placeholder is missing."]
    assert "broken" not in caplog.text


def test_file_in_target_language_is_unchanged():
    _, response = upload_and_download(make_upload("a.md", "# 猫です", source="auto"))
    assert response.text == "# 猫です"


def test_encoding_field():
    upload = make_upload("a.txt", "猫".encode("cp932"), source="ja", target="en", encoding="cp932")
    assert upload_and_download(upload)[1].text == "en:猫\n"


@pytest.mark.parametrize("encoding", ["absent", "punycode", "zlib"])
def test_invalid_encoding_returns_400(encoding):
    response = send_request(**make_upload("a.txt", "a", encoding=encoding))
    assert response.status_code == 400
    assert "not a text encoding" in response.json()["error"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", "%PDF-1.7", "a.pdf: .pdf is not a supported format"),
        ("a.txt.gz", "a", "'a.txt.gz' has no supported suffix"),
        ("a.docx", "text", "Cannot read a.docx as a ZIP archive"),
        ("a.json", "[" * 300, "a.json, line 1: nesting exceeds"),
        ("a.txt", "<!DOCTYPE html>", "a.txt appears to be HTML"),
    ],
)
def test_invalid_file_returns_400_without_server_path(name, content, message):
    response = send_request(**make_upload(name, content))
    assert response.status_code == 400
    assert response.json()["error"].startswith(message)


def test_missing_file_returns_400():
    assert send_request(url="/translate_file", data=EN_JA).status_code == 400


def test_upload_requires_api_key():
    assert send_request({"api_key": "k"}, **make_upload("a.txt", "a")).status_code == 403
    assert send_request({"api_key": "k"}, **make_upload("a.txt", "a", api_key="k")).status_code == 200


@pytest.mark.parametrize(
    ("module", "limit_name", "name", "expected_status"),
    [
        (uploads, "MAX_UPLOAD_BYTES", "a.txt", 413),
        (uploads, "MAX_FILE_CHARACTERS", "a.txt", 413),
        (uploads, "MAX_FILE_CHARACTERS", "a.md", 413),
        (uploads, "MAX_CONCURRENT_FILES", "a.txt", 429),
        (downloads, "MAX_STORED_BYTES", "a.txt", 429),
    ],
)
def test_limit_is_enforced_before_translation(monkeypatch, module, limit_name, name, expected_status):
    monkeypatch.setattr(module, limit_name, 0)
    model = ScriptedModel()
    response = send_request({"model": model}, **make_upload(name, ("a" * 999 + "\n") * 100))
    assert (response.status_code, model.batches) == (expected_status, [])
