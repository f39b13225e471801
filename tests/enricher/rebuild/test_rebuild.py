"""A proxy that loses every reply to one request holds a rebuild at that step."""

import re
import signal
from pathlib import Path

import pytest

from headrace_sandbox.json_http import request
from tests.enricher.site import counts, errors, logged, once, rejects, snapshot_reasons
from tests.support import eventually

KEYWORD = {"mappings": {"properties": {"code": {"type": "keyword"}}}}
COPY = {"key_field": "_id", "fill": {}}
BEFORE_CARRY, BLOCKED, MOVED = b"/_stats/docs", b"/_block/write", b'"must_exist"'


def items(count, code="a b"):
    return [{"_id": f"i{number}", "code": code} for number in range(count)]


def sources(documents):
    return {each["_id"]: {n: v for n, v in each.items() if n != "_id"} for each in documents}


def behind(site):
    [index] = site.es("GET", "/_settings/index.uuid")
    return index


def indices(site):
    return set(site.es("GET", "*/_settings/index.uuid")) - {site.checkpoints}


def is_blocked(site, index):
    settings = request("GET", f"{site.es_url}/{index}/_settings?flat_settings")[index]["settings"]
    return settings.get("index.blocks.write") == "true"


def annotate(site, key, **fields):
    site.es("POST", f"/_update/{key}", {"doc": fields})


@pytest.fixture
def aliased(site):
    site.es("PUT", "-old", {"aliases": {site.name: {}}, "settings": {"number_of_shards": 2}})
    return f"{site.name}-old"


@pytest.fixture
def held(site, syncer, proxy):
    """Starts a rebuild, and returns it and its proxy once it is held at a request."""

    async def start(marker, *arguments, skip=0, **settings):
        link = proxy(site.es_url)
        link.cut_after(marker, times=10**6, skip=skip)
        url = link.url_for(site.es_url)
        rebuild = syncer(**COPY, es_url=url, retry_budget="5m", **{"mapping": KEYWORD} | settings)
        await rebuild.start("rebuild", *arguments)
        await eventually(lambda: link.cuts or not rebuild.running)
        assert link.cuts, rebuild.output
        return rebuild, link

    return start


async def release(rebuild, link):
    link.cut_after(b"", times=0)
    return await rebuild.wait()


