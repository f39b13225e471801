"""One replica against four, which run in turn. The figure to compare is the servers' CPU."""

import json
import shlex
from functools import partial

from headrace_enricher.settings.model import COMPANY_FIELDS
from headrace_sandbox.traffic import companies
from tests.bench.checksum import checksum
from tests.bench.enricher import BRANCHES, command, starting_index
from tests.bench.indices import Index
from tests.bench.lab import once
from tests.bench.trial import Case, Command, Contestant, Trial


@once
def _copies(lab, size):
    families = companies.families(size // BRANCHES, branches=BRANCHES)
    fields = ("duns", "company_name", "ein")
    return checksum(
        {"_id": each["duns"], **{name: each[name] for name in fields}}
        for each in companies.documents(families)
    )


def _replicas(kind, count, lab, size):
    if kind == "copy":
        index, rules = Index(lab, _copies(lab, size)), {"mode": "sync", "select": {}}
    elif kind == "sync-by-id":  # the ids show each branch's share
        fields = json.loads(COMPANY_FIELDS) | {"duns": "_id"}
        index, rules = starting_index("sync", lab, size), {"mode": "sync", "fields": fields}
    else:
        index, rules = starting_index(kind, lab, size, scattered=True), {"mode": kind}
    one = command(lab, size, index, "run", "--once", **rules)
    launch = shlex.join(map(str, one.arguments))
    script = " && ".join(f"ENRICHER_SHARE={number}/{count} {launch}" for number in range(count))
    return Trial(size, Command(["/bin/sh", "-c", script], one.environment), index)


_SIZES = {"sweep": 100_000, "sync": 30_000, "sync-by-id": 30_000, "copy": 30_000}
CASES = {
    f"enricher-shares-{kind}": Case(
        size,
        {
            "headrace": Contestant(partial(_replicas, kind, 1)),
            "four-replicas": Contestant(partial(_replicas, kind, 4)),
        },
    )
    for kind, size in {
        "sweep": 100_000,
        "sync": 30_000,
        "sync-by-id": 30_000,
        "copy": 30_000,
    }.items()
}
