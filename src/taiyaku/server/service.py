"""The handlers of the requests that carry text, and of those that describe the server."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request

from taiyaku.api.serialization import Json, serialize_match
from taiyaku.formats.registry import FORMAT_BY_SUFFIX
from taiyaku.server.connection import wait_while_connected
from taiyaku.server.engine import BatchOptions, TranslationEngine, is_small_request
from taiyaku.server.items import HtmlItem, TextItem, TranslatedItem
from taiyaku.server.jobs import Job
from taiyaku.server.language_detection import DetectedLanguage
from taiyaku.server.schemas import SuggestRequest, TranslateRequest, parse_request
from taiyaku.server.security import check_api_key
from taiyaku.server.uploads import MAX_UPLOAD_BYTES
from taiyaku.text.languages import LanguagePair, get_language_name
from taiyaku.translation.results import TranslationResult
from taiyaku.utils.errors import UserError

MAX_BODY_BYTES = 1 << 20
MAX_ITEM_COUNT = 10_000
MAX_INSPECT_CHARACTERS = 5000  # the response has an attention weight for every token pair of a sentence
# Weblate saves a service's settings only if this request succeeds, whichever languages the service offers.
_WEBLATE_PROBE = (["test"], "en", "de")


class RoutedItem(NamedTuple):
    """A `language_pair` of None means that the text is already in the target language."""

    content: TextItem | HtmlItem
    language_pair: LanguagePair | None
    detected_language: DetectedLanguage | None


class TranslationService:
    def __init__(self, engine: TranslationEngine, api_key: str | None) -> None:
        self.engine = engine
        self.router = engine.router
        self.api_key = api_key

    async def handle_translate(self, request: Request) -> Json:
        parameters = await self._read_parameters(request)
        is_probe = (parameters.texts, parameters.source, parameters.target) == _WEBLATE_PROBE
        if is_probe and parameters.langpair is None and not self.router.has_language_pair("en", "de"):
            response: Json = {"translatedText": [""], "warnings": [["No model translates en to de."]]}
        elif is_small_request(parameters.texts):
            response = await self._translate_small_request(request, parameters)
        else:
            future = self.engine.jobs.submit_job(partial(self._translate_large_request, parameters))
            response = await wait_while_connected(request, future)
        if isinstance(parameters.q, str):
            response = {key: values[0] for key, values in response.items()}
        return response if parameters.langpair is None else _wrap_apertium_response(response)

    async def handle_inspect(self, request: Request) -> Json:
        parameters = await self._read_parameters(request)
        if not isinstance(parameters.q, str) or len(parameters.q) > MAX_INSPECT_CHARACTERS:
            raise HTTPException(413, f"q must be one string of at most {MAX_INSPECT_CHARACTERS:,} characters.")
        item = self._route_item(parameters.q, parameters.model_copy(update={"format": "text"}))
        if item.language_pair is None:
            raise UserError(f"Invalid q: the text is already in the target language, {parameters.target}.")
        [response] = await wait_while_connected(
            request, self.engine.submit_inspection(parameters.q, item.language_pair)
        )
        return response

    async def handle_suggest(self, request: Request) -> Json:
        memories = self.engine.memories
        if memories.suggestions_path is None:
            raise HTTPException(403, "Suggestions are disabled on this server. Start it with --suggestions FILE.jsonl.")
        parameters = await parse_request(SuggestRequest, request, MAX_BODY_BYTES)
        check_api_key(parameters.api_key, self.api_key)
        if parameters.source is None or parameters.target is None:
            raise UserError("Invalid request: a suggestion needs the codes of its source and target languages.")
        language_pair = self.router.resolve_language_pair(parameters.source, parameters.target)
        await asyncio.to_thread(memories.add_suggestion, language_pair, parameters.q, parameters.s)
        return {"success": True}

    async def handle_detect(self, request: Request) -> list[DetectedLanguage]:
        parameters = await self._read_parameters(request)
        return self.router.detector.rank_languages(parameters.texts)

    async def handle_languages(self, request: Request) -> list[Json]:
        """LibreTranslate's clients expect hyphens in codes, and Apertium's expect underscores."""
        targets: dict[str, list[str]] = {language: [] for language in self.router.languages}
        for source, target in self.router.language_pairs:
            targets[source].append(target.replace("_", "-"))
        return [_describe_language(language) | {"targets": targets[language]} for language in targets]

    async def handle_list_pairs(self, request: Request) -> Json:
        pairs = [
            {"sourceLanguage": source.replace("-", "_"), "targetLanguage": target.replace("-", "_")}
            for source, target in self.router.language_pairs
        ]
        return _wrap_apertium_response(pairs)

    async def handle_settings(self, request: Request) -> Json:
        source, target = self.router.language_pairs[0]
        return {
            "charLimit": -1,  # the limit is in bytes
            "frontendTimeout": 500,  # milliseconds that a client should wait after a keystroke
            "apiKeys": bool(self.api_key),
            "keyRequired": bool(self.api_key),
            "suggestions": self.engine.memories.suggestions_path is not None,
            "filesTranslation": True,
            "supportedFilesFormat": list(FORMAT_BY_SUFFIX),
            "maxFileBytes": MAX_UPLOAD_BYTES,
            "language": {"source": _describe_language(source), "target": _describe_language(target)},
        }

    async def handle_health(self, request: Request) -> Json:
        return {"status": "ok", "keyRequired": bool(self.api_key)}

    async def _read_parameters(self, request: Request) -> TranslateRequest:
        parameters = await parse_request(TranslateRequest, request, MAX_BODY_BYTES)
        check_api_key(parameters.api_key, self.api_key)
        if not parameters.q:
            raise UserError("Invalid q: there is no text.")
        if len(parameters.texts) > MAX_ITEM_COUNT:
            raise HTTPException(413, f"q has over {MAX_ITEM_COUNT:,} items. Send the list in parts.")
        return parameters

    async def _translate_small_request(self, request: Request, parameters: TranslateRequest) -> Json:
        items = [self._route_item(text, parameters) for text in parameters.texts]
        results_by_pair = {}
        for language_pair, texts in _group_texts(items).items():
            future = self.engine.submit_translation(texts, self._make_options(language_pair, parameters))
            results_by_pair[language_pair] = dict(zip(texts, await wait_while_connected(request, future), strict=True))
        return self._build_response(parameters, items, results_by_pair)

    def _translate_large_request(self, parameters: TranslateRequest, job: Job) -> Json:
        items = []
        for text in parameters.texts:
            job.check_cancelled()
            items.append(self._route_item(text, parameters))
        results_by_pair = {}
        for language_pair, texts in _group_texts(items).items():
            results = self.engine.translate_texts(texts, self._make_options(language_pair, parameters), job)
            results_by_pair[language_pair] = dict(zip(texts, results, strict=True))
        return self._build_response(parameters, items, results_by_pair)

    def _make_options(self, language_pair: LanguagePair, parameters: TranslateRequest) -> BatchOptions:
        return BatchOptions(language_pair, self.engine.syntax, parameters.alternatives + 1)

    def _build_response(
        self,
        parameters: TranslateRequest,
        items: list[RoutedItem],
        results_by_pair: Mapping[LanguagePair, Mapping[str, TranslationResult]],
    ) -> Json:
        """Return the response's fields, each as a list with one value per item."""
        translations = [
            item.content.build_result(results_by_pair[item.language_pair])
            if item.language_pair
            else TranslatedItem(text, [], [], [])
            for text, item in zip(parameters.texts, items, strict=True)
        ]
        response: Json = {"translatedText": [translation.text for translation in translations]}
        if parameters.alternatives:
            response["alternatives"] = [translation.alternatives for translation in translations]
        if not self.engine.glossaries.keys().isdisjoint(results_by_pair):
            response["missedTerms"] = [translation.missed_terms for translation in translations]
        if self.engine.memories.is_enabled:
            response["match"] = [serialize_match(translation.match) for translation in translations]
        if any(translation.warnings for translation in translations):
            response["warnings"] = [translation.warnings for translation in translations]
        if parameters.source is None:
            response["detectedLanguage"] = [item.detected_language for item in items]
        return response

    def _route_item(self, text: str, parameters: TranslateRequest) -> RoutedItem:
        language_pair: LanguagePair | None
        detected_language = None
        if parameters.source is None:
            # The detector sees an HTML item's text, which does not depend on the target language.
            texts = _parse_item(text, parameters.format, "en").texts
            language_pair, detected_language = self.router.detect_language_pair(texts, parameters.target)
        else:
            language_pair = self.router.resolve_language_pair(parameters.source, parameters.target)
        content = _parse_item(text, parameters.format, language_pair.target) if language_pair else TextItem(text)
        return RoutedItem(content, language_pair, detected_language)


def _group_texts(items: list[RoutedItem]) -> dict[LanguagePair, list[str]]:
    texts_by_pair: dict[LanguagePair, list[str]] = defaultdict(list)
    for item in items:
        if item.language_pair is not None:
            texts_by_pair[item.language_pair] += item.content.texts
    return texts_by_pair


def _parse_item(text: str, text_format: str, target: str) -> TextItem | HtmlItem:
    return HtmlItem(text, target) if text_format == "html" else TextItem(text)


def _describe_language(code: str) -> Json:
    return {"code": code.replace("_", "-"), "name": get_language_name(code)}


def _wrap_apertium_response(data: object) -> Json:
    return {"responseStatus": 200, "responseData": data}
