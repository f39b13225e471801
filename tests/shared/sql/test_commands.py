"""`replay`, apart from what each daemon makes of a reject."""

from headrace.sql.commands import replay
from headrace.sql.rejects import Reject, Rejects
from headrace.sql.schema import TableName
from headrace.sql.storing import TakesNoRows


async def one_reject(table):
    rejects = Rejects(table.table.spec.name)
    reject = Reject("1", "here", "bad_value", "why", b"x", 1)
    async with table.database:
        await table.database.call(lambda session: rejects.add(session, [reject]))
    return rejects


async def test_a_page_that_stays_leaves_none_of_its_rows_in_the_table(pg, sink):
    await pg.execute(f"CREATE TABLE {pg.table} (n bigint)")
    table = sink(pg, {"n": "int"})
    rejects = await one_reject(table)

    async def load(session, page):
        await table.table.store(session, table.table.encode(session, [["1"]]))
        raise TakesNoRows("the second part fails")

    async with table.database:
        await replay(table.run, table.database, rejects, load)
    assert (await pg.count(), await pg.count(f"{pg.table}_rejects")) == (0, 1)


async def test_a_dry_run_needs_only_the_right_to_read(pg, postgres, sink, name):
    await one_reject(sink(pg, {}))
    reader, seen = sink(pg, {}, url=postgres.add_role(name, "sesame")), []
    await pg.execute(f"GRANT SELECT ON {pg.table}_rejects TO {name}")

    async def load(session, page):
        seen.extend(each.id for each in page)
        return {}

    async with reader.database:
        rejects = Rejects(TableName.parse(pg.table))
        await replay(reader.run, reader.database, rejects, load, dry_run=True)
    assert seen == ["1"]
