import asyncio

import pytest
from server_support import send_request
from starlette.exceptions import HTTPException

from taiyaku.server import connection


@pytest.mark.parametrize(
    ("url", "content_type"),
    [
        ("/translate", "application/json"),
        ("/translate", "application/x-www-form-urlencoded"),
        ("/translate_file", "multipart/form-data; boundary=a"),
    ],
)
def test_stalled_body_returns_408(monkeypatch, url, content_type):
    async def generate_chunks():
        yield b"--a"
        await asyncio.Event().wait()

    monkeypatch.setattr(connection, "BODY_TIMEOUT_SECONDS", 0)
    response = send_request(url=url, content=generate_chunks(), headers={"content-type": content_type})
    assert (response.status_code, response.headers["connection"]) == (408, "close")


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    seconds = 0

    def time(self):
        return self.seconds


def read_slow_body(chunk_size):
    """Return the size of a body of 100 chunks, which arrive 10 virtual seconds apart."""

    async def receive_chunk():
        loop = asyncio.get_running_loop()
        loop.seconds += 10
        for _ in range(2):  # lets a due timeout fire
            await asyncio.sleep(0)
        return {"type": "http.request", "body": b"a" * chunk_size, "more_body": loop.seconds < 1000}

    async def read_body():
        return len(await connection.read_body(connection.limit_body(receive_chunk, 1 << 20)))

    return asyncio.run(read_body(), loop_factory=VirtualTimeLoop)


def test_body_at_minimum_rate_does_not_time_out():
    assert read_slow_body(10_000) == 1_000_000


def test_body_below_minimum_rate_times_out():
    with pytest.raises(HTTPException, match="408"):
        read_slow_body(5000)
