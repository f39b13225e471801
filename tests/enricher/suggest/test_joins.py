import pytest

from tests.enricher.suggest.helpers import comments, many, printed, routes

PARENTS = [
    *many(9, "customer:", type="customer", name=lambda n: f"C{n}", city="Leeds"),
    *many(9, "sku-a", type="product", title=lambda n: f"P{n}", price=1),
]


def orders(**fields):
    return [*PARENTS, *many(9, "order:", type="order", total=1, **fields)]


def joins(**fields):
    return routes(orders(**fields))["order"].get("joins", {})


@pytest.mark.parametrize(
    ("fields", "key", "template", "brings"),
    [
        ({"customer": lambda n: f"customer:{n}"}, "customer", None, {"customer_name": "name"}),
        ({"customerId": int}, "customerId", "customer:{key}", {"customer_name": "name"}),
        ({"cust": lambda n: {"id": str(n)}}, "cust.id", "customer:{key}", {"cust_name": "name"}),
        ({"items": lambda n: [f"sku-a{n}"]}, "items", None, {"item_titles": "title"}),
        (
            {"lines": lambda n: [{"product_id": f"a{n}", "qty": n}]},
            "lines.*.product_id",
            "sku-{key}",
            {"product_titles": "title"},
        ),
        (
            {"customer_id": int, "customer_name": "own"},
            "customer_id",
            "customer:{key}",
            {"customer_name_2": "name"},
        ),
    ],
)
def test_a_field_that_holds_ids_is_a_join(fields, key, template, brings):
    [join] = joins(**fields).values()
    assert (join["key"], join.get("template"), join["fields"]) == (key, template, brings)
    assert "CHECK" not in printed(orders(**fields))


@pytest.mark.parametrize("name", ["qty", "rooms", "customer_count", "id", "order_id", "legacy_id"])
def test_a_number_that_only_equals_an_id_is_no_join(name):
    assert joins(**{name: int}) == {}


def test_a_number_whose_name_says_nothing_of_the_parent_is_doubtful():
    documents = orders(buyer=lambda n: 10 - n if n != 5 else 1)
    assert routes(documents)["order"]["joins"]["buyer"]["template"] == "customer:{key}"
    assert "CHECK: small numbers may equal ids by chance" in comments(printed(documents))


def test_the_share_that_was_found_is_the_evidence():
    said = comments(printed(orders(customer_id=lambda n: n + 3)))
    assert "6 of 9 keys in customer_id (67%) name a document of the type customer." in said
    assert "The join customer finds 6 of 9 parents." in said


def test_a_join_to_the_same_type_brings_a_first_and_a_last_name():
    names = {"first_name": "A", "last_name": "B"}
    staff = many(9, "staff:", type="staff", manager_id=lambda n: n // 2 or None, **names)
    assert routes(PARENTS + staff)["staff"]["joins"] == {
        "manager": {
            "key": "manager_id",
            "template": "staff:{key}",
            "fields": {"manager_name": "{first_name} {last_name}"},
        }
    }


def test_parents_of_two_types_each_bring_their_name():
    [join] = joins(about=lambda n: f"customer:{n}" if n % 2 else f"sku-a{n}").values()
    assert join["fields"] == {"about_name": "name", "about_title": "title"}


@pytest.mark.parametrize(
    ("odd", "why"), [(1.5, "a key of another form"), ([1] * 5000, "too many keys")]
)
def test_a_join_that_would_reject_documents_is_only_a_comment(odd, why):
    documents = orders(customer_id=lambda n: odd if n == 9 else n)
    assert "joins" not in routes(documents)["order"]
    assert f"but it would reject documents: 1 of 9 have {why}." in comments(printed(documents))


def tenants(*fields):
    return [
        document | dict.fromkeys(fields, tenant)
        for tenant in ("acme", "globex")
        for document in many(3, f"{tenant}:device:", label=tenant)
        + many(9, f"{tenant}:reading:", device_id=lambda n: n % 3 + 1, value=1)
    ]


def test_a_key_within_a_partition_never_finds_another_tenants_parent():
    assert routes(tenants("tenant"))["reading"]["joins"] == {
        "device": {"key": "{tenant}:device:{device_id}", "fields": {"device_label": "label"}}
    }
    assert "joins" not in routes(tenants())["reading"]


def test_a_persons_name_comes_before_the_title_of_their_job():
    staff = many(3, "staff:", type="staff", firstName="A", lastName="B", title="Baker")
    [join] = routes(orders(staff_id=2) + staff)["order"]["joins"].values()
    assert join["fields"] == {"staff_name": "{firstName} {lastName}"}


def test_a_key_that_misses_the_type_it_is_named_after_joins_no_other():
    customers = many(9, "customer:00", type="customer", city="Leeds")
    invoices = many(9, "invoice:", type="invoice", title="x", customer_id=lambda n: n % 9 + 1)
    assert "joins" not in routes(customers + invoices)["invoice"]


def test_ids_that_begin_with_their_parents_get_a_comment():
    documents = many(3, "636-", name="x") + many(6, "636-1-000", name="")
    assert "No join: 6 ids begin with another document's id" in comments(printed(documents))
    assert "No join" not in printed(orders())
