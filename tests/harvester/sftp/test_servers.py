"""One promise on every SFTP server: each line is one row. Only the commands are driven."""

import gzip
import os
import shutil
from collections import Counter

import pytest

from headrace_sandbox.traffic import logs
from tests.support import eventually


class Host:
    """Programs that number their lines, and the table that should hold each one once."""

    def __init__(self, server, db):
        self.root, self._db = server.root, db
        self._expected = Counter()

    def write(self, name, count):
        first = self._expected.total()
        lines = [f"line {number:07} of the log" for number in range(first, first + count)]
        self._expected.update(lines)
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        logs.append(path, (f"{line}\n".encode() for line in lines))
        return path

    async def assert_stored(self, *harvesters):
        """Wait for every row, then stop the harvesters, so that no late copy escapes the count."""
        await eventually(self._missing, 0, interval=0.2)
        for harvester in harvesters:
            assert (await harvester.terminate()).code == 0
        doubled = await self._stored() - self._expected
        rows = [row for row in await self._db.rows() if row["message"] in doubled]
        assert Counter((row["source_path"], row["source_file"]) for row in rows) == {}
        assert await self._db.count(f"{self._db.table}_rejects") == 0

    async def load(self, harvester):
        """One `run --once` must be enough."""
        result = await harvester.run("run", "--once")
        assert result.code == 0
        assert await self._missing() == 0
        await self.assert_stored()

    async def _missing(self):
        return (self._expected - await self._stored()).total()

    async def _stored(self):
        return Counter(row["message"] for row in await self._db.rows())


@pytest.fixture
def host(sftp_server, pg):
    return Host(sftp_server, pg)


@pytest.fixture
def new_harvester(daemon, sftp_server, pg):
    usual = {
        "ssh_key_file": sftp_server.client_key,
        "ssh_known_hosts": sftp_server.known_hosts,
        "db_url": pg.url,
        "table": pg.table,
        "poll_interval": "100ms",
        "workers": 1,
    }

    def create(glob="*", **settings):
        return daemon("harvester", **usual | {"sources": sftp_server.source(glob)} | settings)

    return create


def by_number(log, _turn):
    logs.rotate(log)


def by_date(log, turn):
    log.rename(f"{log}-2024030{turn + 1}")


def by_date_and_gzip(log, turn):
    logs.compress(log.rename(f"{log}-2024030{turn + 1}"))


def by_copy_and_truncate(log, turn):
    shutil.copy(log, f"{log}-2024030{turn + 1}")
    os.truncate(log, 0)


ROTATIONS = [by_number, by_date, by_date_and_gzip, by_copy_and_truncate]


async def test_a_growing_log_is_followed(new_harvester, host, size):
    host.write("app.log", size(50_000, 1_000_000))
    harvester = await new_harvester().start()
    for count in (1, 3000, 10):
        await host.assert_stored()
        host.write("app.log", count)
    await host.assert_stored(harvester)


@pytest.mark.parametrize("rotate", ROTATIONS)
async def test_rotation_under_a_running_harvester(new_harvester, host, rotate):
    host.write("app.log", 500)
    harvester = await new_harvester("app.log*").start()
    # The new log is first shorter than the old one, and then longer.
    for turn, count in enumerate((200, 2000)):
        await host.assert_stored()
        rotate(host.write("app.log", 100), turn)
        host.write("app.log", count)
    await host.assert_stored(harvester)


@pytest.mark.parametrize("rotate", ROTATIONS)
async def test_two_rotations_out_of_the_glob_between_runs(new_harvester, host, sftp_server, rotate):
    harvester = new_harvester("app.log")
    host.write("app.log", 500)
    await host.load(harvester)
    for turn in range(2):
        rotate(host.write("app.log", 100), turn)
    host.write("app.log", 700)
    sftp_server.forget_listings()
    await host.load(harvester)


async def test_gzip_files_load_once(new_harvester, host, size):
    logs.compress(host.write("large.log", size(100_000, 1_000_000)))
    parts = [host.write(f"part{number}", 300) for number in range(2)]
    members = [gzip.compress(part.read_bytes()) for part in parts]
    (host.root / "joined.log.gz").write_bytes(b"".join(members))
    harvester = new_harvester("*.gz")
    await host.load(harvester)
    await host.load(harvester)


async def test_kills_under_way_lose_and_double_nothing(new_harvester, host, pg, size):
    harvester = new_harvester(batch_size=500)
    for _ in range(size(3, 8)):
        before = await pg.count()
        host.write("app.log", 20_000)
        await harvester.start()
        await eventually(pg.count, lambda now, before=before: now > before, interval=0.005)
        await harvester.kill()
    await harvester.start()
    await host.assert_stored(harvester)


async def test_a_server_restart_loses_and_doubles_nothing(new_harvester, host, sftp_server, pg):
    host.write("app.log", 50_000)
    harvester = await new_harvester(batch_size=500).start()
    await eventually(pg.count, interval=0.005)
    sftp_server.kill()
    host.write("app.log", 100)
    sftp_server.start()
    await host.assert_stored(harvester)


async def test_odd_names_load_under_their_own_path(new_harvester, host, sftp_server, pg):
    names = ["two words", "Köln 日本", 'it\'s "quoted"', "[a]*?", "100%_$x", "-rf", "a\\b", "a;b#c"]
    for name in names:
        host.write(f"in here/{name}.log", 10)
    (host.root / "in here/empty.log").touch()
    (host.root / "in here/folder.log").mkdir()

    await host.load(new_harvester("*/*.log"))

    paths = Counter(row["source_path"] for row in await pg.rows())
    assert paths == {f"{sftp_server.remote_root}/in here/{name}.log": 10 for name in names}


async def test_links_add_no_rows(new_harvester, host, sftp_server):
    (host.root / "current").symlink_to(host.write("app.log", 500))
    (host.root / "dangling").symlink_to("nothing")
    (host.root / "loop").symlink_to("loop")
    if sftp_server.shows_links:
        (host.root / "outside").symlink_to(host.write("elsewhere/other.log", 200))
    harvester = new_harvester()
    await host.load(harvester)

    host.write("app.log", 100)
    sftp_server.forget_listings()
    await host.load(harvester)
