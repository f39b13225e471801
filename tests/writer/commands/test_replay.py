"""A reject is the only copy of its message."""

from tests.support import eventually

TEXTS = {"temperature": "text", "humidity": "text"}


def with_typo(column, path):
    return TEXTS | {column: {"type": "text", "from": path}}


async def test_a_reject_stays_unless_its_row_would_have_its_values(db, writer_for, name):
    rejects = f"{db.table}_rejects"
    required = {
        "temperature": "text",
        "humidity": "text",
        "n": {"type": "int", "from": "temperature"},
    }
    writer = await writer_for(db, columns=required).up()
    await writer.send({"temperature": "warm", "humidity": "48"}, topic="ours")
    await writer.send({"temperature": "cold", "humidity": "12"}, topic="theirs")
    await eventually(lambda: db.count(rejects), 2)
    await writer.terminate()
    before = await db.rows(rejects, order_by="id")
    for columns in (
        with_typo("temperature", "temprature"),
        with_typo("humidity", "data.humidity"),
        {"temperature": {"type": "text", "from": "x"}},
        TEXTS | {"n": {"type": "int", "from": "x"}},
    ):
        result = await writer.run("replay", columns=columns)
        assert result.stdout.startswith("2 received, 0 written, 2 rejected (bad_value 2)")
        assert "these rejects stay as they are" in result.stderr
    assert (await db.count(), await db.rows(rejects, order_by="id")) == (0, before)

    await writer.run("replay", columns=TEXTS, mqtt_topics=f"{name}/ours", mqtt_url=None)
    assert [row["temperature"] for row in await db.rows()] == ["warm"]
    assert [row["topic"] for row in await db.rows(rejects)] == [f"{name}/theirs"]
    await writer.run("replay", columns=TEXTS, mqtt_topics=None)
    assert (await db.count(), await db.count(rejects)) == (2, 0)


async def test_a_dry_run_writes_nothing_and_a_reason_picks_the_rejects(db, writer_for):
    rejects, strict = f"{db.table}_rejects", {"type": "int", "from": "s", "required": True}
    writer = await writer_for(db, columns={"s": "text", "n": strict}).up()
    await writer.send({"s": "one"}, {"s": None}, b"not json")
    await eventually(lambda: db.count(rejects), 3)
    await writer.terminate()
    before = await db.rows(rejects, order_by="id")
    writer.settings["columns"] = {"s": "text"}
    dry = await writer.run("replay", "--dry-run")
    assert dry.stdout.startswith("3 received, 2 would be written, 1 rejected (not_json 1)")
    assert (await db.count(), await db.rows(rejects, order_by="id")) == (0, before)

    chosen = await writer.run("replay", "--reason", "bad_value")
    assert chosen.stdout.startswith("1 received, 1 written, 0 rejected")
    assert [row["s"] for row in await db.rows()] == ["one"]
    reasons = [row["reason"] for row in await db.rows(rejects, order_by="reason")]
    assert reasons == ["missing_value", "not_json"]


async def test_a_table_with_no_key_gets_the_rest_of_a_partly_refused_message_once(db, writer_for):
    rejects, tags = f"{db.table}_rejects", "object(ignored)" if db.is_crate else "jsonb"
    await db.execute(
        f'CREATE TABLE {db.table} ("timestamp" timestamptz, source text, metric text, tags {tags}, '
        "value float8 CONSTRAINT low CHECK (value IS NULL OR value < 9), value_text text)"
    )
    writer = await writer_for(db, columns="readings").up()
    await writer.send({"a": 1, "b": 10, "c": "x", "d": "\0"})
    await eventually(lambda: db.count(rejects), 1)
    await writer.terminate()

    async def replayed():
        await writer.run("replay")
        return "".join(row["metric"] for row in await db.rows(order_by="metric"))

    nul = "d" * db.is_crate  # which PostgreSQL never takes, not even to look for it
    assert await replayed() == f"ac{nul}"
    await db.execute(f"ALTER TABLE {db.table} DROP CONSTRAINT low")
    assert await replayed() == f"abc{nul}"
    assert await db.count(rejects) == (not db.is_crate)
