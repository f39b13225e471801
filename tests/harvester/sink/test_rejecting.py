from base64 import b64decode

from headrace_harvester.sink import budget
from tests.harvester.support import harvest_here, settings_for


async def test_rejects_of_many_batches_keep_their_own_bytes_and_offsets(db, sshd, monkeypatch):
    """Batches after the first are made ready while they wait for their turn."""
    monkeypatch.setattr(budget, "BATCH_WEIGHT", 2**17)
    kinds = [b"ok %d", b"no %d", b"no \xff %d", b"no \t\\ %d"]
    lines = [(kinds[n % 4] % n).ljust(400, b".") for n in range(4000)]
    (sshd.root / "app.log").write_bytes(b"\n".join(lines))  # the last is provisional
    settings = {"table": db.table, "format": "regex", "pattern": r"^ok (?<n>\d+)", "workers": "1"}
    await harvest_here(settings_for([sshd], db.url, **settings))
    rejects = await db.rows(f"{db.table}_rejects", order_by="source_offset")
    numbers = [n for n in range(len(lines)) if n % 4]
    assert await db.count() == 1000
    assert [each["source_offset"] for each in rejects] == [n * 401 for n in numbers]
    for n, each in zip(numbers, rejects, strict=True):
        if n % 4 == 2:
            assert (each["reason"], b64decode(each["payload"])) == ("bad_encoding", lines[n])
        else:
            assert (each["reason"], each["payload"]) == ("no_match", lines[n].decode())
