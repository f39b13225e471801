"""Single requests to the search cluster: about indices, and for documents by id."""

import asyncio
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self
from urllib.parse import quote

from headrace.documents.paths import Document
from headrace.errors import HeadraceError, TryAgain
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.batches import portion
from headrace_enricher.flow.errors import StartOver, refusal
from headrace_enricher.search.shape import Shape
from headrace_enricher.search.transport import Reply, Transport, explain
from headrace_enricher.settings import EnricherSettings

OPTIONAL_DEADLINE = 3.0
PROBE_ID = "headrace-probe"

_NEVER = f"if_seq_no=0&if_primary_term={2**62}"  # a condition that no document meets
_ZONES = re.compile(r"multiple of total awareness attributes \[(\d+)\]")
_REMEDIES = {
    401: "check ENRICHER_ES_USER and ENRICHER_ES_PASSWORD, or ENRICHER_ES_API_KEY",
    403: "grant the privilege that it names, or lift the block",
    404: "check ENRICHER_ES_INDEX",
}


class Hit(NamedTuple):
    """A document as it was read, with what a conditional write needs."""

    index_name: str
    id: str
    routing: str | None
    seq_no: int
    primary_term: int
    version: int
    source: Document
    is_whole: bool

    @classmethod
    def of(cls, raw: Document, is_whole: bool) -> Self:
        return cls(
            raw["_index"],
            raw["_id"],
            raw.get("_routing"),
            raw["_seq_no"],
            raw["_primary_term"],
            raw["_version"],
            raw.get("_source", {}),
            is_whole,
        )


def path_of(index: str) -> str:
    return f"/{quote(index, safe=',*')}"


def _if_unchanged(hit: Hit) -> str:
    return f"if_seq_no={hit.seq_no}&if_primary_term={hit.primary_term}"


def shard_problem(reply: Reply) -> str | None:
    """A reply of 200 may cover only some shards. One without a copy is not even `failed`."""
    shards = reply.body["_shards"]
    if failures := shards.get("failures"):
        return f"a shard failed ({explain(failures[0].get('reason'))})"
    if shards["failed"] or shards["successful"] < shards["total"] or reply.body.get("timed_out"):
        return "a shard did not answer"
    return None


