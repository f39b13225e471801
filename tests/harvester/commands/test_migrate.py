from datetime import date
from decimal import Decimal

from tests.harvester.support import once, write


async def test_a_new_column_waits_for_migrate(harvester, db, sshd):
    write(sshd.root / "app.log", ["a=1 b=2"])
    follower = harvester(db, format="logfmt", columns={"a": "int"})
    await once(follower)
    write(sshd.root / "app.log", ["a=3 b=4"])
    follower.settings["columns"] = {"a": "int", "b": "int"}
    [statement] = (await follower.run("migrate", "--dry-run")).stdout.splitlines()
    assert statement.startswith("ALTER TABLE ")
    for command in ("check", "run"):
        result = await follower.run(command)
        assert (result.code, f"which does this: {statement}\n" in result.output) == (1, True)
    done = await follower.run("migrate", sources=None)
    assert (done.stdout, done.stderr) == (f"{statement}\n", f"added b to {db.table}\n")
    await once(follower)
    assert [(row["a"], row["b"]) for row in await db.rows(order_by="a")] == [(1, None), (3, 4)]
    assert (await follower.run("migrate")).stderr == f"{db.table} fits\n"


async def test_no_column_is_retyped(harvester, db):
    follower = harvester(db, format="logfmt", columns={"a": "int"})
    await once(follower)
    result = await follower.run("migrate", columns={"a": "timestamp", "b": "int"})
    assert (result.code, "b" in await db.columns()) == (1, False)
    assert result.stderr == (
        f"error: the table {db.table} needs more than new columns: "
        "its column a is bigint, which cannot hold timestamp\n"
    )


async def test_csv_takes_dates_and_exact_numbers_from_the_table(harvester, pg, sshd):
    await pg.execute(f"CREATE TABLE {pg.table} (day date, amount numeric)")
    write(sshd.root / "a.csv", ["day,amount", "2024-03-01,12345678901234567890.01"])
    follower = harvester(pg, format="csv")
    assert (await follower.run("migrate")).code == 0
    await once(follower)
    [row] = await pg.rows()
    assert (row["day"], row["amount"]) == (date(2024, 3, 1), Decimal("12345678901234567890.01"))


async def test_a_strangers_table_is_not_made_into_a_ledger(harvester, db):
    await db.execute(f"CREATE TABLE {db.table}_files (name text)")
    result = await harvester(db).run("run")
    why = f"error: the table {db.table}_files is no ledger: rename it, or change TABLE"
    assert (result.code, result.stderr.splitlines()[-1]) == (1, why)
    assert list(await db.columns(f"{db.table}_files")) == ["name"]
