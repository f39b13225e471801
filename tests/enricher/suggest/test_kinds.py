import pytest

from tests.enricher.suggest.helpers import comments, many, printed, routes


def choices(documents):
    return {name: each.get("select", each.get("skip")) for name, each in routes(documents).items()}


def shop(tag):
    common = {"status": lambda n: ("new", "old")[n % 2], "country": lambda n: "abc"[n % 3]}
    orders = many(60, "1", total=3, lines=[], **common, **tag("order"))
    return orders + many(4, "2", name="x", city="y", **common, **tag("customer"))


@pytest.mark.parametrize(
    ("tag", "path"),
    [
        (lambda it: {"type": it}, "type"),
        (lambda it: {"docType": it}, "docType"),
        (lambda it: {"$doctype": it}, r"\$doctype"),
        (lambda it: {"meta": {"kind": it}}, "meta.kind"),
        (lambda it: {"art": it}, "art"),
    ],
)
def test_the_field_that_explains_the_shapes_tells_the_types_apart(tag, path):
    assert choices(shop(tag)) == {"order": {path: "order"}, "customer": {path: "customer"}}


def test_a_field_that_only_adds_to_one_shape_is_no_type():
    sent = many(20, "1", total=1, progress="sent", tracking="x", country="de", type="web")
    new = many(20, "2", total=1, progress="new", country="fr", type="web")
    new += many(20, "3", total=1, progress="new", country="fr", type="shop")
    sent += many(20, "4", total=1, progress="sent", tracking="x", country="de", type="shop")
    assert choices(sent + new) == {"documents": {}}


@pytest.mark.parametrize(
    ("order", "customer", "pattern"),
    [
        ("order:", "customer:", "^{}:"),
        ("order::", "customer::", "^{}:"),
        ("order_2_", "customer_2_", "^{}_"),
        ("order", "customer", r"^{}\d"),
    ],
)
def test_without_a_field_the_start_of_the_id_does(order, customer, pattern):
    documents = many(9, order, total=1, type="web") + many(3, customer, name="x", type="web")
    assert choices(documents) == {
        each: {"_id": {"$regex": pattern.format(each)}} for each in ("order", "customer")
    }


def test_a_partition_is_no_type():
    documents = [
        each
        for tenant in ("acme", "globex")
        for each in many(9, f"{tenant}:order:", total=1) + many(3, f"{tenant}:user:", name="x")
    ]
    assert list(routes(documents)) == ["order", "user"]


def test_documents_of_no_type_get_a_route():
    documents = shop(lambda it: {"type": it})
    documents += [{"_id": "settings", "theme": 1}, {"_id": "both", "type": ["order"]}]

    assert choices(documents)["other"] == {"$or": [{"type": "order"}, {"type": "customer"}]}
    assert "66 of the 66 sampled documents are indexed." in comments(printed(documents))


def test_a_type_is_text_in_the_file_and_legal_as_an_index():
    odd = 'A/B "x"\n[y]\x1b'
    documents = many(3, "1", type=odd, a=1) + many(2, "2", type="a b x y", b=1)
    documents += many(1, "3", type="_*", c=1)

    assert choices(documents) == {
        "a_b_x_y": {"type": odd},
        "a_b_x_y_2": {"type": "a b x y"},
        "documents": {"type": "_*"},
    }
    assert "\x1b" not in printed(documents)


def test_types_past_the_limit_share_a_route():
    documents = [{"_id": str(n), "type": f"t{n}", f"f{'x' * n}": 1} for n in range(60)]
    assert len(routes(documents)) == 51
    assert "60 of the 60 sampled documents are indexed." in comments(printed(documents))


def test_the_type_of_a_part_is_not_that_of_the_document():
    packages = many(9, "", name="x", repository={"type": "git", "url": "git://x"})
    assert choices(packages) == {"documents": {}}
