"""JOINS on a shop's database: what a child gets, and how it follows its parents."""

import pytest

from headrace_enricher.rules.joins import MOST_KEYS
from headrace_enricher.sync.rejects import MOST_CHARACTERS, RejectedChildren
from tests.enricher.site import counts, findings, logged, once, rejects, snapshot_reasons
from tests.support import eventually

CUSTOMER = {"key": "customer_id", "template": "customer:{key}", "fields": {"buyer": "name"}}
PRODUCTS = {"key": "lines.*.product_id", "fields": {"products": "name", "prices": "price"}}
JOINS = {"customer": CUSTOMER, "products": PRODUCTS}


@pytest.fixture
def shop(syncer):
    return syncer(select={"type": "order"}, joins=JOINS)


def order(couch_id, customer_id=None, *product_ids):
    document = {"_id": couch_id, "type": "order", "customer_id": customer_id}
    lines = [{"product_id": each} for each in product_ids]
    return document | {"lines": lines} if lines else document


def customer(number, name, **more):
    return {"_id": f"customer:{number}", "name": name, **more}


def joined(site):
    """What the joins wrote."""
    own = ("type", "customer_id", "lines")
    return {
        key: {name: value for name, value in document.items() if name not in own}
        for key, document in site.documents().items()
    }


def details(result):
    entries = logged(result, "document rejected")
    return {each["id"]: (each["reason"], each["detail"]) for each in entries}


async def test_children_follow_parents_that_came_changed_or_went_while_it_was_down(site, shop):
    site.save(customer(1, "Ada"), {"_id": "pen", "name": "Pen", "price": 2})
    site.save(order("a", 1, "ink", "pen", None, "pen"), order("b", "2", "ink"), order("c"))
    site.save(order("d", 2) | {"buyer": "its own"})
    await once(shop)
    assert joined(site) == {
        "a": {"buyer": "Ada", "products": ["Pen", "Pen"], "prices": [2, 2]},
        "b": {"products": [], "prices": []},
        "c": {},
        "d": {},
    }

    site.save(
        customer(2, "Bo"), {"_id": "ink", "name": "Ink"}, {"_id": "pen", "name": "Nib", "price": 3}
    )
    site.remove("customer:1")
    await once(shop)

    assert joined(site) == {
        "a": {"products": ["Ink", "Nib", "Nib"], "prices": [None, 3, 3]},
        "b": {"buyer": "Bo", "products": ["Ink"], "prices": [None]},
        "c": {},
        "d": {"buyer": "Bo"},
    }


async def test_a_change_that_no_join_reads_looks_at_no_child(site, syncer):
    payer = CUSTOMER | {"key": "payer_id", "fields": {"payer.city": "address.city"}}
    daemon = syncer(select={"type": "order"}, joins={"customer": CUSTOMER, "payer": payer})
    site.save(customer(1, "Ada"), order("a", 1), order("b") | {"payer_id": 1})
    site.save(order("c", 1) | {"payer_id": 1})
    await once(daemon)

    site.save(customer(1, "Ada", visits=7))
    assert counts(await once(daemon)) == {
        *("1 received", "0 written", "0 rejected", "1 skipped (not_selected 1)"),
    }

    site.save(customer(1, "Ada", address={"city": "Ulm"}))
    assert {"2 written", "1 skipped (not_selected 1)"} <= counts(await once(daemon))
    assert site.get("c")["payer"] == {"city": "Ulm"}


async def test_a_document_is_parent_and_child_and_its_own_parent_in_any_share(site, syncer):
    def person(name, boss, title):
        return {"_id": name, "boss": boss, "title": title}

    async def bosses():
        for share in ("0/2", "1/2"):
            await once(daemon, share=share)
        return {key: each.get("boss_title") for key, each in site.documents().items()}

    daemon = syncer(joins={"boss": {"key": "boss", "fields": {"boss_title": "title"}}})
    staff = [f"s{number}" for number in range(8)]
    site.save(person("top", "top", "A"), person("mid", "top", "B"))
    site.save(*(person(each, "mid", "C") for each in staff))
    assert await bosses() == {"top": "A", "mid": "A"} | dict.fromkeys(staff, "B")

    site.save(person("top", "top", "X"), person("mid", "top", "Y"))
    assert await bosses() == {"top": "X", "mid": "X"} | dict.fromkeys(staff, "Y")
    assert site.writes() == 20


