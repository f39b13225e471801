"""Plain `sync` of whole documents, with the mess that real databases hold."""

import json
import ssl

import aiohttp

from tests.enricher.site import counts, once, totals


async def test_any_id_arrives_changes_and_goes(site, copier):
    ids = ["a/b", "a+b c", "what?x=1#y", "100%25", "会社/支店", "🙂", 'q"\\', "nul\0", "é" * 256]
    site.save(*({"_id": each, "n": 1} for each in [*ids, "é" * 257]))

    assert totals(await once(copier)) == "10 received, 9 written, 1 rejected (bad_id 1), 0 skipped"
    assert site.documents() == {each: {"n": 1} for each in ids}

    site.save(*({"_id": each, "n": 2} for each in ids))
    await once(copier)
    assert site.documents() == {each: {"n": 2} for each in ids}

    site.remove(*ids)
    await once(copier)
    assert site.documents() == {}


async def test_fields_go_with_their_source_and_other_writers_fields_stay(site, copier):
    attachment = {"a.txt": {"content_type": "text/plain", "data": "aGk="}}
    site.save({"_id": "a", "keep": {"x": 1, "y": 2}, "drop": 1, "_attachments": attachment})
    await once(copier)
    site.es("POST", "/_update/a", {"doc": {"theirs": True}})

    site.save({"_id": "a", "keep": {"x": 1}})
    await once(copier)

    assert site.documents() == {"a": {"keep": {"x": 1}, "theirs": True}}


async def test_long_integers_keep_every_digit(site, copier, enricher):
    numbers = [2**64 + 1, -(2**63) - 1, 10**40 + 7]
    site.es("PUT", "", {"mappings": {"properties": {"numbers": {"enabled": False}}}})
    body = json.dumps({"numbers": numbers, "name": "?", "boss": "b"}).encode()
    site.couch("PUT", "/a", body)
    site.save({"_id": "b", "title": "Boss"})

    await once(copier)
    await once(enricher(key_field="boss", fill={"name": {"marker": "?", "from": "title"}}))

    async with aiohttp.ClientSession() as session:  # `site` would round them
        url = f"{site.es_url}/{site.name}/_source/a"
        async with session.get(url, ssl=ssl.create_default_context()) as reply:
            source = json.loads(await reply.read())
    assert (source["numbers"], source["name"]) == (numbers, "Boss")


async def test_the_winner_of_a_conflict_is_indexed(site, copier):
    await once(copier)
    leaves = [
        {"_id": "a", "_rev": f"1-{'1' * 32}", "side": "loser"},
        {"_id": "a", "_rev": f"1-{'e' * 32}", "side": "winner"},
        {"_id": "a", "_rev": f"1-{'5' * 32}", "side": "loser"},
        {"_id": "b", "_rev": f"3-{'0' * 32}", "_deleted": True},
        {"_id": "b", "_rev": f"1-{'7' * 32}", "side": "alive"},
    ]
    site.couch("POST", "/_bulk_docs", {"docs": leaves, "new_edits": False})

    await once(copier)

    assert site.documents() == {"a": {"side": "winner"}, "b": {"side": "alive"}}


async def test_huge_documents_pass_in_smaller_batches(site, copier):
    site.es("PUT", "", {"mappings": {"properties": {"blob": {"enabled": False}}}})
    for filler in "xy":  # through the snapshot, then through the changes
        documents = {str(number): {"blob": filler * 3_000_000} for number in range(5)}
        for key, document in documents.items():
            site.save({"_id": key, **document})
        await once(copier)
        assert site.documents() == documents


async def test_a_document_that_the_cluster_refuses_takes_no_neighbour_along(site, copier):
    site.es("PUT", "", {"mappings": {"properties": {"n": {"type": "long"}}}})
    site.save({"_id": "a", "n": 1}, {"_id": "b", "n": "two"}, {"_id": "c", "n": 3})
    site.couch("PUT", "/deep", b'{"n": 4, "x": ' + b"[" * 20_000 + b"]" * 20_000 + b"}")

    result = await once(copier)

    assert "2 rejected (refused 1, too_large 1)" in counts(result)
    assert site.documents() == {"a": {"n": 1}, "c": {"n": 3}}


async def test_children_that_name_their_parent_keep_their_own_ids(site, syncer):
    site.save(
        {"_id": "customer:7", "name": "Ada"},
        {"_id": "order:1", "customer": 7, "total": 5, "ship": {"city": " Bern ", "zip": 3011}},
        {"_id": "order:2", "customer": "7", "total": 0},
    )
    daemon = syncer(
        key_field="customer",
        key_template="customer:{key}",
        fill={"buyer.name": {"marker": None, "from": "name"}},
        fields={"sum": "total", "to.place": "{ship.zip} {ship.city}"},
    )

    await once(daemon)
    site.save({"_id": "customer:7", "name": "Bo"})
    await once(daemon)

    assert site.documents() == {
        "order:1": {"sum": 5, "to": {"place": "3011 Bern"}, "buyer": {"name": "Bo"}},
        "order:2": {"sum": 0, "buyer": {"name": "Bo"}},
    }
