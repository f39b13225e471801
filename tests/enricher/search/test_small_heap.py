import pytest

from tests.enricher.site import Site, once, rejects


@pytest.mark.only_on("elasticsearch")
async def test_a_document_that_the_heap_has_no_room_for_is_rejected(
    serve, search_server, couchdb, daemon, name
):
    site = Site(couchdb.url, serve(search_server(heap="320m")).url, name)
    site.save({"_id": "a", "n": 1}, {"_id": "b", "text": "x" * 7_000_000}, {"_id": "c", "n": 2})

    result = await once(daemon("enricher", mode="sync", key_field="_id", fill={}, **site.settings))

    assert rejects(result) == {"b": "too_large"}
    assert site.documents().keys() == {"a", "c"}
