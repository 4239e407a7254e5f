import pytest
from scripted_model import ScriptedModel
from server_support import EN_JA, send_concurrently, send_get, send_request

from taiyaku.server import batcher
from taiyaku.server.service import MAX_BODY_BYTES, MAX_ITEM_COUNT
from taiyaku.translation.glossary import Glossary


@pytest.mark.parametrize(
    "body", [{"json": {"q": "猫 & +"}}, {"data": {"q": "猫 & +"}}, {"files": {"q": (None, "猫 & +")}}]
)
def test_translate_accepts_json_and_forms(body):
    assert send_request(**body).json() == {
        "translatedText": "en:猫 & +",
        "detectedLanguage": {"confidence": 100, "language": "ja"},
    }


def test_list_request_gets_list_response():
    assert send_request(json={"q": ["a", "b"], "alternatives": 2, **EN_JA}).json() == {
        "translatedText": ["ja:a", "ja:b"],
        "alternatives": [["ja:a!", "ja:a!!"], ["ja:b!", "ja:b!!"]],
    }


def test_target_determines_automatic_source():
    response = send_request(json={"q": "DVDを", "source": "auto", "target": "en"})
    assert response.json() == {"translatedText": "en:DVDを", "detectedLanguage": {"confidence": 25, "language": "ja"}}


def test_languages_detect_and_health_endpoints():
    assert send_get("/languages").json() == [
        {"code": "en", "name": "English", "targets": ["ja"]},
        {"code": "ja", "name": "Japanese", "targets": ["en"]},
    ]
    assert send_request(url="/detect", data={"q": "猫です"}).json()[0] == {"confidence": 100, "language": "ja"}
    assert send_get("/health").json() == {"status": "ok", "keyRequired": False}


def test_apertium_request():
    response = send_get("/translate?q=a+b&langpair=en_US|ja&markUnknown=no&key=k", {"api_key": "k"})
    assert response.json() == {"responseStatus": 200, "responseData": {"translatedText": "ja:a b"}}


@pytest.mark.parametrize(("langpair", "message"), [("fr|ja", "translates en to ja"), ("en", "two codes")])
def test_apertium_error(langpair, message):
    body = send_get(f"/translate?q=a&langpair={langpair}").json()
    assert body["responseStatus"] == 400
    assert message in body["responseDetails"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{}", "q: Field required"),
        (b'{"q": ""}', "no text"),
        (b'{"q": []}', "no text"),
        (b'{"q": [1]}', "valid string"),
        (b'{"q": "a", "target": "fr"}', "translates en to ja"),
        (b'{"q": "a", "format": "pdf"}', "format=pdf"),
        (b'{"q": "a", "alternatives": "many"}', "alternatives=many"),
        (b'{"q": "\\ud800"}', "Invalid JSON"),
        (b'{"q": "\xff"}', "Invalid JSON"),
        (b"[]", "Invalid request"),
    ],
)
def test_invalid_request_names_cause(body, message):
    response = send_request(content=body, headers={"content-type": "application/json"})
    assert response.status_code == 400
    assert message in response.json()["error"]


def test_glossary_applies_in_both_directions():
    app_options = {"glossary": Glossary({"cat": "猫"})}
    assert send_request(app_options, json={"q": "cat 猫", **EN_JA}).json()["missedTerms"] == ["cat"]
    assert send_request(app_options, json={"q": ["cat 猫", "犬"], "target": "en"}).json()["missedTerms"] == [["猫"], []]


def test_concurrent_requests_are_batched_by_direction():
    model = ScriptedModel()
    targets = ["ja", "en"] * 4
    requests = [
        {"json": {"q": [f"a{index}", f"b{index}"], "source": source, "target": target}}
        for index, (source, target) in enumerate(zip(reversed(targets), targets, strict=True))
    ]
    responses = send_concurrently(requests, model, beam=3, plain=True)
    expected = [[f"{target}:a{index}", f"{target}:b{index}"] for index, target in enumerate(targets)]
    assert [response.json()["translatedText"] for response in responses] == expected
    assert [len(batch) for batch in model.batches] == [8, 8]
    assert model.search_options == {"beam": 3, "plain": True}


def test_failing_request_is_isolated_and_its_text_is_not_logged(caplog):
    responses = send_concurrently([{"json": {"q": text, **EN_JA}} for text in ("a", "b", "secret crash", "c", "d")])
    assert [response.json().get("translatedText") for response in responses] == ["ja:a", "ja:b", None, "ja:c", "ja:d"]
    assert responses[2].status_code == 500
    assert "RuntimeError" in caplog.text
    assert "secret" not in caplog.text