async def test_live_replicas_and_other_writers_lose_nothing_there_and_back(
    site, syncer, aliased, held
):
    located = {"properties": {"spot": {"type": "geo_point"}}}
    site.es("PUT", "/_mapping", located)
    shown = {"filter": {"term": {"code": "a b"}}, "search_routing": "1,2,3"}
    site.es("PUT", f"-old/_alias/{site.name}-shown", shown)
    site.save(*items(30))
    replicas = [await syncer(**COPY, share=f"{n}/2").start() for n in range(2)]
    expected = sources(items(30))
    await eventually(site.documents, expected)
    site.index(*({"_id": key, "by": "hand"} for key in ("stays", "goes", "changes")))
    annotate(site, "i1", spot=[8.5, 47.4])
    annotate(site, "i2", note="early")

    rebuild, link = await held(BEFORE_CARRY, skip=1)  # after the first pass
    site.save({"_id": "i3", "code": "new"}, {"_id": "late", "code": "x"})
    site.remove("i4")
    await eventually(lambda: site.get("late"))
    annotate(site, "late", note="fresh")
    site.index({"_id": "changes", "by": "foot"}, {"_id": "comes", "by": "hand"})
    site.index({**site.get("i2"), "_id": "i2", "note": None})
    site.es("DELETE", "/_doc/goes")
    link.cut_after(BLOCKED, times=10**6)
    await eventually(lambda: is_blocked(site, aliased))
    site.save(*items(10, "blocked")[5:])  # these writes wait at the old index
    site.remove("i11")
    for replica in replicas:
        await eventually(replica.ready, False)
    assert site.es("GET", "/_count")["count"] >= 30
    result = await release(rebuild, link)

    new = behind(site)
    assert result.code == 0
    assert result.stdout.splitlines()[-6:-1] == [
        "code was mapped as text, and is now keyword",
        f"these aliases have moved too: {site.name}-shown",
        f"{site.name} is now an alias of {new}",
        f"the old index {aliased} is kept, but no longer kept up: delete it when you are sure",
        f"to go back: headrace-enricher rebuild --to {aliased}",
    ]
    description = site.es("GET")[new]
    assert description["aliases"] == {site.name: {}, f"{site.name}-shown": shown}
    assert description["mappings"]["properties"]["spot"] == {"type": "geo_point"}
    assert description["settings"]["index"]["number_of_shards"] == "2"
    expected |= sources(items(10, "blocked")[5:]) | {
        "i1": {"code": "a b", "spot": [8.5, 47.4]},
        "i2": {"code": "a b", "note": None},
        "i3": {"code": "new"},
        "late": {"code": "x", "note": "fresh"},
        "stays": {"by": "hand"},
        "changes": {"by": "foot"},
        "comes": {"by": "hand"},
    }
    del expected["i4"], expected["i11"]
    assert site.documents() == expected

    site.save({"_id": "i12", "code": "after"})
    site.remove("i13")
    site.es("DELETE", "/_doc/stays")
    annotate(site, "i14", note="after")
    expected |= {"i12": {"code": "after"}, "i14": {"code": "a b", "note": "after"}}
    del expected["i13"], expected["stays"]
    await eventually(site.documents, expected)
    assert (await syncer(**COPY).run("rebuild", "--to", aliased)).code == 0
    assert (behind(site), site.documents()) == (aliased, expected)
    site.save(*items(4, "back"))
    expected |= {key: expected[key] | each for key, each in sources(items(4, "back")).items()}
    await eventually(site.documents, expected)
    for replica in replicas:
        assert snapshot_reasons(await replica.terminate()) == ["there is no checkpoint"]


async def test_it_goes_on_after_a_kill_at_each_step(site, copier, aliased, held):
    site.save(*items(20))
    await copier.start()
    await eventually(lambda: len(site.documents()), 20)
    for number, step in enumerate((b"/_bulk", BEFORE_CARRY, BLOCKED, MOVED)):
        rebuild, _ = await held(step)
        await rebuild.kill()
        site.save({"_id": f"i{number}", "code": "changed"})
        assert ("going on with the rebuild" in rebuild.output) == bool(number)
        assert ("starting a snapshot" in rebuild.output) == (not number)
    expected = sources(items(20)) | sources(items(4, "changed"))
    await eventually(site.documents, expected)
    assert is_blocked(site, aliased)

    result = await copier.run("rebuild", mapping=KEYWORD)
    assert result.stdout.splitlines()[-2] == f"to go back: headrace-enricher rebuild --to {aliased}"
    assert indices(site) == {aliased, behind(site)}
    assert not is_blocked(site, aliased)

    # An alias that is moved back by hand costs a snapshot, and no change from CouchDB.
    moves = {"remove": behind(site), "add": aliased}
    actions = [{verb: {"index": index, "alias": site.name}} for verb, index in moves.items()]
    request("POST", f"{site.es_url}/_aliases", {"actions": actions})
    site.remove("i19")
    del expected["i19"]
    await eventually(site.documents, expected)


async def test_sync_lifts_the_block_of_a_rebuild_that_hangs(site, copier, aliased, held):
    site.save(*items(3))
    await copier.start()
    await eventually(lambda: len(site.documents()), 3)
    rebuild, link = await held(b"%2Bhanded")  # the step before the alias moves
    rebuild.signal(signal.SIGSTOP)
    site.save({"_id": "i0", "code": "changed"})
    await eventually(lambda: site.get("i0")["code"], "changed")
    site.index({"_id": "late", "by": "hand"})
    rebuild.signal(signal.SIGCONT)

    [error] = errors(await release(rebuild, link))
    assert error.startswith(f"the alias {site.name} was not moved, since")
    assert behind(site) == aliased
    assert logged(await copier.terminate(), "lifting the write block of a rebuild that stopped")


