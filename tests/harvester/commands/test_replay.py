from tests.harvester.support import once, summaries, write


async def test_a_dry_run_writes_nothing_and_a_reason_chooses(harvester, db, sshd):
    write(sshd.root / "app.log", ["n=1", "n=2.5", "n=x", "m=3"])
    follower = harvester(db, format="regex", pattern="n=(?<n>.*)", columns={"n": "int"})
    await once(follower)
    follower.settings["pattern"] = r"=(?<n>\w)"

    async def everything():
        tables = (db.table + suffix for suffix in ("", "_rejects", "_files"))
        return [sorted(map(repr, await db.rows(each))) for each in tables]

    before = await everything()
    assert summaries(await follower.run("replay", "--dry-run")) == [
        "3 received, 2 would be written, 1 rejected (bad_value 1), 0 skipped"
    ]
    assert await everything() == before
    assert summaries(await follower.run("replay", "--reason", "no_match")) == [
        "1 received, 1 written, 0 rejected, 0 skipped"
    ]
    assert sorted(row["n"] for row in await db.rows()) == [1, 3]
    [entry] = await db.rows(f"{db.table}_files")
    assert (entry["row_count"], entry["reject_count"]) == (2, 2)
