"""The ASGI application: its routes and its error responses."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from taiyaku.server.engine import TranslationEngine
from taiyaku.server.memories import MemoryFiles
from taiyaku.server.security import check_origin
from taiyaku.server.service import TranslationService
from taiyaku.server.uploads import FileService
from taiyaku.translation.glossary import Glossary
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.model import Model

logger = logging.getLogger(__name__)

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; "
    "frame-ancestors 'none'"
)

type Handler = Callable[[Request], Awaitable[object]]


def create_app(
    model: "Model | Sequence[Model]",
    *,
    api_key: str | None = None,
    glossary: Glossary | None = None,
    beam: int | None = None,
    plain: bool = False,
    placeholders: Sequence[str] = (),
    memory: str | Path | Sequence[str | Path] = (),
    suggestions: str | Path | None = None,
    encoding: str = "utf-8",
    columns: str | None = None,
) -> "Application":
    """Return the ASGI application for one model or several.

    Without `api_key`, it accepts only same-origin requests to a loopback host. `encoding` and `columns` apply to
    the files of `memory`. `suggestions` enables `POST /suggest`, and is the file that it appends to.
    """
    models = model if isinstance(model, Sequence) else [model]
    memory_paths = [memory] if isinstance(memory, str | Path) else memory
    memory_files = MemoryFiles(memory_paths, Path(suggestions) if suggestions else None, encoding, columns)
    engine = TranslationEngine(models, glossary, placeholders, {"beam": beam, "plain": plain}, memory_files)
    return Application(engine, api_key)


class Application:
    """A bare router, because the CPU time of a framework's middleware would be taken from the model."""

    def __init__(self, engine: TranslationEngine, api_key: str | None) -> None:
        self.engine = engine
        self.router = Router(_make_routes(engine, api_key))
        self.handle_connection: ASGIApp = self._route_request
        if api_key:  # without a key, CORS would let any web page use the server
            self.handle_connection = CORSMiddleware(
                self._route_request, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"]
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # makes Starlette raise HTTPException for an unknown path and for a malformed form
        await self.handle_connection(scope, receive, send)

    async def _route_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.router.app(scope, receive, send)
        except Exception as error:
            await _make_error_response(error)(scope, receive, send)


class Endpoint:
    """Checks the origin and sends the handler's result, as JSON unless it is a response."""

    def __init__(self, handler: Handler, has_api_key: bool) -> None:
        self.handler = handler
        self.has_api_key = has_api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.has_api_key:
            check_origin(scope["headers"])
        result = await self.handler(Request(scope, receive))
        if isinstance(result, Response):
            await result(scope, receive, send)
            return
        body = to_json(result, inf_nan_mode="null")
        headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _make_routes(engine: TranslationEngine, api_key: str | None) -> list[Route]:
    service = TranslationService(engine, api_key)
    file_service = FileService(engine, api_key)
    handlers: dict[str, Handler] = {
        "/translate": service.handle_translate,  # first, because routes are tried in order
        "/translate_file": file_service.handle_translate_file,
        "/inspect": service.handle_inspect,
        "/detect": service.handle_detect,
        "/languages": service.handle_languages,
        "/listPairs": service.handle_list_pairs,
        "/frontend/settings": service.handle_settings,
        "/health": service.handle_health,
    }
    routes = [
        Route(path, Endpoint(handler, bool(api_key)), methods=["GET", "POST"]) for path, handler in handlers.items()
    ]
    routes.append(Route("/suggest", Endpoint(service.handle_suggest, bool(api_key)), methods=["POST"]))
    download_endpoint = Endpoint(file_service.handle_download, bool(api_key))
    routes.append(Route("/download_file/{token}", download_endpoint, methods=["GET"], name="download_file"))
    page = files("taiyaku.server").joinpath("page.html").read_text(encoding="utf-8")

    async def handle_page(request: Request) -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY})

    return [*routes, Route("/", handle_page)]


def _make_error_response(error: Exception) -> Response:
    """LibreTranslate's clients read `error`, and Apertium's read the other two keys."""
    if isinstance(error, UserError | ClientDisconnect):
        error = HTTPException(400, str(error))
    elif not isinstance(error, HTTPException):
        # The exception's message may contain the user's text, so only its type and stack trace are logged.
        stack_trace = "".join(traceback.format_tb(error.__traceback__))
        logger.error(f"A request failed with {type(error).__name__}:\n{stack_trace}")
        error = HTTPException(500, "The translation failed. The server's log has the stack trace.")
    body = {"error": error.detail, "responseStatus": error.status_code, "responseDetails": error.detail}
    return JSONResponse(body, error.status_code, error.headers)
