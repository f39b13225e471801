"""Blocking JSON requests, for setting up and inspecting CouchDB and the search server."""

import base64
import http.client
import ssl
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson


class HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def request(
    method: str,
    url: str,
    body: object = None,
    *,
    tolerate: tuple[int, ...] = (),
    tls: ssl.SSLContext | None = None,
) -> Any:
    """The decoded reply. Credentials may stand in the URL, and bytes are sent as JSON lines."""
    parts = urlsplit(url)
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    if isinstance(body, bytes):
        headers["Content-Type"] = "application/x-ndjson"
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    payload = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
    target = f"{parts.path or '/'}?{parts.query}".removesuffix("?")
    address = parts.netloc.rpartition("@")[2]
    connection = (
        http.client.HTTPSConnection(address, timeout=120, context=tls)
        if parts.scheme == "https"
        else http.client.HTTPConnection(address, timeout=120)
    )
    with closing(connection):
        connection.request(method, target, payload, headers)
        response = connection.getresponse()
        reply = response.read()
    if response.status >= 400 and response.status not in tolerate:
        reason = reply[:500].decode(errors="replace")
        raise HttpError(response.status, f"{method} {target}: {response.status} {reason}")
    return orjson.loads(reply) if reply else None


def answers(url: str, *, tls: ssl.SSLContext | None = None) -> bool:
    try:
        request("GET", url, tls=tls)
    except (OSError, http.client.HTTPException, HttpError):
        return False
    return True