async def test_of_two_at_once_the_later_goes_on(site, copier, aliased, held):
    site.save(*items(3))
    await once(copier)
    site.index({"_id": "theirs", "turn": 1})
    first, link = await held(BLOCKED)

    assert (await copier.run("rebuild", mapping=KEYWORD)).code == 0
    site.index({"_id": "theirs", "turn": 2})
    assert errors(await release(first, link)) == [
        f"another rebuild of {site.name} has taken over, and goes on"
    ]
    assert site.documents() == sources(items(3)) | {"theirs": {"turn": 2}}
    assert indices(site) == {aliased, behind(site)}


async def test_a_plain_index_needs_replace_and_a_clean_verify(site, copier, held):
    site.save(*items(12), {"_id": "x" * 600})
    await copier.start()
    await eventually(lambda: len(site.documents()), 12)
    site.index({"_id": "theirs", "by": "hand"})
    site.es("PUT", f"/_alias/{site.name}-too")
    assert errors(await copier.run("rebuild")) == [
        f"{site.name} is a plain index, and an alias can take its name only by deleting it:"
        " `rebuild --replace` does that once the new index has passed `verify`"
    ]
    assert indices(site) == {site.name}

    [error] = errors(await copier.run("rebuild", "--replace", mapping=KEYWORD))
    [new] = indices(site) - {site.name}
    assert error == (
        f"{new} fails `verify` for rejects (bad_id), so the old index is not deleted:"
        " mend what the log or `verify` names, and run this again"
    )

    site.remove("x" * 600)
    rebuild, link = await held(BLOCKED, "--replace")
    site.save(*items(6, "waits"), {"_id": "brief"})  # under the old index's sequence numbers
    await eventually(copier.ready, False)
    site.save(*items(3, "wins"))
    site.remove("brief")
    assert (await release(rebuild, link)).code == 0
    assert indices(site) == {new}
    assert set(site.es("GET", "/_alias")[new]["aliases"]) == {site.name, f"{site.name}-too"}
    site.save({"_id": "last", "code": "z"})
    expected = sources([*items(12), *items(6, "waits"), *items(3, "wins")])
    await eventually(site.documents, expected | {"theirs": {"by": "hand"}, "last": {"code": "z"}})
    assert snapshot_reasons(await copier.terminate()) == ["there is no checkpoint"]


@pytest.mark.usefixtures("only_full")
async def test_a_mapping_that_would_lose_documents_moves_nothing(site, copier):
    site.save(*items(3))
    assert (await copier.run("rebuild")).code == 0  # with no index yet, it starts with an alias
    old = behind(site)
    assert old != site.name

    result = await copier.run(
        "rebuild", mapping={"mappings": {"properties": {"code": {"type": "long"}}}}
    )
    [unfit] = indices(site) - {old}
    assert set(rejects(result)) == {"i0", "i1", "i2"}
    assert errors(result) == [
        f"{unfit} does not take 3 of the documents that {old} holds, such as 'i0', so the alias"
        " stays: the log says why. Mend ENRICHER_MAPPING or the documents, and run `rebuild` again"
    ]
    assert errors(await copier.run("rebuild", "--to", unfit)) == [
        f"--to needs an index that a rebuild of {site.name} has left behind"
    ]
    assert behind(site) == old

    assert (await copier.run("rebuild", mapping=KEYWORD)).code == 0
    assert indices(site) == {old, behind(site)}
    assert site.documents() == sources(items(3))


@pytest.mark.only_on("elasticsearch")
async def test_vectors_that_the_cluster_hides_are_carried(site, copier, aliased):
    site.es("PUT", "/_mapping", {"properties": {"v": {"type": "dense_vector", "dims": 2}}})
    site.save(*items(1))
    await once(copier)
    annotate(site, "i0", v=[1.0, 2.0])

    assert (await copier.run("rebuild")).code == 0
    assert site.es("GET", "/_doc/i0?_source_includes=v")["_source"] == {"v": [1.0, 2.0]}


