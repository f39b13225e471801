"""Requests to one CouchDB database.

Each waits while the server is away. `TooLarge` means to ask for less, `StartOver` that the
sequence is no use, and `Stop` that a command cannot go on.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import aiocouch
import aiohttp

from headrace.documents.paths import Document
from headrace.errors import Stop, TryAgain
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.batches import portion
from headrace_enricher.flow.errors import StartOver, TooLarge, refusal
from headrace_enricher.flow.wire import dumps, loads, read_bounded
from headrace_enricher.metrics import reject
from headrace_enricher.settings import CouchEndpoint, EnricherSettings, SourceSettings

LONGEST_POLL_MS = 5000
NO_BODY = "CouchDB lists it, but gives no body"

_JSON = {"Accept": "application/json", "Content-Type": "application/json"}
_REMEDIES = {
    401: "check ENRICHER_COUCH_USER and ENRICHER_COUCH_PASSWORD",
    403: "make the user a member of the database",
    404: "check ENRICHER_COUCH_DB",
}


class Info(NamedTuple):
    created: str  # "0" before CouchDB 3.3
    sequence: str
    documents: int
    shards: int
    copies: int


class Found(NamedTuple):
    """An id that is in neither was never there, or was purged."""

    documents: dict[str, Document]  # the winning revisions
    tombstones: set[str]
    size: int = 0  # of the reply


class Rows(NamedTuple):
    ids: list[str]
    documents: list[Document]  # without design documents
    offset: int
    size: int


class Changes(NamedTuple):
    revisions: dict[str, str | None]  # None for a deleted document; without design documents
    rows: int
    sequence: str
    pending: int

    def is_ahead_of(self, ids: Iterable[str], revisions_read: dict[str, str]) -> bool:
        """Whether a read may have missed one of these changes."""
        for couch_id in ids:
            named, read = self.revisions[couch_id], revisions_read.get(couch_id)
            if named != read and not (named and read and _depth(read) > _depth(named)):
                return True
        return False


def _depth(revision: str) -> int:
    return int(revision.partition("-")[0])


def _connect(endpoint: CouchEndpoint, run: Run) -> tuple[aiocouch.CouchDB, str, asyncio.Lock]:
    user, password = endpoint.credentials
    url = str(endpoint.address).rstrip("/")
    tls = endpoint.tls_context() if endpoint.address.scheme == "https" else True
    # Each route bounds its own requests. Under a common limit, long polls would keep others out.
    connector = aiohttp.TCPConnector(ssl=tls, limit=0)
    server = aiocouch.CouchDB(url, user=user, password=password, connector=connector)
    run.process.cleanup.push_async_callback(server.close)
    return server, url, asyncio.Lock()


class Couch:
    """aiocouch holds the session, which routes with the same server and login share.

    Its readers keep replies of any size, and round long integers or drop missing ids and
    sequences, so documents are read over that session directly.
    """

    def __init__(self, settings: EnricherSettings | SourceSettings, run: Run) -> None:
        self.backend = run.backend("couchdb")
        self.portion = partial(portion, run)
        self._server, self._server_url, self._turn_of_large = run.process.shared(
            settings.couch, partial(_connect, settings.couch, run)
        )
        self._session = self._server._server._http_session
        self._name = settings.couch_db
        self._once = run.once

    async def version(self) -> str:
        await self._server.check_credentials()
        return str((await self._server.info())["version"])

    async def probe(self) -> Info:
        """One try, for `check` and for the watch on an idle daemon."""
        info, _ = await self._send("GET", "")
        cluster = info.get("cluster", {})
        return Info(
            str(info.get("instance_start_time", "0")),
            str(info["update_seq"]),
            info["doc_count"],
            cluster.get("q", 1),
            cluster.get("n", 1),
        )

    async def info(self) -> Info:
        return await self.backend.call(self.probe)

    async def server_uuid(self) -> str | None:
        """None if the server has none, or a gateway shows the database alone."""
        welcome = await self.backend.call(lambda: self._peek(""))
        return welcome.get("uuid")

    async def lacks_database(self, name: str) -> bool:
        reply = await self.backend.call(lambda: self._peek(name))
        return reply.get("error") == "not_found"

    async def issued(self, sequence: str) -> bool:
        """Whether the sequence is this database's. It names the shards' files by their uuids,
        and for another's sequence the feed starts from 0.
        """
        # In this order, a write between the two cannot pass for proof.
        ever, since = [await self.changes(each, 1, wait=False) for each in ("0", sequence)]
        return since.rows + since.pending < ever.rows + ever.pending

    async def documents(self, ids: Iterable[str]) -> dict[str, Document]:
        """The winning revision of those that exist."""
        return (await self.find(ids)).documents

    async def find(self, ids: Iterable[str]) -> Found:
        # Sorted keys are read faster. An underscore opens a design document or an illegal id.
        wanted = sorted({each for each in ids if not each.startswith("_")})
        return await self.backend.call(lambda: self._find(wanted)) if wanted else Found({}, set())

    async def rows(
        self,
        start: str | None,
        end: str | None = None,
        *,
        limit: int,
        documents: bool = False,
        descending: bool = False,
    ) -> Rows:
        """In the order of ids, from `start` to just before `end`."""
        query: Document = {"limit": limit, "include_docs": documents, "descending": descending}
        if start:
            query["start_key"] = start
        if end is not None:
            query |= {"end_key": end, "inclusive_end": False}
        reply, size = await self.backend.call(lambda: self._send("POST", "/_all_docs", query))
        rows = reply["rows"]
        bodies = {row["id"]: row["doc"] for row in rows if documents and row["id"][:1] != "_"}
        # A document that CouchDB failed to read comes as null, with no error.
        bodies |= await self.documents(key for key, body in bodies.items() if body is None)
        for key in (key for key, body in bodies.items() if body is None):
            reject(key, "unreadable", NO_BODY)
        found = [body for body in bodies.values() if body]
        return Rows([row["id"] for row in rows], found, reply.get("offset") or 0, size)

    async def changes(self, since: str, limit: int, *, wait: bool) -> Changes:
        """Fewer than the limit if their ids are very long."""
        while limit:
            with suppress(TooLarge):
                return await self._changes(since, limit, wait=wait)
            limit //= 8 if limit >= 8 else 2
        raise Stop(f"the next change in {self._name} has an id too long to read: purge it")

    async def _changes(self, since: str, limit: int, *, wait: bool) -> Changes:
        query = {"since": since, "limit": str(limit), "seq_interval": str(limit)}
        if wait:
            query |= {"feed": "longpoll", "timeout": str(LONGEST_POLL_MS)}
        reply, _ = await self.backend.call(lambda: self._send("GET", "/_changes", query=query))
        revisions = {
            row["id"]: None if row.get("deleted") else row["changes"][0]["rev"]
            for row in reply["results"]
            if not row["id"].startswith("_")
        }
        rows, pending = len(reply["results"]), reply.get("pending") or 0
        return Changes(revisions, rows, str(reply["last_seq"]), pending)

    async def _find(self, ids: list[str]) -> Found:
        reply, size = await self._send("POST", "/_bulk_get", {"docs": [{"id": i} for i in ids]})
        if len({result["id"] for result in reply["results"]}) != len(ids):
            raise TryAgain("CouchDB answered for only some of the documents")
        found: dict[str, Document] = {}
        tombstones: set[str] = set()
        unsettled: set[str] = set()
        for result in reply["results"]:
            for leaf in result["docs"]:  # every leaf of a conflict, in no order
                if "error" not in leaf:
                    if leaf["ok"].get("_deleted"):
                        tombstones.add(result["id"])
                    elif found.pop(result["id"], None) or result["id"] in unsettled:
                        unsettled.add(result["id"])
                    else:
                        found[result["id"]] = leaf["ok"]
                elif leaf["error"]["error"] != "illegal_docid":  # as one without a partition is
                    _require_not_found(leaf["error"]["error"])
                    if leaf["error"]["reason"] == "deleted":
                        tombstones.add(result["id"])
                elif "too long" in leaf["error"]["reason"]:  # the document may predate the limit
                    unsettled.add(result["id"])
        if unsettled:
            winners = await self._winners(sorted(unsettled))
            found |= winners.documents
            tombstones |= winners.tombstones
        return Found(found, tombstones - found.keys(), size)

    async def _winners(self, ids: list[str]) -> Found:
        """Slower than `_bulk_get`, but it settles conflicts and takes ids of any length."""
        reply, _ = await self._send("POST", "/_all_docs", {"keys": ids, "include_docs": True})
        if len(reply["rows"]) != len(ids):
            raise TryAgain("CouchDB answered for only some of the documents")
        found = Found({}, set())
        for row in reply["rows"]:
            if "error" in row:
                _require_not_found(row["error"])
            elif row.get("doc"):
                found.documents[row["key"]] = row["doc"]
            elif row["value"].get("deleted"):
                found.tombstones.add(row["key"])
            else:
                raise TryAgain("CouchDB could not read a document")
        return found

    async def _peek(self, name: str) -> Document:
        """What the server says outside our database, where we may have no rights."""
        async with self._session.get(self._url(name), headers=_JSON) as response:
            raw = await read_bounded(response)
        if response.status >= 500:
            raise TryAgain(f"CouchDB answered {response.status} ({response.reason})")
        with suppress(ValueError, TypeError):
            return dict(loads(raw))
        return {}

    def _url(self, database: str) -> str:
        return f"{self._server_url}/{quote(database, safe='')}"

    async def _send(
        self, method: str, path: str, body: object = None, query: dict[str, str] | None = None
    ) -> tuple[Any, int]:
        data = None if body is None else dumps(body)
        async with self._session.request(
            method, self._url(self._name) + path, data=data, params=query, headers=_JSON
        ) as response:
            raw = await read_bounded(response, trickles=True, turn_of_large=self._turn_of_large)
        if response.status == 200 and "error" not in (reply := loads(raw)):
            return reply, len(raw)
        reason = response.reason  # a reply that began as a success can end as an error
        with suppress(ValueError, LookupError, TypeError):
            reason = loads(raw)["reason"]
        message = f"CouchDB answered {response.status} for {self._name} ({reason})"
        if response.status == 400 and "Malformed sequence" in str(reason):
            raise StartOver(message)
        # From 3.4, five wrong passwords lock the user out, with a 403.
        if remedy := _REMEDIES.get(401 if "temporarily locked" in str(reason) else response.status):
            message += f": {remedy}"
        raise refusal(response.status, message, once=self._once)


def _require_not_found(error: str) -> None:
    # Taking any other failure for absence would delete the document from the index.
    if error != "not_found":
        raise TryAgain(f"CouchDB could not read a document: {error}")