async def test_many_children_hold_up_no_change_and_outlast_a_kill(site, shop):
    site.save(customer(1, "Ada"), customer(2, "Bo"), order("few", 2))
    site.save(*(order(f"o{number}", 1) for number in range(2_100)))
    await once(shop)
    site.es("PUT", "/_settings", {"refresh_interval": -1})
    site.save(customer(1, "Renamed"), customer(2, "Bob"))

    await shop.start(max_rate=5)  # so the children would take seven minutes
    await eventually(lambda: site.get("few")["buyer"], "Bob")
    site.save(order("new", 1))
    await eventually(lambda: (site.get("new") or {}).get("buyer"), "Renamed")
    await eventually(lambda: site.checkpoint()["parents_waiting"], ["customer:1"])
    await eventually(lambda: shop.metric("headrace_changes_pending"), 1)
    await shop.kill()

    await once(shop)
    assert {each["buyer"] for each in joined(site).values()} == {"Renamed", "Bob"}
    assert site.writes() == 2 * 2_101 + 1
    assert site.is_caught_up()


async def test_a_running_daemon_uses_no_parent_that_it_remembers_from_before_a_change(site, shop):
    site.save(customer(1, "Ada"), {"_id": "pen", "name": "A"}, order("a", 1, "pen"))
    await shop.start()
    for buyer, product in ("BA", "BB", "CB", "CA", "BA"):
        site.save(customer(1, buyer), {"_id": "pen", "name": product})
        expected = {"buyer": buyer, "products": [product], "prices": [None]}
        await eventually(lambda: joined(site), {"a": expected})


async def test_more_changed_parents_than_one_search_takes(site, shop):
    site.save(*(order(f"o{number}", number, f"p{number}") for number in range(600)))
    await once(shop)

    site.save(*(customer(number, f"n{number}") for number in range(600)))
    await once(shop)

    assert [site.documents()[f"o{n}"]["buyer"] for n in (0, 599)] == ["n0", "n599"]
    assert site.writes() == 1_200


async def test_bad_input_is_a_reject_that_names_the_document_and_the_join(site, shop):
    site.save(*({"_id": f"big{n}", "name": "x" * 3 * 2**20} for n in range(5)))
    site.save(*({"_id": f"wide{n}", "name": "W", "text": "x" * 3 * 2**20} for n in range(4)))
    site.save(
        order("object", {"id": 1}),
        order("element", 1, "pen", 1.5),
        order("shape") | {"lines": "pen"},
        order("long", 1, *["pen"] * (MOST_KEYS + 1)),
        order("repeats", 1, *["big0"] * MOST_KEYS),
        order("large", 1, *(f"big{n}" for n in range(5))),
        order("longest", 1, *["pen"] * MOST_KEYS),
        order("wide", 1, *(f"wide{n}" for n in range(4))),
    )
    wrong = "not a text or a whole number"
    expected = {
        "object": ("bad_key", f"join customer: customer_id is {{'id': 1}}, {wrong}"),
        "element": ("bad_key", f"join products: lines.*.product_id holds 1.5, {wrong}"),
        "shape": ("bad_key", "join products: lines is 'pen', which has no *.product_id inside"),
        "long": (
            "too_large",
            "join products: lines.*.product_id finds 1,001 keys, and the limit is 1,000",
        ),
        "repeats": ("too_large", "join products: it makes the document larger than 8 MiB"),
        "large": ("too_large", "join products: it makes the document larger than 8 MiB"),
    }

    assert details(await once(shop)) == expected
    assert {key: each["products"] for key, each in joined(site).items()} == {
        "longest": [],
        "wide": ["W"] * 4,
    }
    result = await shop.run("verify")
    assert (result.code, details(result)) == (1, expected)

    site.save(*({"_id": f"big{n}", "name": "B"} for n in range(5)))
    await once(shop)
    assert [len(site.get(key)["products"]) for key in ("repeats", "large")] == [MOST_KEYS, 5]


