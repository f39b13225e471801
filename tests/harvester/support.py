import json
from collections import Counter

from headrace_sandbox.traffic import logs
from tests.support import eventually

REGEX = {"format": "regex", "pattern": logs.PATTERN, "columns": logs.COLUMNS}


def numbered(first, count, word="line"):
    return [f"{word} {number:06} of the log" for number in range(first, first + count)]


def write(path, lines):
    logs.append(path, (f"{line}\n".encode() for line in lines))
    return lines


def toml(routes):
    """A routes file, from the keys of each route."""
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for name, keys in routes.items()
    )


def summaries(result):
    """The lines with which a command ends, less their seconds."""
    return sorted(line.rpartition(" in ")[0] for line in result.stdout.splitlines())


async def once(harvester, **settings):
    result = await harvester.run("run", "--once", **settings)
    assert result.code == 0, result.output
    return result


async def messages(db):
    return sorted(row["message"] for row in await db.rows())


async def assert_exact(db, lines):
    found, wanted = Counter(await messages(db)), Counter(lines)
    assert (list(wanted - found)[:5], list(found - wanted)[:5]) == ([], []), "(lost, doubled)"
    assert await db.count(f"{db.table}_rejects") == 0


async def assert_sequence(db, count):
    await db.refresh()
    [row] = await db.fetch(f"SELECT count(*) AS n, count(DISTINCT seq) AS d FROM {db.table}")
    assert (row["n"], row["d"]) == (count, count)


async def more_polls(harvester, sshd, count):
    def polls():
        name = "headrace_request_duration_seconds_count"
        return harvester.metric(name, backend=f"sftp:127.0.0.1:{sshd.port}")

    wanted = await polls() + count
    await eventually(polls, lambda done: done >= wanted)
