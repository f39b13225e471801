from headrace.errors import SetAside
from headrace.rows import Column
from headrace.runtime.lifecycle import Run
from headrace.sql import commands, rejects
from headrace.sql.database import Database
from headrace.sql.rejects import Reject, Rejects
from headrace.sql.schema import TableName
from headrace.sql.settings import DatabaseEndpoint
from headrace.sql.storing import TakesNoRows

PAYLOADS = [b"", b"plain \xc3\xa9", b"\xff\xfe", b"a\0b", b"x" * 100_000]


async def filled(db):
    run = Run(once=True, retry_budget=2)
    database = Database(DatabaseEndpoint(url=db.url), run)
    table = Rejects(TableName.parse(db.table), [Column("place", "int")])
    records = [
        Reject(f"id{n}", "topic\0", "not_json", "why", payload, len(payload), {"place": n})
        for n, payload in enumerate(PAYLOADS)
    ]
    records.append(Reject("id9", "topic", "too_large", "why", b"start", 10**9, {"place": 9}))
    for _ in range(2):
        await database.call(lambda session: table.add(session, records))
    return run, database, table


async def test_rejects_are_kept_once_and_a_replay_gets_their_bytes(db, monkeypatch, capsys):
    monkeypatch.setattr(rejects, "PAGE_ROWS", 2)
    run, database, table = await filled(db)
    assert await db.count(f"{db.table}_rejects") == 6
    seen = {}

    async def load(session, page):
        seen.update({each.context["place"]: each.payload for each in page})
        return {at: SetAside("bad_value", "new") for at, e in enumerate(page) if e.id == "id2"}

    async with database:
        await commands.replay(run, database, table, load)
    assert seen == dict(enumerate(PAYLOADS))
    left = await db.rows(f"{db.table}_rejects", order_by="id")
    assert [(row["id"], row["reason"]) for row in left] == [
        ("id2", "bad_value"),
        ("id9", "too_large"),
    ]


async def test_the_list_has_counts_by_reason(db, capsys):
    run, _, table = await filled(db)
    await commands.show_rejects(DatabaseEndpoint(url=db.url), run, table, 5, "too_large", "json")
    await commands.show_rejects(DatabaseEndpoint(url=db.url), run, table, 2, None, "json")
    output = capsys.readouterr()
    assert "6 rejects: not_json 5, too_large 1" in output.err.splitlines()
    assert output.out.count('"rejected_at"') == 3
    assert '"payload":"start"' in output.out


async def test_a_replay_goes_past_a_page_of_which_the_table_takes_nothing(db, monkeypatch):
    monkeypatch.setattr(rejects, "PAGE_ROWS", 2)
    run, database, table = await filled(db)

    async def load(session, page):
        if page[0].id == "id0":
            raise TakesNoRows("a trigger drops them")
        return {}

    async with database:
        await commands.replay(run, database, table, load)
    left = await db.rows(f"{db.table}_rejects", order_by="id")
    assert [row["id"] for row in left] == ["id0", "id1", "id9"]


async def test_a_nul_in_its_context_does_not_keep_a_reject_out(pg):
    table = Rejects(TableName.parse(pg.table), [Column("topic", "text")])
    reject = Reject("id", "topic", "not_json", "why", b"", 0, {"topic": "a\0b"})
    database = Database(DatabaseEndpoint(url=pg.url), Run(once=True, retry_budget=2))
    async with database, database.session() as session:
        await table.add(session, [reject])
    assert [row["topic"] for row in await pg.rows(f"{pg.table}_rejects")] == ['escaped:"a\\u0000b"']


async def test_text_that_the_databases_encoding_lacks_comes_back_whole(postgres, name):
    postgres.sql(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    url = f"{postgres.url.rpartition('/')[0]}/{name}"
    table = Rejects(TableName.parse("t"), [Column("topic", "text")])
    texts = ["5 €", "5 £", 'escaped:"x"']
    records = [
        Reject(f"id{n}", text, "refused", text, text.encode(), 1, {"topic": text})
        for n, text in enumerate(texts)
    ]
    async with Database(DatabaseEndpoint(url=url), Run(once=True, retry_budget=0)) as database:
        await database.call(lambda session: table.add(session, records))
        await database.call(lambda s: table.restate(s, records[1], SetAside("bad_value", "€")))
        page = await database.call(lambda session: table.page(session, ""))
    assert [(each.payload.decode(), each.context["topic"]) for each in page] == [
        (text, text) for text in texts
    ]
    assert [each.origin for each in page] == ["5 \\u20ac", "5 £", texts[2]]


async def test_our_own_table_gains_a_column_by_itself(db, sink):
    name, database = TableName.parse(db.table), sink(db, {}).database
    async with database:
        await database.call(Rejects(name).table.open)
        await database.call(Rejects(name, [Column("topic", "text")]).table.open)
    assert list(await db.columns(f"{db.table}_rejects"))[-1] == "topic"