async def test_a_rejected_child_follows_its_mended_parent_in_each_route_and_share(site, enricher):
    """The index has no stamp that leads from the parent to the version that it refused."""

    def prices():
        found = (site.documents(suffix) for suffix in ("", "-b"))
        return [{key: each["prices"] for key, each in index.items()} for index in found]

    places = {"a": ("", "0/2"), "b": ("", "1/2"), "c": ("-b", "0/1")}
    routes = "".join(
        f'[{route}]\nes_index = "{site.name}{suffix}"\nshare = "{share}"\n'
        for route, (suffix, share) in places.items()
    )
    typed = {"mappings": {"properties": {"prices": {"type": "double"}}}}
    daemon = enricher(
        mode="sync", select={"type": "order"}, joins=JOINS, mapping=typed, routes=routes
    )
    never = [f"never{number}" for number in range(6)]
    site.save({"_id": "pen", "price": 1}, {"_id": "ink", "price": "ask"})
    site.save(order("moved", 1, "pen"), order("gone", 1, "ink"))
    site.save(*(order(each, 1, "ink") for each in never))
    await once(daemon)
    site.save(order("moved", 1, "ink"), customer(1, "Ada"))
    site.remove("gone")
    assert rejects(await once(daemon)) == dict.fromkeys([*never, "moved"], "refused")
    assert prices() == [{"moved": [1]}] * 2

    site.save({"_id": "ink", "price": 2})
    await once(daemon)

    assert prices() == [{key: [2] for key in [*never, "moved"]}] * 2
    assert site.checkpoint()["rejected_children"] == {}


async def test_a_change_that_no_join_reads_tries_no_rejected_child(site, shop):
    site.save({"_id": "ink", "price": "ask"}, order("a", 1, "ink"))
    await shop.start(mapping={"mappings": {"properties": {"prices": {"type": "double"}}}})
    await eventually(site.is_caught_up)
    site.save({"_id": "ink", "price": "ask", "stock": 3})
    await eventually(site.is_caught_up)
    site.save({"_id": "ink", "price": 2})

    await eventually(lambda: joined(site), {"a": {"products": [None], "prices": [2]}})
    assert len(logged(await shop.terminate(), "document rejected")) == 1


def test_the_list_of_rejected_children_is_bounded():
    parents, half = {}, "p" * (MOST_CHARACTERS // 2)
    rejected = RejectedChildren(parents)
    for child in "ab":
        rejected.add(child, [half, None])
    assert [rejected.outdated({each}, {}) for each in ("other", half)] == [[], ["a"]]
    rejected.forget(["a"])
    rejected.add("b", [[half]])
    assert parents == {"b": [half]}


async def test_check_names_a_choice_or_a_join_that_finds_nothing(site, shop):
    site.save(customer(1, "Ada"), order("a", 1))
    joins = {
        "right": CUSTOMER,
        "key": CUSTOMER | {"key": "customer", "fields": {"k": "name"}},
        "template": CUSTOMER | {"template": "c:{key}", "fields": {"t": "name"}},
        "field": CUSTOMER | {"fields": {"f": "nmae"}},
    }

    result = await shop.run("check", joins=joins)
    assert (result.code, findings(result, "warn")) == (
        0,
        [
            "join key: no document that was read has a key in customer: check its key",
            "join template: no parent that was sought, such as 'c:1', exists: check its template",
            "join field: no parent that was read has a value for f: check its fields",
        ],
    )
    assert findings(await shop.run("check", select={"type": "ordre"})) == [
        f"keys: no document in {site.name} is selected (type is 'order'): check"
        " ENRICHER_SELECT and ENRICHER_SKIP"
    ]


async def test_verify_finds_what_joins_and_omit_would_change_and_so_does_a_restart(site, shop):
    site.save(customer(1, "Ada", city="Ulm"), customer(2, "Bo"), order("a", 1), order("b", 2))
    site.save(order("c") | {"card": "4111"})
    await once(shop)
    site.purge("customer:2")

    result = await shop.run("verify", omit="card")
    assert sorted(result.stdout.splitlines()[:-1]) == ["stale    b", "stale    c"]
    assert (await shop.run("verify", "--repair")).code == 0
    assert joined(site)["b"] == {}

    joins = {"customer": CUSTOMER | {"fields": {"town": "city"}}}
    result = await once(shop, joins=joins, omit="card")
    assert snapshot_reasons(result) == ["the rules or the number of shares changed"]
    assert joined(site) == {"a": {"town": "Ulm"}, "b": {}, "c": {}}
