"""Replies of bounded size, and JSON that keeps every digit."""

import asyncio
import json
from contextlib import AsyncExitStack
from typing import Any

import aiohttp

from headrace.documents import exact_json
from headrace_enricher.flow.errors import TooLarge

# Above CouchDB's default limit for one document, which is 8 MB.
LARGEST_REPLY = 10 * 2**20
LARGE_REPLY = 2 * 2**20
TRICKLE, GATHERING = 32 * 1024, 0.01  # bytes and seconds


async def read_bounded(
    response: aiohttp.ClientResponse,
    *,
    trickles: bool = False,
    turn_of_large: asyncio.Lock | None = None,
) -> bytes:
    """Large replies that share a lock are read one at a time, so that their sizes don't add up."""
    body = bytearray()
    async with AsyncExitStack() as held:
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > LARGEST_REPLY:
                response.close()
                body.clear()  # the error's traceback keeps this frame until the next collection
                raise TooLarge(f"larger than {LARGEST_REPLY >> 20} MiB")
            if turn_of_large and len(body) > LARGE_REPLY:
                await held.enter_async_context(turn_of_large)
                turn_of_large = None
            if trickles and len(chunk) < TRICKLE < len(body):
                await _let_it_gather(response)
    return bytes(body)


async def _let_it_gather(response: aiohttp.ClientResponse) -> None:
    """CouchDB sends a few rows at a time, and waking up for each costs both sides dearly."""
    transport = response.connection and response.connection.transport
    # Under TLS a pause only holds back delivery, and what is held is dropped if the peer closes.
    if transport and not transport.get_extra_info("ssl_object"):
        transport.pause_reading()
        try:
            await asyncio.sleep(GATHERING)
        finally:
            transport.resume_reading()


def loads(data: bytes) -> Any:
    return exact_json.loads(data, _loads_slowly)


def _loads_slowly(data: bytes) -> Any:
    """It keeps half a surrogate pair too, as both servers do."""
    try:
        return json.loads(data, parse_int=_integer)
    except RecursionError:
        raise TooLarge("nested too deeply") from None


def _integer(digits: str) -> int:
    try:
        return int(digits)
    except ValueError:
        raise TooLarge(f"holds a number of {len(digits)} digits") from None


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    try:
        return exact_json.dumps(value, sort_keys=sort_keys)
    except RecursionError:
        raise TooLarge("nested too deeply") from None