class Search:
    def __init__(self, settings: EnricherSettings, run: Run) -> None:
        self.backend = run.backend("search")
        self.keep_alive = f"{round(settings.scroll_keep_alive * 1000)}ms"
        self.portion = partial(portion, run)
        self._transport = run.process.shared(
            settings.es, partial(Transport, settings.es, run.process.cleanup)
        )
        self._once = run.once

    async def send(
        self, method: str, target: str, body: object = None, accept: Collection[int] = ()
    ) -> Reply:
        """One try. An error status raises, unless the caller accepts it."""
        reply = await self._transport.send(method, target, body)
        if reply.is_gateways_404:
            raise TryAgain("something other than the cluster answered 404: check ENRICHER_ES_URL")
        if reply.status >= 300 and reply.status not in accept:
            raise self._refusal(reply)
        return reply

    async def call(
        self, method: str, target: str, body: object = None, accept: Collection[int] = ()
    ) -> Reply:
        return await self.backend.call(lambda: self.send(method, target, body, accept))

    async def version(self) -> str:
        # It takes a cluster privilege, and a module that a minimal Elasticsearch lacks.
        reply = await self.send("GET", "/", accept=[403, 405])
        version = reply.body.get("version", {})
        return f"{version.get('distribution', 'elasticsearch')} {version.get('number', '')}".strip()

    async def probe(self, name: str) -> list[Shape]:
        """One try at the indices behind a name, which are none if it is unknown."""
        reply = await self.send("GET", f"{path_of(name)}?flat_settings=true", accept=[404])
        return [] if reply.status == 404 else [Shape(*each) for each in reply.body.items()]

    async def find(self, name: str) -> list[Shape]:
        return await self.backend.call(lambda: self.probe(name))

    async def shapes(self, name: str) -> list[Shape]:
        """The indices behind a name. A daemon waits until there is one."""

        async def existing() -> list[Shape]:
            if shapes := await self.probe(name):
                return shapes
            raise refusal(404, f"there is no index {name}: {_REMEDIES[404]}", once=self._once)

        return await self.backend.call(existing)

    async def uuids(self, name: str) -> list[str]:
        """Which indices a name stands for now. One that is created again has a new uuid."""
        reply = await self.call("GET", f"{path_of(name)}/_settings/index.uuid", accept=[404])
        indices = [] if reply.status == 404 else reply.body.values()
        return [each["settings"]["index"]["uuid"] for each in indices]

    async def try_update(self, index: str, *, exists: bool = True) -> None:
        """One try at an update that has nothing to change, to learn whether we may write.

        Both servers also refuse it to a user who sees only some fields, and who would lose the
        others by writing a document back whole.
        """
        # An update would create a missing index, unless it insists on an alias.
        option = "routing=0" if exists else "require_alias=true"
        target = f"{path_of(index)}/_update/{PROBE_ID}?{option}"
        await self.send("POST", target, {"doc": {}}, accept=[404])

    async def try_writes(self, index: str, *, exists: bool) -> None:
        """One try at each kind of request that `sync` makes, in a form that changes nothing."""
        probe = f"{path_of(index)}/_doc/{PROBE_ID}"
        await self.try_update(index, exists=exists)
        await self.send("GET", probe, accept=[404])
        await self.send("DELETE", f"{probe}?{_NEVER}", accept=[404, 409])
        await self.send("POST", f"{path_of(index)}/_refresh", accept=[404])
        if not exists:
            # Elasticsearch judges a delete at the shard, of which there is none yet. So it is
            # asked. A cluster that doesn't know the question answers with an error.
            question = {"index": [{"names": [index], "privileges": ["delete"]}]}
            reply = await self._transport.send("POST", "/_security/user/_has_privileges", question)
            if reply.body.get("has_all_requested") is False:
                message = f"the user may not delete documents in {index}: grant it `write`"
                raise refusal(403, message, once=self._once)

    async def try_pipeline(self, index: str) -> None:
        """One try at a write that passes the index's ingest pipelines, and is never stored."""
        target = f"{path_of(index)}/_doc/{PROBE_ID}?{_NEVER}"
        reply = await self.send("PUT", target, {}, accept=[400, 404, 409, 500])
        if reply.status == 400 and "pipeline with id" in reply.problem:
            remedy = f"create it, or take it out of the settings of {index}"
            raise refusal(reply.status, f"{reply.problem}: {remedy}", once=self._once)

    async def objection(self, index: str, source: Document) -> str | None:
        """Why the mapping refuses a document, by a write that is never stored. It would map new
        fields, so give none. None is also the answer to a user who may not write.
        """
        target = f"{path_of(index)}/_doc/{PROBE_ID}?{_NEVER}"
        reply = await self.call("PUT", target, source, accept=[400, 403, 404, 409])
        return explain(reply.body["error"]) if reply.status == 400 else None

    async def try_create(self, name: str, definition: Document) -> None:
        """One try that creates nothing. The cluster looks at the number of copies to wait for
        only after our rights, the name, its templates and its limits.
        """
        reply = await self._create(f"{path_of(name)}?wait_for_active_shards={2**20}", definition)
        if not re.search("invalid wait_for_active_shards|resource_already_exists", reply.problem):
            remedy = "mend that, or create the index yourself"
            message = f"{name} cannot be created, since {reply.problem}: {remedy}"
            raise refusal(reply.status, message, once=self._once)

    async def fault_in(self, name: str, definition: Document) -> str | None:
        """Why the cluster would refuse these settings and mappings, if it lets us ask. Nothing is
        created, since it trips over an alias's unknown filter, but only after it has judged them.
        """
        doomed: Document = {"aliases": {name: {"filter": {"headrace_probe": {}}}}}
        reply = await self.backend.call(lambda: self._create(path_of(name), definition | doomed))
        is_elsewhere = re.search("failed to parse filter|already_exists|index_name", reply.problem)
        return None if reply.status != 400 or is_elsewhere else explain(reply.body["error"])

    async def create_index(self, name: str, definition: Document) -> None:
        async def create() -> None:
            reply = await self._create(path_of(name), definition)
            if reply.status != 200 and "resource_already_exists" not in reply.problem:
                raise self._refusal(reply)

        await self.backend.call(create)

    async def extend_mapping(
        self, index: str, mapping: Document, *, optional: bool = False
    ) -> None:
        """Its outcome shows in the index's shape: another writer may have been first."""
        accept = [400, 403, 404] if optional else [400, 404]
        await self.call("PUT", f"{path_of(index)}/_mapping", mapping, accept)

    async def refresh(self, index: str) -> None:
        """Make all writes so far visible to searches."""

        async def refresh() -> None:
            reply = await self.send("POST", f"{path_of(index)}/_refresh", accept=[404])
            if reply.status == 200 and reply.body["_shards"]["failed"]:
                raise TryAgain(f"{index} was not refreshed: {shard_problem(reply)}")

        await self.backend.call(refresh)

    async def try_refresh(self, index: str) -> None:
        """It takes a privilege of its own, and waits a minute for a shard that is away."""
        with suppress(Exception):
            async with asyncio.timeout(OPTIONAL_DEADLINE):
                await self.send("POST", f"{path_of(index)}/_refresh")

    async def count(self, index: str, query: Document) -> int:
        async def count() -> int:
            reply = await self.send("POST", f"{path_of(index)}/_count", {"query": query}, [404])
            if reply.status == 404:
                raise StartOver(f"the index {index} is gone")
            if problem := shard_problem(reply):
                raise TryAgain(problem)
            return int(reply.body["count"])

        return await self.backend.call(count)

    async def get(self, index: str, ids: Sequence[str], *, vectors: bool = False) -> dict[str, Hit]:
        """The latest versions, refreshed or not. A cluster may hide `vectors` unless asked."""
        target = f"{path_of(index)}/_mget" + "?_source_includes=*" * vectors
        hits = await self._get(target, {"ids": ids}) if ids else []
        return {hit.id: hit for hit in hits}

    async def get_again(self, hits: Sequence[Hit], fields: Sequence[str]) -> list[Hit]:
        """These fields of the latest versions, less the documents that are gone."""
        wanted = [
            {"_index": hit.index_name, "_id": hit.id, "_source": fields}
            | ({"routing": hit.routing} if hit.routing else {})
            for hit in hits
        ]
        return await self._get("/_mget", {"docs": wanted}, is_whole=False)

    async def load(self, index: str, document_id: str) -> Hit | None:
        """None also if there is no such index."""
        target = f"{path_of(index)}/_doc/{quote(document_id, safe='')}"
        reply = await self.call("GET", target, accept=[404])
        return Hit.of(reply.body, is_whole=True) if reply.status == 200 else None

    async def store(self, index: str, document_id: str, source: Document) -> None:
        await self.call("PUT", f"{path_of(index)}/_doc/{quote(document_id, safe='')}", source)

    async def swap(
        self, index: str, document_id: str, before: Hit | None, source: Document
    ) -> bool:
        """Store a document, unless it is no longer as it was read. None is for a new one."""
        condition = _if_unchanged(before) if before else "op_type=create"
        target = f"{path_of(index)}/_doc/{quote(document_id, safe='')}?{condition}"
        return (await self.call("PUT", target, source, accept=[409])).status != 409

    async def discard(self, hit: Hit) -> None:
        """Delete a document, unless it has changed since it was read."""
        target = f"{path_of(hit.index_name)}/_doc/{quote(hit.id, safe='')}?{_if_unchanged(hit)}"
        await self.call("DELETE", target, accept=[404, 409])

    async def _create(self, target: str, definition: Document) -> Reply:
        """Under forced zone awareness, OpenSearch takes only an index with a copy for each zone."""
        reply = await self.send("PUT", target, definition, accept=[400, 403])
        if not (zones := _ZONES.search(reply.problem)):
            return reply
        settings = {**definition.get("settings", {}), "number_of_replicas": int(zones[1]) - 1}
        settings.pop("auto_expand_replicas", None)
        return await self.send("PUT", target, definition | {"settings": settings}, [400, 403])

    async def _get(self, target: str, body: Document, *, is_whole: bool = True) -> list[Hit]:
        async def get() -> list[Hit]:
            documents = (await self.send("POST", target, body)).body["docs"]
            if failed := [explain(each["error"]) for each in documents if "error" in each]:
                kind = StartOver if "index_not_found" in failed[0] else TryAgain
                raise kind(f"a document could not be read ({failed[0]})")
            return [Hit.of(each, is_whole) for each in documents if each["found"]]

        return await self.backend.call(get)

    def _refusal(self, reply: Reply) -> HeadraceError:
        remedy = f": {_REMEDIES[reply.status]}" if reply.status in _REMEDIES else ""
        return refusal(reply.status, reply.problem + remedy, once=self._once)
