"""Requests about whole indices, by which one takes another's place."""

from collections.abc import Sequence
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.errors import TryAgain
from headrace_enricher.flow.errors import StartOver
from headrace_enricher.search.client import Search, path_of


class Position(NamedTuple):
    """A shard numbers its writes from 0."""

    settled: int  # every copy has all writes up to this one
    latest: int


async def positions(search: Search, index: str) -> dict[int, Position]:
    """Of each shard, by its number."""

    async def read() -> dict[int, Position]:
        reply = await search.send("GET", f"{path_of(index)}/_stats/docs?level=shards", accept=[404])
        if not (stats := reply.body.get("indices", {}).get(index)):
            raise StartOver(f"the index {index} is gone")
        [shape] = await search.probe(index)
        found = {
            int(shard): Position(each["seq_no"]["global_checkpoint"], each["seq_no"]["max_seq_no"])
            for shard, copies in stats["shards"].items()
            for each in copies
            if each["routing"]["primary"] and "seq_no" in each
        }
        if len(found) < int(shape.settings["index.number_of_shards"]):
            raise TryAgain(f"a shard of {index} did not answer")
        return found

    return await search.backend.call(read)


async def block_writes(search: Search, index: str) -> None:
    """Return once the writes that were under way have ended. Searches go on."""

    async def block() -> None:
        reply = await search.send("PUT", f"{path_of(index)}/_block/write")
        if not reply.body.get("shards_acknowledged") and reply.body.get("indices"):
            raise TryAgain(f"not every shard of {index} has stopped its writes")

    await search.backend.call(block)


async def allow_writes(search: Search, index: str) -> None:
    await search.call("PUT", f"{path_of(index)}/_settings", {"index.blocks.write": None}, [404])


async def change_aliases(search: Search, actions: Sequence[Document]) -> str | None:
    """All the actions in one step, or none. The result is the cluster's reason for none."""
    reply = await search.call("POST", "/_aliases", {"actions": actions}, accept=[400, 404])
    return None if reply.status == 200 else reply.problem


async def remove(search: Search, index: str) -> None:
    await search.call("DELETE", path_of(index), accept=[404])
