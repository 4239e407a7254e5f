"""Limits the size and the duration of a request's body, and detects a client that disconnects."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive

BODY_TIMEOUT_SECONDS = 30
MIN_BODY_BYTES_PER_SECOND = 1000
# Most requests finish sooner, and so do not pay for a task that watches the connection.
DISCONNECT_WATCH_DELAY_SECONDS = 0.05


def limit_body(receive: Receive, max_bytes: int) -> Receive:
    """Return a `receive` that counts the body as it arrives, because a chunked body declares no length.

    The body times out when it falls `BODY_TIMEOUT_SECONDS` behind the minimum rate, as it does by pausing that long.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + BODY_TIMEOUT_SECONDS
    byte_count = 0

    async def receive_message() -> Message:
        nonlocal byte_count, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            reason = (
                f"The request body paused for {BODY_TIMEOUT_SECONDS} seconds, "
                f"or arrived at under {MIN_BODY_BYTES_PER_SECOND:,} bytes per second."
            )
            raise HTTPException(408, reason, {"Connection": "close"}) from None
        chunk_size = len(message.get("body", b""))
        byte_count += chunk_size
        if byte_count > max_bytes:
            raise HTTPException(413, f"The request body exceeds {max_bytes:,} bytes. Send it in parts.")
        deadline = min(deadline + chunk_size / MIN_BODY_BYTES_PER_SECOND, loop.time() + BODY_TIMEOUT_SECONDS)
        return message

    return receive_message


async def read_body(receive: Receive) -> bytes:
    """`Request.body` does the same through asynchronous generators, which are slower."""
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect


async def wait_while_connected[Result](request: Request, future: asyncio.Future[Result]) -> Result:
    """Return the result of `future`. If the client disconnects first, cancel it and raise ClientDisconnect.

    Whatever is still unread of the request's body is discarded.
    """
    watcher: asyncio.Task[None] | None = None

    def start_watcher() -> None:
        nonlocal watcher
        watcher = asyncio.create_task(_cancel_on_disconnect(request, future))

    timer = future.get_loop().call_later(DISCONNECT_WATCH_DELAY_SECONDS, start_watcher)
    try:
        return await future
    except asyncio.CancelledError:
        if watcher is not None and watcher.done():
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        if watcher is not None:
            watcher.cancel()


async def _cancel_on_disconnect[Result](request: Request, future: asyncio.Future[Result]) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    future.cancel()
