"""Random changes to a shop, with conflicts, kills and rebuilds, against a plain computation.

The seed fixes what is done. How the processes interleave is left to chance, since the index must
come out the same in any case. `--full` runs more seeds, and each for longer.
"""

import asyncio
import random

import pytest

from headrace_sandbox.json_http import HttpError
from tests.support import eventually

RULES = {
    "select": {"type": "order"},
    "skip": {"draft": True},
    "omit": "card,lines.*.cost",
    "joins": {
        "customer": {"key": "buyer", "template": "c:{key}", "fields": {"buyer_name": "name"}},
        "products": {"key": "lines.*.product", "fields": {"product_names": "name"}},
        "earlier": {"key": "follows", "fields": {"earlier_total": "total"}},  # another order
    },
}
ORDERS, CUSTOMERS, PRODUCTS = 60, 8, 8
KEPT = [f"kept{number}" for number in range(4)]  # orders that stay, for another writer's field
CHANGES_IN_A_STEP = 6


def expected_orders(documents):
    found = {}
    for key, order in documents.items():
        if order.get("type") != "order" or order.get("draft"):
            continue
        wanted = {n: v for n, v in order.items() if n not in ("_id", "_rev", "card")}
        if customer := documents.get(f"c:{order['buyer']}"):
            wanted["buyer_name"] = customer["name"]
        if earlier := documents.get(order["follows"]):
            wanted["earlier_total"] = earlier["total"]
        if "lines" in order:
            wanted["lines"] = [{"product": line["product"]} for line in order["lines"]]
            products = [documents.get(line["product"]) for line in order["lines"]]
            wanted["product_names"] = [each["name"] for each in products if each]
        found[key] = wanted
    return found


class Shop:
    def __init__(self, site, seed):
        self.site, self.dice = site, random.Random(seed)
        self.is_plain = True
        self.theirs = {}  # what another writer has put in the index, by id
        self.ids = [
            *(f"o{number}" for number in range(ORDERS)),
            *(f"c:{number}" for number in range(CUSTOMERS)),
            *(f"p{number}" for number in range(PRODUCTS)),
        ]
        site.save(*map(self.version_of, KEPT + self.dice.sample(self.ids, len(self.ids) * 3 // 4)))

    def version_of(self, key):
        dice = self.dice
        if key[0] in "cp":
            return {"_id": key, "name": f"name {dice.randrange(4)}", "unread": dice.random()}
        order = {
            "_id": key,
            "type": "order" if key in KEPT or dice.random() < 0.9 else "quote",
            "draft": key not in KEPT and dice.random() < 0.1,
            "total": dice.randrange(4),
            "card": "secret",
            "buyer": dice.choice([None, *range(CUSTOMERS)]),
            "follows": dice.choice([None, key, f"o{dice.randrange(ORDERS)}"]),
        }
        products = [f"p{dice.randrange(PRODUCTS)}" for _ in range(dice.randrange(4))]
        return order | (
            {"lines": [{"product": p, "cost": 1} for p in products]} if products else {}
        )

    def change(self):
        dice, site = self.dice, self.site
        key = dice.choice(dice.choice([self.ids + KEPT, self.ids[ORDERS:]]))
        exists = "_rev" in site.couch("GET", f"/{key}", tolerate=(404,))
        match dice.choices(["save", "remove", "conflict"], [6, 2, 2])[0]:
            case "remove" if exists and key not in KEPT:
                site.remove(key)  # which may let a conflict's other revision win
            case "conflict":
                revision = f"{dice.randint(1, 6)}-{dice.getrandbits(128):032x}"
                rival = self.version_of(key) | {"_rev": revision}
                site.couch("POST", "/_bulk_docs", {"docs": [rival], "new_edits": False})
            case _:
                site.save(self.version_of(key))

    def write_beside(self):
        """As another writer. Only what the cluster has confirmed must last."""
        key, note = self.dice.choice([*KEPT, "x0", "x1", "x2", "x3"]), self.dice.randrange(10**6)
        try:
            if key in KEPT:
                self.site.es("POST", f"/_update/{key}", {"doc": {"note": note}})
            elif note % 3:
                self.site.es("PUT", f"/_doc/{key}", {"note": note})
            else:
                self.site.es("DELETE", f"/_doc/{key}")
                del self.theirs[key]
                return
        except HttpError as error:
            assert error.status in (403, 404, 409), error
        else:
            self.theirs[key] = {"note": note}

    def expected(self):
        rows = self.site.couch("GET", "/_all_docs?include_docs=true")["rows"]
        orders = expected_orders({row["id"]: row["doc"] for row in rows})
        return {key: orders.get(key, {}) | self.theirs.get(key, {}) for key in orders | self.theirs}

    async def step(self):
        for _ in range(CHANGES_IN_A_STEP):
            self.change()
        self.write_beside()
        # The cluster fails a search that is under way in a plain index as it deletes that.
        found = self.site.es("GET", "/_count", tolerate=(404, 500, 503) if self.is_plain else ())
        assert "error" in found or found["count"] >= len(KEPT)
        await asyncio.sleep(0.1)

    async def settle(self):
        def differences():
            wanted, found = self.expected(), self.site.documents()
            pairs = {key: (wanted.get(key), found.get(key)) for key in wanted | found}
            return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

        await eventually(differences, {}, interval=0.3)


@pytest.mark.parametrize("seed", range(6))
async def test_the_index_comes_to_hold_the_joins(site, syncer, size, seed):
    if seed not in size([1], range(6)):
        pytest.skip("needs --full")
    shop, dice, total = Shop(site, seed), random.Random(seed), 1 + seed % 2
    replicas = [await syncer(**RULES, share=f"{n}/{total}").start() for n in range(total)]
    await shop.settle()

    async def work(steps):
        for _ in range(steps):
            await shop.step()
            if dice.random() < 0.05:
                await (replica := dice.choice(replicas)).kill()
                await shop.step()
                await replica.start(wait=False)

    for shards in size([2], [2, 1, 3]):  # the first replaces a plain index
        await work(10)
        await shop.settle()
        rebuild = syncer(**RULES, mapping={"settings": {"number_of_shards": shards}})
        await rebuild.start("rebuild", "--replace")
        await work(dice.randrange(5, 25))
        await rebuild.kill()
        await rebuild.start("rebuild", "--replace")
        while rebuild.running:
            await shop.step()
        assert (await rebuild.wait()).code == 0
        shop.is_plain = False
        await work(5)
        await shop.settle()
        [index] = site.es("GET", "/_settings").values()
        assert index["settings"]["index"]["number_of_shards"] == str(shards)

    await eventually(lambda: syncer(**RULES).run("verify"), lambda result: result.code == 0)
    for replica in replicas:
        await replica.wait_ready()
