import bz2
import gzip
import json
import lzma
import sys
from collections import Counter, namedtuple
from functools import partial

from headrace.runtime.lifecycle import Run
from headrace.settings import Environment
from headrace_harvester import pipeline
from headrace_harvester.settings import HarvesterSettings
from headrace_sandbox.traffic import logs
from tests.support import eventually

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Compression = namedtuple("Compression", "ending compress")
COMPRESSIONS = {
    "gzip": Compression(".gz", gzip.compress),
    "zstd": Compression(
        ".zst", partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1})
    ),
    "bzip2": Compression(".bz2", bz2.compress),
    "xz": Compression(".xz", partial(lzma.compress, preset=1)),
}
REGEX = {"format": "regex", "pattern": logs.PATTERN, "columns": logs.COLUMNS}


def numbered(first, count, word="line"):
    return [f"{word} {number:06} of the log" for number in range(first, first + count)]


def write(path, lines):
    logs.append(path, (f"{line}\n".encode() for line in lines))
    return lines


def settings_for(hosts, db_url="postgresql://unused/db", **more):
    given = {
        "sources": " ".join(host.source() for host in hosts),
        "ssh_key_file": str(hosts[0].client_key),
        "ssh_known_hosts": "".join(host.known_hosts for host in hosts),
        "db_url": db_url,
    }
    variables = {f"HARVESTER_{name.upper()}": value for name, value in (given | more).items()}
    return Environment(variables).load(HarvesterSettings)


async def harvest_here(settings):
    """In this process, where a test can change the code."""
    run = Run(once=True, retry_budget=60)
    async with run.process.cleanup:
        await pipeline.harvest(settings, run)


def toml(routes):
    """A routes file, from the keys of each route."""
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for name, keys in routes.items()
    )


def summaries(result):
    """The lines with which a command ends, less their seconds."""
    return sorted(line.rpartition(" in ")[0] for line in result.stdout.splitlines())


def all_written(count):
    return [f"{count:,} received, {count:,} written, 0 rejected, 0 skipped"]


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
