"""Access control."""

import secrets
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_origin(raw_headers: Sequence[tuple[bytes, bytes]]) -> None:
    """Reject cross-site requests and DNS rebinding, by which any web page could use a server on loopback."""
    headers = dict(reversed(raw_headers))  # the first of a repeated header counts
    host = headers.get(b"host", b"")
    if not _is_loopback_header(host):
        raise HTTPException(403, "Without an API key, the Host header must be localhost. Start with --api-key.")
    own_origin = b"http://" + host
    is_same_origin = headers.get(b"origin", own_origin) == own_origin
    if not is_same_origin or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        raise HTTPException(403, "Without an API key, this server rejects cross-origin requests.")


def check_api_key(request_key: str | None, server_key: str | None) -> None:
    if server_key and not secrets.compare_digest((request_key or "").encode(), server_key.encode()):
        raise HTTPException(403, "The API key is missing or wrong.")


@lru_cache(maxsize=8)
def _is_loopback_header(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode('latin-1')}").hostname or "")
    except ValueError:
        return False
