"""Binary COPY stores what text COPY does."""

import random

import pytest

from headrace.sql.postgres.copy_binary import CopyBinary

COLUMNS = {
    "id": "int",
    "word": "text",
    "number": "float",
    "flag": "bool",
    "at": "timestamp",
    "document": "json",
    "counts": "int[]",
    "levels": "float[]",
}
VALUES = [
    ["", "größe 🙂", "\\N\t\n"],
    [0.1 + 0.2, -0.0, 5e-324, 2**63 - 1, "1.10"],
    [True, "off"],
    ["0001-01-01T00:00:00Z", "1999-12-31T23:59:59.999999Z", "2022-10-25T11:34:20.823+02:00"],
    [{"a": [1, None]}, 10**30, "ON"],
    [[-(2**63), 2**63 - 1], [0, 1], [], [None], ["7", 8.0, 9]],
    [[1e-7, 3], [227.77123456789012, -1e300], [], [1.5, None], ["2.5"]],
]


@pytest.mark.parametrize("is_even", [True, False])
async def test_both_forms_give_the_same_rows_and_know_them_again(pg, sink, is_even):
    chance = random.Random(0)
    choices = [each[:2] if is_even else [*each, None] for each in VALUES]
    rows = [(number, *map(chance.choice, choices)) for number in range(200)]
    as_text = f"{pg.table}_text"
    await sink(pg, COLUMNS, table=as_text, key=("id",)).store(rows)
    assert (await sink(pg, COLUMNS, key=("id",), form=CopyBinary).store(rows)).inserted == 200
    spelt = "SELECT t::text FROM {} t ORDER BY id"
    assert await pg.fetch(spelt.format(pg.table)) == await pg.fetch(spelt.format(as_text))
    again = await sink(pg, COLUMNS, table=as_text, form=CopyBinary).store(rows)
    assert (again.inserted, again.refused) == (0, {})


@pytest.mark.parametrize("seed", range(20))
async def test_columns_of_one_size_may_stand_anywhere_among_the_others(pg, sink, seed):
    chance = random.Random(seed)
    choices = [chance.sample([*each, None], chance.randint(1, 2)) for each in VALUES]
    rows = [(number, *map(chance.choice, choices)) for number in range(10)]
    as_text = f"{pg.table}_text"
    await sink(pg, COLUMNS, table=as_text).store(rows)
    assert (await sink(pg, COLUMNS, form=CopyBinary).store(rows)).inserted == 10
    spelt = "SELECT t::text FROM {} t ORDER BY id"
    assert await pg.fetch(spelt.format(pg.table)) == await pg.fetch(spelt.format(as_text))


async def test_texts_of_one_length_may_differ_in_bytes(pg, sink):
    table = sink(pg, {"word": "text", "levels": "float[]"}, form=CopyBinary)
    await table.store([("ab", [0.5]), ("äb", [1.5])])
    assert [row["word"] for row in await pg.rows(order_by="levels")] == ["ab", "äb"]


async def test_a_column_that_is_altered_meanwhile_gets_the_same_number(pg, sink):
    table = sink(pg, {"id": "int", "levels": "float[]"}, form=CopyBinary)
    await table.store([(1, [0.5])])
    await pg.execute(f"ALTER TABLE {pg.table} ALTER id TYPE double precision")
    await table.store([(2, [0.5])])
    assert [row["id"] for row in await pg.rows(order_by="id")] == [1, 2]