def test_full_queue_returns_429(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_QUEUE_SIZE", 3)
    responses = send_concurrently([{"json": {"q": "a"}}] * 5)
    assert [response.status_code for response in responses] == [200, 200, 200, 429, 429]


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded"])
def test_unbounded_chunked_body_returns_413(content_type):
    async def generate_chunks():
        yield b"q="
        while True:
            yield b"a" * 65536

    response = send_request(content=generate_chunks(), headers={"content-type": content_type})
    assert response.status_code == 413
    assert f"{MAX_BODY_BYTES:,} bytes" in response.json()["error"]


@pytest.mark.parametrize("path", ["/translate", "/inspect", "/detect"])
@pytest.mark.parametrize(("api_key", "expected_status"), [(None, 403), ("", 403), ("違", 403), ("鍵", 200)])
def test_text_endpoints_require_api_key(path, api_key, expected_status):
    body = {"q": "lost", "api_key": api_key}
    response = send_request({"api_key": "鍵"}, url=path, json=body, headers={"host": "mt.example"})
    assert response.status_code == expected_status


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"host": "[::1]:5000"}, 200),
        ({"host": "127.0.0.1:80", "origin": "http://127.0.0.1:80", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "localhost.example"}, 403),
        ({"host": "["}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_cross_origin_request_is_rejected_without_api_key(headers, expected_status):
    assert send_get("/translate?q=a&langpair=en|ja", headers=headers).status_code == expected_status


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p>A <b>cat</b>.</p> <p>B</p>", "<p>ja:A <b>cat</b>.</p> <p>ja:B</p>"),
        ("&lt;script&gt;x &amp; y", "ja:&lt;script&gt;x &amp; y"),
        ("Use <b>&lt;b&gt;</b>", "ja:Use <b>&lt;b&gt;</b>"),
        ("<p>Run <code>make</code>\n  now.</p>", "<p>ja:Run <code>make</code> now.</p>"),
        ('<p translate="no">A</p><td>7</td><p class="notranslate">B</p>',) * 2,
        ('<p>I like <a\n href="x">cats</a></p>', '<p>ja:I like <a\n href="x">cats</a></p>'),
        (
            '<p title="a>b">c<script>1<2</script><!-- <p>d -->',
            '<p title="ja:a&gt;b">ja:c<script>1<2</script><!-- <p>d -->',
        ),
    ],
)
def test_html_format_preserves_markup(html, expected):
    response = send_request(json={"q": [html, "<br>"], "format": "html", **EN_JA})
    assert response.json()["translatedText"] == [expected, "<br>"]


def test_html_alternatives_are_whole_documents():
    response = send_request(json={"q": "<p>a</p><p>b</p>", "format": "html", "alternatives": 1, **EN_JA})
    assert response.json()["alternatives"] == ["<p>ja:a!</p><p>ja:b!</p>"]


def test_html_segment_with_warning_is_kept_and_not_logged(caplog):
    body = send_request(json={"q": "<p>a</p><p>broken</p>", "format": "html", **EN_JA}).json()
    assert body["translatedText"] == "<p>ja:a</p><p>broken</p>"
    assert "'broken' is left untranslated" in body["warnings"][0]
    assert "broken" not in caplog.text


@pytest.mark.parametrize(
    "parameters", [{"format": None}, {"format": ""}, {"format": "txt"}, {"source": "AUTO"}, {"alternatives": -1}]
)
def test_lenient_parameters_mean_defaults(parameters):
    assert send_request(json={"q": "<b>a</b>", **EN_JA, **parameters}).json()["translatedText"] == "ja:<b>a</b>"


@pytest.mark.parametrize(("beam", "expected_count"), [(None, 4), (1, 0), (50, 10)])
def test_alternatives_are_clamped(beam, expected_count):
    response = send_request({"beam": beam}, json={"q": "a", "alternatives": 99, **EN_JA})
    assert len(response.json()["alternatives"]) == expected_count


def test_long_list_returns_413():
    assert send_request(json={"q": ["a"] * (MAX_ITEM_COUNT + 1), **EN_JA}).status_code == 413


@pytest.mark.parametrize(("method", "url", "expected_status"), [("GET", "/absent", 404), ("PUT", "/translate", 405)])
def test_routing_error_has_error_key(method, url, expected_status):
    response = send_request(method=method, url=url)
    assert (response.status_code, bool(response.json()["error"])) == (expected_status, True)


@pytest.mark.parametrize(("api_key", "expected_origin"), [("k", "*"), (None, None)])
def test_cors_headers_require_api_key(api_key, expected_origin):
    headers = {"origin": "https://other.example", "access-control-request-method": "POST"}
    for method in ("OPTIONS", "POST"):
        response = send_request({"api_key": api_key}, method=method, headers=headers, json={"q": "a"})
        assert response.headers.get("access-control-allow-origin") == expected_origin


def test_frontend_settings_list_file_formats():
    settings = send_get("/frontend/settings").json()
    assert {".txt", ".docx", ".po", ".html"} <= set(settings["supportedFilesFormat"])
    assert settings["language"]["target"] == {"code": "ja", "name": "Japanese"}


def test_inspect_without_error_detector_has_null_verdict():
    assert send_request(url="/inspect", json={"q": "猫"}).json()["verdict"] is None


def test_inspect_rejects_long_text():
    assert send_request(url="/inspect", json={"q": "猫" * 5001}).status_code == 413
