"""The enricher's cases. A record is a branch, and 60% of the branches hold a marker."""

import random
from base64 import b64encode
from functools import partial
from itertools import islice
from urllib.parse import unquote, urlsplit

import orjson

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import companies
from tests.bench import camel
from tests.bench.ceilings import save_batches
from tests.bench.checksum import checksum
from tests.bench.indices import Index
from tests.bench.lab import new_name, once, once_for_programs
from tests.bench.trial import Case, Contestant, Printed, Trial, ceiling, headrace, run

BRANCHES = 2  # for each headquarters
READY_BULK = 5_000


def _families(size):
    return companies.families(size // BRANCHES, branches=BRANCHES)


@once
def expected_branches(lab, size):
    return checksum({"_id": each["duns"], **each} for each in companies.enriched(_families(size)))


@once
def couch_database(lab, size):
    name = new_name()
    lab.callback(request, "DELETE", f"{lab.couch_url}/{name}", tolerate=(404,))
    # Sorted ids load several times faster, and leave the file as compaction would.
    documents = sorted(companies.documents(_families(size)), key=lambda each: each["duns"])
    companies.load_couch(lab.couch_url, name, documents)
    return name


@once
def _index_with_markers(lab, size, scattered=False):
    branches = companies.with_markers(_families(size))
    if scattered:  # as after a load from `_changes`, or years of updates
        branches = random.Random(0).sample(list(branches), size)
    index = Index(lab)
    lab.callback(index.close)
    companies.load_index(lab.search_url, index.name, branches)
    return index.freeze()


@once_for_programs
def synced_index(lab, size):
    index = Index(lab)
    lab.callback(index.close)
    run(command(lab, size, index, "run", "--once", mode="sync"))
    return index


def starting_index(mode, lab, size, scattered=False):
    index = Index(lab, expected_branches(lab, size))
    if mode == "sweep":
        return index.clone(_index_with_markers(lab, size, scattered))
    return index.create_like(synced_index(lab, BRANCHES))


def command(lab, size, index, *arguments, **settings):
    source = {"couch_url": lab.couch_url, "couch_db": couch_database(lab, size)}
    target = {"es_url": lab.search_url, "es_index": index.name}
    return headrace("enricher", *arguments, **source, **target, **settings)


def ours(mode, lab, size, scattered=False):
    index = starting_index(mode, lab, size, scattered)
    return Trial(size, command(lab, size, index, "run", "--once", mode=mode), index)


def _couch_access(lab, size):
    url = urlsplit(lab.couch_url)
    login = b64encode(f"{unquote(url.username)}:{unquote(url.password)}".encode()).decode()
    return f"http://{url.hostname}:{url.port}/{couch_database(lab, size)}", f"Basic {login}"


def _peer(launch, route, mode, lab, size, scattered=False, **tuning):
    index, (couch, login) = starting_index(mode, lab, size, scattered), _couch_access(lab, size)
    source = {"couch": couch, "login": login, "database": couch_database(lab, size)}
    target = {"search": lab.search_url, "index": index.name}
    return Trial(size, launch(route, **source, **target, **tuning), index)


def _couch_ceiling(lab, size):
    documents = size // BRANCHES * (BRANCHES + 1)
    return Trial(size, ceiling("couch", *_couch_access(lab, size)), Printed(int, documents))


def _lookup_ceiling(lab, size):
    path, parents = _ready_lookups(lab, size)
    return Trial(size, ceiling("lookups", *_couch_access(lab, size), path), Printed(int, parents))


@once
def _ready_lookups(lab, size):
    """For the parents that a sweep needs, in the order in which it meets their branches."""
    keys = [
        family.headquarters["duns"]
        for family in _families(size)
        if any(not (b.get("company_name") and b.get("trade_name")) for b in family.branches)
    ]
    batches = (sorted(keys[at : at + READY_BULK]) for at in range(0, len(keys), READY_BULK))
    bodies = (orjson.dumps({"docs": [{"id": key} for key in batch]}) for batch in batches)
    return save_batches(lab.folder / new_name(), bodies), len(keys)


def _bulk_ceiling(mode, lab, size):
    index = starting_index(mode, lab, size)
    return Trial(size, ceiling("bulks", index.url, _ready_bulks(lab, mode, size)), index)


@once
def _ready_bulks(lab, mode, size):
    def writes():
        for family in _families(size):
            for branch in family.branches:
                key, final = branch["duns"], companies.as_indexed(branch, family.headquarters)
                if mode == "sync":
                    stamp = {"version": 1, "db": database, "id": key, "parent": key[:11]}
                    yield key, final | {"headrace": stamp}
                elif final != companies.as_indexed(branch):
                    yield key, final

    database = couch_database(lab, size)
    # Each in the order in which a contestant meets the documents.
    ordered = writes() if mode == "sweep" else sorted(writes(), key=lambda write: write[0])
    actions = (
        b"%s\n%s\n" % (orjson.dumps({"index": {"_id": key}}), orjson.dumps(document))
        for key, document in ordered
    )
    bodies = iter(lambda: b"".join(islice(actions, READY_BULK)), b"")
    return save_batches(lab.folder / new_name(), bodies)


_tuned = partial(_peer, camel.tuned, threads=4, batch=5_000, chunk=2**21)

CASES = {
    "sweep": Case(
        500_000,
        {
            "headrace": Contestant(partial(ours, "sweep")),
            "camel-usual": Contestant(partial(_peer, camel.usual, "SweepUsual", "sweep"), 2_000),
            "camel-tuned": Contestant(partial(_tuned, "SweepTuned", "sweep")),
            "ceiling-bulks": Contestant(partial(_bulk_ceiling, "sweep")),
            "ceiling-couchdb": Contestant(_lookup_ceiling),
        },
    ),
    "sweep-scattered": Case(
        500_000,
        {
            "headrace": Contestant(partial(ours, "sweep", scattered=True)),
            "camel-tuned": Contestant(partial(_tuned, "SweepTuned", "sweep", scattered=True)),
        },
    ),
    "sync": Case(
        500_000,
        {
            "headrace": Contestant(partial(ours, "sync")),
            "camel-tuned": Contestant(partial(_tuned, "SyncTuned", "sync")),
            "ceiling-bulks": Contestant(partial(_bulk_ceiling, "sync")),
            "ceiling-couchdb": Contestant(_couch_ceiling),
        },
    ),
}
