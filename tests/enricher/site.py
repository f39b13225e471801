"""A database and an index of one test's own, as an operator would look at them."""

import json
import re
from urllib.parse import quote

from hypothesis import strategies as st

from headrace.settings import Environment
from headrace_enricher.settings import EnricherSettings
from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import companies

_values = st.recursive(
    st.booleans() | st.integers(-(2**80), 2**80) | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)
any_document = st.dictionaries(st.sampled_from("abc"), _values)


def settings(**given):
    given = {"es_url": "http://127.0.0.1:1", "couch_url": "http://127.0.0.1:1"} | given
    variables = {f"ENRICHER_{name.upper()}": value for name, value in given.items()}
    return Environment(variables).load(EnricherSettings)


def branch(duns, company="NO_COMPANY", trade="NO_TRADE", **more):
    """As a loader puts it in the index."""
    return {"duns": duns, "company": company, "trade": trade, **more}


def office(duns, name="", **more):
    """As CouchDB holds it."""
    return {"_id": duns, "duns": duns, "company_name": name, "trade_name": name, **more}


def enriched(families):
    return companies.by_id(companies.enriched(families))


async def once(daemon, *arguments, **settings):
    result = await daemon.run("run", "--once", *arguments, **settings)
    assert result.code == 0, result.output
    return result


def totals(result):
    """The summary of `run --once`, less its time."""
    return result.stdout.splitlines()[-1].rpartition(" in ")[0]


def counts(result):
    """The parts of that summary, each with its reasons."""
    return set(re.findall(r"[0-9][0-9,]* [a-z]+(?: \(.*?\))?", totals(result)))


def findings(result, verdict="FAIL"):
    """The lines of `check` that have this verdict."""
    return [line[6:] for line in result.stdout.splitlines() if line.startswith(verdict)]


def errors(result):
    lines = result.stderr.splitlines()
    return [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]


def logged(result, event):
    entries = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    return [entry for entry in entries if entry["event"] == event]


def rejects(result):
    return {each["id"]: each["reason"] for each in logged(result, "document rejected")}


def snapshot_reasons(result):
    return [each["reason"] for each in logged(result, "starting a snapshot")]


class Site:
    def __init__(self, couch_url, es_url, name):
        self.couch_url, self.es_url, self.name = couch_url, es_url, name
        self.checkpoints = f"{name}-checkpoints"
        self.settings = {
            "couch_url": couch_url,
            "couch_db": name,
            "es_url": es_url,
            "es_index": name,
            "checkpoint_index": self.checkpoints,
            "retry_budget": "20s",
        }
        self.couch("PUT")

    def clear_away(self):
        self.couch("DELETE", tolerate=(404,))
        for index in request("GET", f"{self.es_url}/{self.name}*/_settings/index.uuid"):
            request("DELETE", f"{self.es_url}/{index}")

    def couch(self, method, path="", body=None, **options):
        return request(method, f"{self.couch_url}/{self.name}{path}", body, **options)

    def es(self, method, path="", body=None, **options):
        return request(method, f"{self.es_url}/{self.name}{path}", body, **options)

    def load_couch(self, families, **options):
        companies.load_couch(self.couch_url, self.name, companies.documents(families), **options)

    def create_for_one_scroll(self):
        """An index whose keys have no order, so that a sweep cannot cut its search into ranges."""
        unordered = {"duns": {"type": "keyword", "doc_values": False}}
        self.es("PUT", "", {"mappings": {"properties": unordered}})

    def load_both(self, families):
        self.load_couch(families)
        companies.load_index(self.es_url, self.name, companies.with_markers(families))

    def save(self, *documents):
        """Write to CouchDB, over whatever revision is there."""
        rows = self.couch("POST", "/_all_docs", {"keys": [d["_id"] for d in documents]})["rows"]
        live = [row for row in rows if "value" in row and not row["value"].get("deleted")]
        revisions = {row["id"]: {"_rev": row["value"]["rev"]} for row in live}
        docs = [document | revisions.get(document["_id"], {}) for document in documents]
        outcomes = self.couch("POST", "/_bulk_docs", {"docs": docs})
        assert all(outcome.get("ok") for outcome in outcomes), outcomes

    def remove(self, *ids):
        self.save(*({"_id": each, "_deleted": True} for each in ids))

    def purge(self, *ids):
        self.couch("POST", "/_purge", {key: [self.couch("GET", f"/{key}")["_rev"]] for key in ids})

    def empty_database(self):
        """Delete it and create it again."""
        created = self.couch("GET")["instance_start_time"]
        while self.couch("GET")["instance_start_time"] == created:  # it counts whole seconds
            self.couch("DELETE")
            self.couch("PUT")

    def index(self, *documents, suffix="", **action):
        """Write to the index. Each document's id is its `_id`, or else its `duns`."""
        lines = []
        for document in map(dict, documents):
            place = {"_id": document.pop("_id", None) or document["duns"], **action}
            lines += [json.dumps({"index": place}), json.dumps(document)]
        reply = self.es("POST", f"{suffix}/_bulk?refresh=true", "\n".join([*lines, ""]).encode())
        assert not reply["errors"], reply

    def get(self, document_id):
        reply = self.es("GET", f"/_doc/{quote(document_id, safe='')}", tolerate=(404, 503))
        return reply.get("_source")

    def company(self, document_id):
        return (self.get(document_id) or {}).get("company")

    def documents(self, suffix=""):
        """All that the index holds, without the stamp."""
        if not self.es("GET", f"{suffix}/_count", tolerate=(404, 503)).get("count"):
            self.es("POST", f"{suffix}/_refresh", tolerate=(404,))
            if not self.es("GET", f"{suffix}/_count", tolerate=(404, 503)).get("count"):
                return {}
        found = companies.read_index(self.es_url, self.name + suffix)
        return {
            key: {name: value for name, value in source.items() if name != "headrace"}
            for key, source in found.items()
        }

    def writes(self):
        """How many writes and deletes the index has ever taken."""
        shards = self.es("GET", "/_stats/docs?level=shards")["indices"][self.name]["shards"]
        return sum(max(c["seq_no"]["max_seq_no"] for c in copies) + 1 for copies in shards.values())

    def checkpoint(self, new=None):
        path = f"-checkpoints/_doc/{self.name}:{self.name}:0"
        return self.es("PUT" if new else "GET", path, new, tolerate=(404, 503)).get("_source")

    def plea_to_adopt(self, documents):
        return (
            f"ENRICHER_ADOPT: {self.name} holds {documents} documents that sync did not write from"
            f" {self.name}: check ENRICHER_COUCH_DB, or stop their loader and set this to true to"
            " take them over"
        )

    def is_caught_up(self):
        checkpoint = self.checkpoint()
        if not checkpoint or any(checkpoint["ranges"]) or checkpoint["must_prune"]:
            return False
        if checkpoint.get("parents_waiting"):
            return False
        return not self.couch("GET", f"/_changes?limit=1&since={checkpoint['sequence']}")["results"]