async def test_it_shows_progress_and_a_killed_fill_is_not_repeated(site, copier, aliased):
    site.save(*items(1000))
    await copier.start("rebuild", max_rate=10, concurrency=1)
    shown = rf"filling {site.name}-[0-9-]+ from {site.name}: [0-9]+% \([0-9]+ of 1,000\)\n"
    await eventually(lambda: re.search(shown, copier.output))
    [new] = indices(site) - {aliased}
    stored = f"-checkpoints/_doc/{new}:{site.name}:0"  # a line may come before the first save
    await eventually(lambda: site.es("GET", stored)["_source"]["rows_loaded"])
    await copier.kill()

    result = await copier.run("rebuild")

    assert "1,000 received" not in counts(result)
    assert site.documents() == sources(items(1000))


@pytest.mark.usefixtures("only_full")
async def test_going_back_deletes_all_that_has_stopped_matching(site, syncer, aliased):
    chosen = syncer(select={"code": "a b"})
    site.save(*items(40))
    await once(chosen)
    [error] = errors(await chosen.run("rebuild", select={"code": "typo"}))
    assert error.startswith(f"no document of {site.name} belongs in")
    assert (await chosen.run("rebuild")).code == 0
    site.save(*items(30, "other"))
    await once(chosen)

    assert (await chosen.run("rebuild", "--to", aliased)).code == 0
    assert (behind(site), site.documents()) == (aliased, sources(items(40)[30:]))


@pytest.mark.usefixtures("only_full")
async def test_another_databases_documents_and_sync_move_along(site, copier, aliased):
    second = {"couch_db": f"{site.name}_b", "adopt": True}
    site.couch("PUT", "_b")
    site.couch("PUT", "_b/theirs", {"code": "b"})
    site.save(*items(9))
    await once(copier)
    await once(copier, **second)
    site.purge("i8")

    assert (await copier.run("rebuild", mapping=KEYWORD)).code == 0

    assert set(site.documents()) == {*sources(items(9)), "theirs"}
    site.couch("PUT", "_b/more", {"code": "b"})
    assert [snapshot_reasons(await once(copier, **each)) for each in (second, {})] == [[], []]
    assert set(site.documents()) == {*sources(items(8)), "theirs", "more"}
    site.couch("DELETE", "_b")


@pytest.mark.only_on("elasticsearch")
async def test_the_documented_rights_are_enough(site, copier, elasticsearch):
    names = [site.name, f"{site.name}-*"]
    rights = {"indices": [{"names": names, "privileges": ["read", "write", "manage"]}]}
    copier.settings["es_url"] = elasticsearch.add_user(site.name, rights)
    site.save(*items(3))
    await once(copier)
    site.index({"_id": "theirs", "by": "hand"})

    for arguments in (["--replace"], []):
        result = await copier.run("rebuild", *arguments, mapping=KEYWORD)
        assert result.code == 0, result.output
    assert len(site.documents()) == 4


async def test_the_manuals_route_is_rebuilt_once_and_a_sweep_is_left_out(site, enricher):
    manual = (Path(__file__).parents[3] / "docs/indices.md").read_text()
    route = re.search(r"```toml\n\[orders\]\n(.*?)```", manual, re.DOTALL)[1]
    shares = (f'[share{n}]\nes_index = "{site.name}"\nshare = "{n}/2"\n{route}' for n in range(2))
    routes = enricher(routes="".join(shares) + "[swept]\n", es_index=None)
    site.save({"_id": "a", "type": "order", "status": "new", "placed_at": "2027-01-04"})

    lines = (await routes.run("rebuild")).stdout.splitlines()

    assert lines[-2:] == [
        "route share1: left out: the rebuild of the route share0 covers its index",
        "route swept: left out: `rebuild` is for sync: the index of a sweep is its loader's",
    ]
    [created] = site.es("GET", "/_mapping").values()
    assert created["mappings"]["properties"]["placed_at"] == {"type": "date"}
    assert set(site.documents()) == {"a"}
