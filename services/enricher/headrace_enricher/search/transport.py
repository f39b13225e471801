"""The connection to the cluster's nodes.

It is the client's transport alone: the client's own methods refuse OpenSearch, and those of
version 9 fail on Elasticsearch 8.
"""

import asyncio
import logging
from base64 import b64encode
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

import aiohttp
from elastic_transport import AiohttpHttpNode, NodeConfig, Serializer, TransportError
from elasticsearch import AsyncElasticsearch

from headrace.errors import TryAgain, describe
from headrace.redaction import keep_secret
from headrace.runtime.retries import DEADLINE
from headrace_enricher.flow.wire import dumps, loads, read_bounded
from headrace_enricher.metrics import THROTTLED
from headrace_enricher.settings import SearchEndpoint

JSON, JSON_LINES = "application/json", "application/x-ndjson"
# Short of the deadline, so that the client learns which node hangs and turns to the others.
NODE_TIMEOUT = DEADLINE - 10
LONGEST_REASON = 500
PAUSES_FOR_A_SHARD = (0.1, 0.2, 0.4, 0.8, 1.5)


class Reply(NamedTuple):
    status: int
    body: Any
    size: int

    @property
    def is_gateways_404(self) -> bool:
        """Some answer so while the cluster is away, which must not pass for a deleted index."""
        is_clusters = isinstance(self.body.get("error"), dict) or "found" in self.body
        return self.status == 404 and not is_clusters

    @property
    def is_shard_starting(self) -> bool:
        signs = ("CurrentState[RECOVERING]", "no_shard_available")
        return self.status == 503 and any(each in self.problem for each in signs)

    @property
    def problem(self) -> str:
        return f"the search cluster answered {self.status} ({explain(self.body.get('error'))})"


def explain(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)[:LONGEST_REASON]
    error = (error.get("root_cause") or [error])[0]
    return f"{error.get('type')}: {error.get('reason')}"[:LONGEST_REASON]


class _BoundedResponse(aiohttp.ClientResponse):
    async def read(self) -> bytes:
        return await read_bounded(self)


class _BoundedNode(AiohttpHttpNode):
    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        self._loop = asyncio.get_running_loop()  # the node sets it only with a session of its own
        self.session = aiohttp.ClientSession(
            # Under a common limit, requests that hang on one index would keep other routes out.
            connector=aiohttp.TCPConnector(ssl=config.ssl_context or True, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_BoundedResponse,
            skip_auto_headers=["accept-encoding"],  # compressing replies costs the cluster dearly
        )


class _Untouched(Serializer):
    def loads(self, data: bytes) -> bytes:
        return data

    def dumps(self, data: bytes) -> bytes:
        return data


def _authorization(endpoint: SearchEndpoint) -> dict[str, str]:
    user, password = endpoint.credentials
    if endpoint.api_key:
        scheme, token = "ApiKey", endpoint.api_key.get_secret_value().strip()
    elif user:
        scheme, token = "Basic", f"{user}:{password or ''}"
    else:
        return {}
    if ":" in token:
        token = b64encode(token.encode()).decode()
    keep_secret(token)
    return {"authorization": f"{scheme} {token}"}


class Transport:
    """Routes with the same cluster and login share one."""

    def __init__(self, endpoint: SearchEndpoint, cleanup: AsyncExitStack) -> None:
        # With any handler in reach, the client spells out each body for a log that is off.
        logging.getLogger("elastic_transport.node").propagate = False
        tls = endpoint.tls_context() if endpoint.address.scheme == "https" else None
        nodes = [
            NodeConfig(each.scheme, each.host, each.port, each.path, ssl_context=tls)
            for each in endpoint.addresses
        ]
        self._headers = {"accept": JSON, **_authorization(endpoint)}
        self._client = AsyncElasticsearch(
            nodes,
            node_class=_BoundedNode,
            serializers=dict.fromkeys([JSON, JSON_LINES, "text/*"], _Untouched()),
        )
        cleanup.push_async_callback(self._client.close)

    async def send(self, method: str, target: str, body: object = None) -> Reply:
        """One try, whatever its status. Bytes go as JSON lines.

        An index that another route has just created shows before its shard has started. The
        cluster holds a write until then, but fails a read, which should not pass for an outage.
        """
        for pause in PAUSES_FOR_A_SHARD if method == "GET" else ():
            if not (reply := await self._send(method, target, body)).is_shard_starting:
                return reply
            await asyncio.sleep(pause)
        return await self._send(method, target, body)

    async def _send(self, method: str, target: str, body: object) -> Reply:
        is_lines = isinstance(body, bytes)
        try:
            meta, raw = await self._client.transport.perform_request(
                method,
                target,
                body=body if is_lines or body is None else dumps(body),
                headers=self._headers | {"content-type": JSON_LINES if is_lines else JSON},
                max_retries=0,  # its own come without a pause, and would skip a scroll's page
                request_timeout=NODE_TIMEOUT,
            )
        except TransportError as error:
            cause = error.__context__ or error  # the client's own words are "Connection error"
            raise getattr(cause, "certificate_error", TryAgain(describe(cause))) from None
        if meta.status == 429:
            THROTTLED.inc()
        if meta.status < 300 or (meta.mimetype == JSON and raw.startswith(b"{")):
            return Reply(meta.status, loads(raw), len(raw))
        return Reply(meta.status, {"error": raw.decode(errors="replace")}, len(raw))
