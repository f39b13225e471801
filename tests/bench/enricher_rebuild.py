"""`rebuild` of the register's index. One record in ten is another writer's, and is carried."""

import orjson

from headrace_sandbox.json_http import request
from tests.bench.enricher import BRANCHES, command, expected_branches, synced_index
from tests.bench.indices import Index
from tests.bench.trial import Case, Contestant, Trial, require

MAPPING = {"mappings": {"properties": {"trade": {"type": "keyword"}}}}
NOTES_AT_ONCE = 5_000


class Successor(Index):
    """An alias of a copy of `model`, and the index that a rebuild then moves it to."""

    def __init__(self, lab, model, expected, notes):
        super().__init__(lab, expected)
        self._old, self._notes = Index(lab).clone(model), notes
        for start in range(0, notes, NOTES_AT_ONCE):
            numbers = range(start, min(start + NOTES_AT_ONCE, notes))
            actions = (orjson.dumps({"index": {"_id": f"note-{n}"}}) for n in numbers)
            request(
                "POST", f"{self._old.url}/_bulk", b"".join(a + b'\n{"note":1}\n' for a in actions)
            )
        request("POST", f"{self._old.url}/_refresh")
        request("PUT", f"{self._old.url}/_alias/{self.name}")

    def writes(self):
        stats = request("GET", f"{self.url}-*/_stats/indexing", tolerate=(404, 503))
        return stats.get("_all", {}).get("primaries", {}).get("indexing", {}).get("index_total", 0)

    def verify(self, stdout):
        [new] = request("GET", f"{self.url}/_mapping").values()
        require("the type of trade", new["mappings"]["properties"]["trade"]["type"], "keyword")
        notes = request("POST", f"{self.url}/_count", {"query": {"exists": {"field": "note"}}})
        require("other writers' documents", notes["count"], self._notes)
        super().verify(stdout)

    def close(self):
        self._old.close()
        for name in request("GET", f"{self.url}-*/_settings/index.uuid"):
            request("DELETE", f"{self._server}/{name}")

    def _documents(self, number):
        return (each for each in super()._documents(number) if not each["_id"].startswith("note-"))


def ours(lab, size):
    branches = size * 9 // 10 // BRANCHES * BRANCHES
    model = synced_index(lab, branches).freeze()
    index = Successor(lab, model, expected_branches(lab, branches), notes=size - branches)
    return Trial(
        size, command(lab, branches, index, "rebuild", mode="sync", mapping=MAPPING), index
    )


CASES = {"enricher-rebuild": Case(100_000, {"headrace": Contestant(ours)})}
