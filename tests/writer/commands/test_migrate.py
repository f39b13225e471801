"""The mapping gains a column."""

BEFORE, AFTER = {"n": "int"}, {"n": "int", "note": "text"}


async def test_migrate_adds_the_column_that_check_and_run_ask_for(db, writer_for):
    writer = await writer_for(db, columns=BEFORE).up()
    await writer.terminate()
    await writer.send({"n": 1, "note": "kept"})
    writer.settings["columns"] = AFTER
    dry = await writer.run("migrate", "--dry-run")
    [statement] = dry.stdout.splitlines()
    assert statement.startswith("ALTER TABLE ")
    assert dry.stderr == f"would add note to {db.table}\n"
    for result in (await writer.run("check"), await writer.run("run")):
        assert result.code == 1
        assert f"Run `migrate`, which does this: {statement}\n" in result.output
    assert "note" not in await db.columns()

    assert (await writer.run("migrate")).stdout == dry.stdout
    assert (await writer.run("run", "--once")).code == 0
    assert [(row["n"], row["note"]) for row in await db.rows()] == [(1, "kept")]
    again = await writer.run("migrate")
    assert (again.code, again.output) == (0, f"{db.table} fits\n")


async def test_migrate_changes_nothing_if_a_type_differs_too(db, writer_for):
    await db.execute(f"CREATE TABLE {db.table} (n boolean)")
    result = await writer_for(db, columns=AFTER).run("migrate")
    assert result.stderr.startswith(f"error: the table {db.table} needs more than new columns: ")
    assert (result.code, list(await db.columns())) == (1, ["n"])
