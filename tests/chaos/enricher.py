"""The enricher's routes, each with a database and an index of its own.

Changes fall on the newest families alone. A later write would mend a mistake, so older families
are left as evidence.
"""

import asyncio
import random
from collections import deque
from functools import partial

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import companies
from tests.chaos.oracle import compare
from tests.chaos.schedule import Fault
from tests.chaos.stores import enriched, insist, put_documents, read_index

TICK = 0.5  # seconds between two new families
BACKLOG = 200  # families that wait when the daemon first starts
RECENT = 12


class _Route:
    def __init__(self, site, name, commits, **settings):
        self._name, self._chance = name, random.Random(f"{site.options.seed}/{name}")
        self._families = companies.families(10**8, seed=site.options.seed)
        self._recent = deque(maxlen=RECENT)
        self._search_url, self._index = site.search_url, f"{site.name}_{name}"
        self._database_url = f"{site.couch_url}/{name}"
        request("PUT", self._database_url)
        leftovers = f"{self._search_url}/{self._index},{self._index}_place?ignore_unavailable=true"
        site.cleanup.callback(request, "DELETE", leftovers)
        self._patient = enricher = site.patient(name, "enricher")
        couch = site.link(f"{enricher.name} to CouchDB", site.couch_url)
        search = site.link(f"{enricher.name} to search", self._search_url, commits)
        enricher.add_route(
            name,
            couch_url=couch.url_for(site.couch_url),
            couch_db=name,
            es_url=search.url_for(self._search_url),
            es_index=self._index,
            checkpoint_index=f"{self._index}_place",
            **settings,
        )

    def _new_family(self):
        self._recent.append(next(self._families))
        return self._recent[-1]

    def _new_name(self):
        return f"Renamed {self._chance.randrange(10**9)}"


class SyncRoute(_Route):
    def __init__(self, site, name):
        super().__init__(site, name, [b"/_bulk", b"_place/_doc"], mode="sync")
        self._documents, self._misfits = {}, []
        self._writing = asyncio.Lock()
        for _ in range(BACKLOG):
            self._documents |= _members(self._new_family())
        put_documents(self._database_url, self._documents)
        kinds = {
            "churn: delete and insert again": self._delete_and_insert,
            "churn: burst of renames": self._rename_all,
            "churn: conflicts and compaction": self._conflict_and_compact,
        }
        site.faults += [
            Fault(kind, f"database of {name}", inject) for kind, inject in kinds.items()
        ]

    async def flow(self, stop):
        while not stop.is_set():
            await asyncio.sleep(TICK)
            family, luck = self._chance.choice(self._recent), self._chance.random()
            member = self._chance.choice([family.headquarters, *family.branches])
            changed = None if luck < 0.3 else member | {"company_name": self._new_name()}
            await self._put(_members(self._new_family()) | {member["duns"]: changed})
            if luck > 0.9:
                await self._put_misfit(self._recent[-1].branches[0])

    async def audit(self):
        live = {name: body for name, body in self._documents.items() if body}
        branches = [body for name, body in live.items() if len(name) > 11]
        found = await read_index(self._search_url, self._index)
        lines = self._patient.logged('"document rejected"')
        named = {(line["id"], line.get("route", "")) for line in lines}
        misfits = [(name, "" if self._patient.is_lone else self._name) for name in self._misfits]
        return [
            compare(f"{self._name} documents", enriched(branches, live), found),
            compare(f"{self._name} rejects", misfits, list(named)),
        ]

    async def _put(self, documents):
        async with self._writing:
            await insist(put_documents, self._database_url, documents)
            self._documents |= documents

    async def _put_misfit(self, branch):
        """The index cannot take an object as a name."""
        name = f"{branch['duns'][:11]}-9999"
        body = branch | {"duns": name, "company_name": {"legal": "form"}}
        await insist(put_documents, self._database_url, {name: body})
        self._misfits.append(name)

    async def _delete_and_insert(self, seconds):
        documents = companies.by_id(companies.documents(self._recent))
        await self._put(dict.fromkeys(documents))
        await asyncio.sleep(seconds / 4)
        await self._put(documents)
        return True

    async def _rename_all(self, seconds):
        headquarters = [family.headquarters for family in self._recent]
        for _ in range(10):
            renamed = (each | {"company_name": self._new_name()} for each in headquarters)
            await self._put(companies.by_id(renamed))
            await asyncio.sleep(seconds / 20)
        return True

    async def _conflict_and_compact(self, _):
        """As replication leaves them: a second leaf, which is deleted and so never wins."""
        revision = f"9-{self._chance.getrandbits(128):032x}"
        names = companies.by_id(companies.documents(self._recent))
        leaves = [{"_id": name, "_rev": revision, "_deleted": True} for name in names]
        post = partial(insist, request, "POST")
        async with self._writing:
            await post(f"{self._database_url}/_bulk_docs", {"docs": leaves, "new_edits": False})
        await post(f"{self._database_url}/_compact", {})
        return True


class SweepRoute(_Route):
    """A loader writes beside the sweep, and its newer writes must survive."""

    def __init__(self, site, name):
        super().__init__(site, name, [b"/_bulk"], mode="sweep", interval="250ms")
        backlog = [self._new_family() for _ in range(BACKLOG)]
        self._headquarters = companies.by_id(family.headquarters for family in backlog)
        self._branches = companies.by_id(each for family in backlog for each in family.branches)
        put_documents(self._database_url, self._headquarters)
        companies.load_index(self._search_url, self._index, companies.with_markers(backlog))

    async def flow(self, stop):
        while not stop.is_set():
            await asyncio.sleep(TICK)
            rewritten = self._chance.choice(self._recent[-1].branches)
            rewritten = rewritten | {"trade_name": self._new_name()}
            branches = [rewritten, *self._new_family().branches]
            loaded = list(map(companies.as_indexed, branches))
            await insist(companies.load_index, self._search_url, self._index, loaded)
            self._branches |= companies.by_id(branches)
            # Headquarters come in time, late or never. They keep their names: a sweep fills once.
            families = [self._recent[-1], self._chance.choice(self._recent)]
            arrivals = companies.by_id(
                f.headquarters for f in families if self._chance.random() < 0.9
            )
            if arrivals:
                await insist(put_documents, self._database_url, arrivals)
                self._headquarters |= arrivals

    async def audit(self):
        wanted = enriched(self._branches.values(), self._headquarters)
        return [compare("sweep documents", wanted, await read_index(self._search_url, self._index))]


def _members(family):
    return companies.by_id(companies.documents([family]))
