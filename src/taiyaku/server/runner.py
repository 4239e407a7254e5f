"""Checks the options, binds the socket and runs the application under uvicorn."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from taiyaku.config.schema import MAX_BEAM_SIZE
from taiyaku.server.app import create_app
from taiyaku.server.security import is_loopback
from taiyaku.text.placeholder_syntax import PlaceholderSyntax
from taiyaku.translation.glossary import Glossary
from taiyaku.utils.errors import UserError

if TYPE_CHECKING:
    from taiyaku.api.model import Model

logger = logging.getLogger(__name__)

LISTEN_BACKLOG = 2048
SHUTDOWN_TIMEOUT_SECONDS = 2
# A small request takes the GIL dozens of times, and waits this long each time while a large one is being parsed.
SWITCH_INTERVAL_SECONDS = 0.0005


def serve(
    model: "Model | Sequence[Model]",
    *,
    host: str = "127.0.0.1",
    port: int = 5000,
    api_key: str | None = None,
    glossary: Glossary | None = None,
    beam: int | None = None,
    plain: bool = False,
    placeholders: Sequence[str] = (),
    memory: str | Path | Sequence[str | Path] = (),
    suggestions: str | Path | None = None,
    encoding: str = "utf-8",
    columns: str | None = None,
) -> None:
    """Serve requests until interrupted. Port 0 selects a free port."""
    check_options(host, port, api_key, beam, placeholders)
    app = create_app(
        model,
        api_key=api_key,
        glossary=glossary,
        beam=beam,
        plain=plain,
        placeholders=placeholders,
        memory=memory,
        suggestions=suggestions,
        encoding=encoding,
        columns=columns,
    )
    app.engine.warm_up()
    # An access log would contain users' text, because Apertium's API puts it in the URL.
    config = uvicorn.Config(
        app, access_log=False, log_level="warning", proxy_headers=False, server_header=False, ws="none"
    )
    with _open_listener(host, port) as listener, _reduce_gil_latency():
        url_host = f"[{host}]" if listener.family == socket.AF_INET6 else host
        logger.info(f"Serving on http://{url_host}:{listener.getsockname()[1]} (Ctrl-C stops)")
        _Server(config).run([listener])


def check_options(host: str, port: int, api_key: str | None, beam: int | None, placeholders: Sequence[str]) -> None:
    """Raise UserError for an option of `serve` that is invalid whatever the model."""
    if not api_key and not is_loopback(host):
        raise UserError(f"--host {host!r} is reachable from other machines, so it requires --api-key.")
    if beam is not None and not 1 <= beam <= MAX_BEAM_SIZE:
        raise UserError(f"--beam must be from 1 to {MAX_BEAM_SIZE}, got {beam}.")
    PlaceholderSyntax(custom_patterns=tuple(placeholders))
    _open_listener(host, port).close()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Close the connections that remain after the timeout, which cancels their work as any disconnect does."""
        asyncio.get_running_loop().call_later(SHUTDOWN_TIMEOUT_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

    def _abort_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _open_listener(host: str, port: int) -> socket.socket:
    address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=address_family, backlog=LISTEN_BACKLOG)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}. Use another --host or --port.") from error
    # Without TCP_NODELAY, a response body waits 40 ms for the client to acknowledge the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _reduce_gil_latency() -> Iterator[None]:
    gc.freeze()  # a full collection holds the GIL, and would spend most of its time on modules and models
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval)
        gc.unfreeze()
