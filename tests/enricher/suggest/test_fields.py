"""What is left out as a secret, and what is mapped."""

import pytest

from tests.enricher.suggest.helpers import many, printed, routes

WORDS = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
UNSEARCHED = {"type": "object", "enabled": False}


def route(values, name="it"):
    [only] = routes([{"_id": str(n), name: each} for n, each in enumerate(values)]).values()
    return only


@pytest.mark.parametrize(
    ("values", "definition"),
    [
        ([1, "two"], WORDS),
        ([True, 2], WORDS),
        ([[1, "two"]], WORDS),
        ([1, "2.5"], {"type": "double", "ignore_malformed": True}),
        ([1, {"a": 1}], UNSEARCHED),
        ([1, 2.5], {"type": "double"}),
        ([2**60], {"type": "long"}),
        ([2**70], {"type": "keyword"}),
        (["2024-01-02", "soon"], WORDS),
        (["2024-01-02", "2024-01-02T03:04:05Z"], {"type": "date", "ignore_malformed": True}),
        ([{f"u{n}": 1} for n in range(5)], UNSEARCHED),
        ([{"a@example.org": 1, "b@example.org": 2}], UNSEARCHED),
        ([{"": 1}], UNSEARCHED),
        ([{"line1": "a", "line2": "b", "p50": 1, "p99": 2}] * 3, None),
        ([1, 2, None, []], None),
    ],
)
def test_the_mapping_takes_every_value(values, definition):
    mapping = definition and {"mappings": {"properties": {"it": definition}}}
    assert route(values).get("mapping") == mapping


@pytest.mark.parametrize(
    ("name", "value", "path"),
    [
        ("passwordHash", "hunter2", "passwordHash"),
        ("auth", {"refresh_token": "hunter2"}, "auth.refresh_token"),
        ("keys", [{"api_key": "hunter2"}], "keys.api_key"),
        ("h", "$2b$12$hunter2hunter2hunter2", "h"),
        ("source", "postgres://me:hunter2@db/x", "source"),
        ("paid_with", "4111 1111 1111 1111", "paid_with"),
        ("by", {f"1.{n}.{n}": {"token": "hunter2"} for n in range(12)}, "by.*.token"),
        ("by", [{str(n): {"token": "hunter2"} for n in range(12)}], "by.*.*.token"),
        ("env", {f"v{n}": 1 for n in range(20)} | {"db_password": "hunter2"}, "env.db_password"),
        ("env", [{"name": "DB_PASSWORD", "value": "hunter2"}], "env.value"),
        ("dsn", "Server=x;User Id=a;Pwd=hunter2;", "dsn"),
        ("hook", "https://example.org/a?access_token=hunter2", "hook"),
    ],
)
def test_a_secret_is_omitted_and_never_quoted(name, value, path, capsys):
    assert route([value], name)["omit"] == [path]
    everything = printed([{name: value}]) + capsys.readouterr().err
    assert [each for each in ("hunter2", "4111", "still reaches") if each in everything] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("has_password", True), ("max_tokens", 9), ("secretary", "x"), ("card", "Fix the gate")],
)
def test_a_field_that_only_sounds_like_a_secret_stays(name, value):
    assert "omit" not in route([value], name)


def test_a_secret_is_neither_a_key_nor_a_name():
    users = many(5, "user:", name="$2b$12$hunter2hunter2hunter2")
    logins = many(5, "login:", user_id=int, token=lambda n: f"device:{n}")
    assert "joins" not in routes(users + logins + many(5, "device:", label="x"))["login"]


def test_a_name_that_no_index_takes_is_omitted_or_counted_as_a_reject():
    assert route([1], ".x")["omit"] == [r"\.x"]
    assert "# 0 of the 1 sampled documents are indexed.\n" in printed([{"": 1}])
