from contextlib import AsyncExitStack
from itertools import repeat

import pytest

from headrace_enricher.search import transport
from headrace_enricher.search.transport import Reply, Transport
from tests.enricher.site import settings


@pytest.mark.parametrize(
    ("body", "is_gateways"),
    [
        ({"error": {"type": "index_not_found_exception"}}, False),
        ({"_id": "a", "found": False}, False),
        ({"error": "404 page not found"}, True),
        ({"ok": False, "message": "Unknown resource."}, True),
    ],
)
def test_only_the_clusters_own_404_means_that_something_is_gone(body, is_gateways):
    assert Reply(404, body, 0).is_gateways_404 == is_gateways


@pytest.mark.only_on("opensearch")
async def test_a_read_waits_for_the_shard_of_a_new_index(site, monkeypatch):
    held = {"index.routing.allocation.enable": "none"}
    site.es("PUT", "?wait_for_active_shards=0", {"settings": held})

    def pauses():
        site.es("PUT", "/_settings", dict.fromkeys(held))
        yield from repeat(0.1, 600)

    async with AsyncExitStack() as cleanup:
        cluster = Transport(settings(es_url=site.es_url).es, cleanup)
        monkeypatch.setattr(transport, "PAUSES_FOR_A_SHARD", [0])
        assert (await cluster.send("GET", f"/{site.name}/_doc/a")).is_shard_starting
        monkeypatch.setattr(transport, "PAUSES_FOR_A_SHARD", pauses())
        assert (await cluster.send("GET", f"/{site.name}/_doc/a")).body["found"] is False
