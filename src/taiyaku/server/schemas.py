"""The request parameters."""

import codecs
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BaseModel, FailFast, Field, ValidationError, field_validator, model_validator
from starlette.requests import Request

from taiyaku.server.connection import limit_body, read_body
from taiyaku.text.normalization import normalize_segment
from taiyaku.utils.errors import convert_validation_error

MAX_ALTERNATIVES = 10
MAX_SUGGESTION_CHARACTERS = 10_000
_MAX_CODE_CHARACTERS = 100
_ERROR_PREFIX = "Invalid request: "
_APERTIUM_FORMATS = {"txt": "text", "html-noent": "html"}


class LanguageRequest(BaseModel):
    """LibreTranslate's parameters, and Apertium's `langpair` and `key`. A `source` of None is to be detected."""

    source: str | None = Field(None, max_length=_MAX_CODE_CHARACTERS)
    target: str | None = Field(None, max_length=_MAX_CODE_CHARACTERS)
    langpair: str | None = Field(None, max_length=_MAX_CODE_CHARACTERS)
    api_key: str | None = Field(None, validation_alias=AliasChoices("api_key", "key"))

    @model_validator(mode="after")
    def _resolve_languages(self) -> Self:
        if self.langpair is not None:
            if self.langpair.count("|") != 1:
                raise ValueError("langpair must be two codes, as in en|ja")
            self.source, self.target = self.langpair.split("|")
        if not self.source or self.source.lower() == "auto":
            self.source = None
        if self.target == "":
            self.target = None
        return self


class FileRequest(LanguageRequest):
    encoding: str = Field("utf-8", max_length=_MAX_CODE_CHARACTERS)

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        """The codecs for domain names take quadratic time."""
        with suppress(LookupError):
            if codecs.lookup(value).name not in ("idna", "punycode"):
                return value
        raise ValueError("not a text encoding, such as cp932 or utf-16")


class TranslateRequest(LanguageRequest):
    q: str | Annotated[list[str], FailFast()]  # an error for each item of a long list would block the event loop
    format: Literal["text", "html"] = "text"
    alternatives: int = 0

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q

    @field_validator("format", mode="before")
    @classmethod
    def _normalize_format(cls, value: object) -> str:
        name = str(value or "text").lower()
        return _APERTIUM_FORMATS.get(name, name)

    @field_validator("alternatives", mode="before")
    @classmethod
    def _replace_empty_alternatives(cls, value: object) -> object:
        return value or 0

    @field_validator("alternatives")
    @classmethod
    def _clamp_alternatives(cls, value: int) -> int:
        return min(max(value, 0), MAX_ALTERNATIVES)


class SuggestRequest(LanguageRequest):
    """`s` is the corrected translation of `q`."""

    q: str = Field(max_length=MAX_SUGGESTION_CHARACTERS)
    s: str = Field(max_length=MAX_SUGGESTION_CHARACTERS)

    @field_validator("q", "s")
    @classmethod
    def _check_text(cls, value: str) -> str:
        if not normalize_segment(value):
            raise ValueError("there is no text")
        return value


async def parse_request[Schema: BaseModel](schema: type[Schema], request: Request, max_bytes: int) -> Schema:
    """Read the parameters from a JSON body, or else from the query string and a form."""
    receive = limit_body(request.receive, max_bytes)
    if "json" in request.headers.get("content-type", "") and request.method == "POST":
        return validate_parameters(schema, await read_body(receive))
    async with Request(request.scope, receive).form(max_files=0) as form:
        return validate_parameters(schema, {**request.query_params, **form})


def validate_parameters[Schema: BaseModel](schema: type[Schema], parameters: bytes | Mapping[str, object]) -> Schema:
    """`parameters` is a JSON document or a mapping."""
    try:
        if isinstance(parameters, bytes):
            return schema.model_validate_json(parameters)
        return schema.model_validate(parameters)
    except ValidationError as error:
        raise convert_validation_error(error, _ERROR_PREFIX) from error
