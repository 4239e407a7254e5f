import pytest
from scripted_model import ScriptedModel
from server_support import send_get, send_request

from taiyaku.server.routing import ModelRouter

TWO_MODELS = {"model": [ScriptedModel("en", "ja"), ScriptedModel("en", "de")]}
WEBLATE_PROBE = {"api_key": "", "q": ["test"], "source": "en", "target": "de"}


@pytest.mark.parametrize(
    ("source", "target", "expected"), [("en", "ja", "ja:a"), ("EN", "deu", "de:a"), ("de-AT", "en_US", "en:a")]
)
def test_languages_select_model(source, target, expected):
    response = send_request(TWO_MODELS, json={"q": "a", "source": source, "target": target})
    assert response.json() == {"translatedText": expected}


def test_primary_direction_takes_precedence():
    forward_model = ScriptedModel("en", "ja")
    backward_model = ScriptedModel("ja", "en")
    router = ModelRouter([forward_model, backward_model])
    assert router.models == {("en", "ja"): forward_model, ("ja", "en"): backward_model}


def test_regional_codes_are_listed_in_each_api_spelling_and_stay_distinct():
    app_options = {"model": [ScriptedModel("en", "pt_PT"), ScriptedModel("en", "pt_BR")]}
    assert send_get("/languages", app_options).json()[0]["targets"] == ["pt-PT", "pt-BR"]
    assert send_get("/listPairs", app_options).json()["responseData"][1] == {
        "sourceLanguage": "en",
        "targetLanguage": "pt_BR",
    }
    response = send_request(app_options, json={"q": "a", "source": "en", "target": "pt-BR"})
    assert response.json()["translatedText"] == "pt_BR:a"


def test_each_item_is_detected_and_target_language_is_unchanged():
    texts = ["私はPythonが好きです。", "Ich bin heute sehr müde.", " I am very tired today.\r\n"]
    body = send_request(TWO_MODELS, json={"q": texts, "source": "auto", "target": "en"}).json()
    assert body["translatedText"] == [f"en:{texts[0]}", f"en:{texts[1]}", texts[2]]
    assert [detected["language"] for detected in body["detectedLanguage"]] == ["ja", "de", "en"]


@pytest.mark.parametrize(("target", "expected"), [("de", "de:Open"), ("en", "en:Open"), ("ja", "ja:Open")])
def test_ambiguous_text_is_translated(target, expected):
    assert send_request(TWO_MODELS, json={"q": "Open", "target": target}).json()["translatedText"] == expected


def test_detection_ignores_markup():
    html = '<div class="navigation-container"><a href="index.html">猫</a></div>'
    body = send_request(json={"q": html, "format": "html", "target": "ja"}).json()
    assert body == {"translatedText": html, "detectedLanguage": {"confidence": 100, "language": "ja"}}


def test_detected_language_without_direction_returns_400():
    response = send_request(TWO_MODELS, json={"q": "Ich bin heute sehr müde.", "target": "ja"})
    assert response.status_code == 400
    assert "detected source language is de" in response.json()["error"]


def test_weblate_probe_is_empty_only_without_german_model():
    assert send_request(json=WEBLATE_PROBE).json()["translatedText"] == [""]
    assert send_request(TWO_MODELS, json=WEBLATE_PROBE).json()["translatedText"] == ["de:test"]
    assert send_request(json=WEBLATE_PROBE | {"q": ["test", "cat"]}).status_code == 400
    assert send_request({"api_key": "k"}, json=WEBLATE_PROBE).status_code == 403
