"""Sends requests to an application in the test process."""

import asyncio

import httpx
from scripted_model import ScriptedModel

from taiyaku.server import create_app

EN_JA = {"source": "en", "target": "ja"}


def send_concurrently(requests, model=None, **app_options):
    """Return the responses of an in-process application. Each request is given as httpx's arguments."""

    async def send_all():
        transport = httpx.ASGITransport(create_app(model or ScriptedModel(), **app_options))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost:5000") as client:
            defaults = {"method": "POST", "url": "/translate"}
            return await asyncio.gather(*(client.request(**defaults | request) for request in requests))

    return asyncio.run(send_all())


def send_request(app_options=None, **request):
    [response] = send_concurrently([request], **app_options or {})
    return response


def send_get(url, app_options=None, **request):
    return send_request(app_options, method="GET", url=url, **request)
