"""The harvesters' routes: a live log of one name on each host, and files that look alike.

The routes of one process have a folder each on the same hosts, and so share their connections.
"""

import asyncio
import json
import random
import re
import shutil
from functools import partial
from typing import NamedTuple

from headrace_sandbox.servers import Sshd
from headrace_sandbox.traffic import logs
from tests.chaos import lookalikes
from tests.chaos.containerlog import ContainerLog
from tests.chaos.logfile import RECORD_START, LogFile
from tests.chaos.oracle import compare, until_exact
from tests.chaos.schedule import Fault

RATE = 20  # records a second on each host
_ROTATED = re.compile(rf"(?<={re.escape(logs.NAME)})[.-][0-9]+(\.gz|\.zst)?$")


class Host(NamedTuple):
    glob: str
    banner: bool
    has_look_alikes: bool = False


class HarvesterRoute:
    """Records of one line. The second host's glob matches no rotated copy."""

    HOSTS = (Host(f"{logs.NAME}*", banner=True, has_look_alikes=True), Host(logs.NAME, False))
    HAS_TRACES = False
    LOG = LogFile

    def __init__(self, site, name):
        markers, harvester = (b"order.price", b"core dumped"), site.patient(name, "harvester")
        self._name = name
        self._db, settings = site.table(harvester, *markers, may_lose_commits=True)
        self._logs, self._look_alikes, self._roots = {}, {}, {}
        sources, known_hosts, key = [], "", None
        for number, host in enumerate(self.HOSTS, 1):
            server, link = _reach(site, f"host {number} of {harvester.name}", key)
            key, root, where = server.client_key, server.root / name, f"{name} on host {number}"
            root.mkdir()
            known_hosts += server.known_hosts_at(link.port)
            address, globs = f"127.0.0.1:{link.port}", [host.glob]
            chance = random.Random(f"{site.options.seed}/{where}")
            log = self.LOG(root / logs.NAME, chance, banner=host.banner, traces=self.HAS_TRACES)
            site.cleanup.callback(log.close)
            site.faults += _faults(f"log of {where}", log)
            self._logs[address], self._roots[f"{name}-{link.port}"] = log, root
            if host.has_look_alikes:
                self._look_alikes[address] = lookalikes.LookAlikes(root)
                site.faults += self._look_alikes[address].faults(f"files of {where}")
                globs += lookalikes.GLOBS
            sources += [link.url_for(server.source(f"{name}/{glob}")) for glob in globs]
        if self.HAS_TRACES:
            settings["record_start"] = RECORD_START
        if self.LOG is ContainerLog:
            settings["unwrap"] = "docker"
        harvester.add_route(
            name,
            sources=" ".join(sources),
            ssh_key_file=str(key),
            ssh_known_hosts=known_hosts,
            ssh_timeout="5s",
            format="regex",
            pattern=logs.PATTERN,
            columns=logs.COLUMNS,
            poll_interval="500ms",
            quiet_period="1s",
            **settings,
        )
        # Copies outside the glob are followed only from the time that their log is tracked.
        site.warm_ups.append(lambda: until_exact(self))
        site.keepers.append(self._keep)

    async def flow(self, stop):
        async def keep_writing(log):
            while not stop.is_set():
                await asyncio.sleep(1 / RATE)
                async with log.writing:
                    log.write()

        await asyncio.gather(*map(keep_writing, self._logs.values()))

    async def audit(self):
        files = [*self._logs.items(), *self._look_alikes.items()]
        written = [((host, *key), value) for host, each in files for key, value in each.rows]
        rows = [
            (
                (row["source_host"], _log_of(row), row["seq"], row["source_offset"]),
                (row["timestamp"], row["duration_ms"], row["detail"]),
            )
            for row in await self._db.rows()
        ]
        bad = [((host, text), None) for host, log in self._logs.items() for text in log.rejects]
        rejects = [
            ((row["source_host"], row["payload"].removesuffix("\n")), None)
            for row in await self._db.rows(f"{self._db.table}_rejects")
        ]
        return [
            compare(f"{self._name} rows", written, rows),
            compare(f"{self._name} rejects", bad, rejects),
        ]

    async def _keep(self, folder):
        for suffix in ("", "_files"):
            rows = await self._db.rows(f"{self._db.table}{suffix}")
            lines = (f"{json.dumps(row, default=str)}\n" for row in rows)
            (folder / f"{self._name}{suffix}.jsonl").write_text("".join(lines))
        for name, root in self._roots.items():
            shutil.copytree(root, folder / name, dirs_exist_ok=True)


class TracesRoute(HarvesterRoute):
    """Records of several lines, so that the last of each file is always provisional."""

    HOSTS = (Host(logs.NAME, banner=True), Host(f"{logs.NAME}*", banner=False))
    HAS_TRACES = True


class ContainersRoute(TracesRoute):
    """The same records as Docker wraps them."""

    HOSTS = (Host(logs.NAME, banner=False), Host(f"{logs.NAME}*", banner=False))
    LOG = ContainerLog


def _reach(site, name, key):
    server = site.shared(name, lambda: site.serve(name, Sshd(client_key=key)))
    return server, site.link(f"link to {name}", server.url)


def _log_of(row):
    """A row has the name that its file had when it was read, which rotation may have given it."""
    return _ROTATED.sub("", row["source_path"])


def _faults(name, log):
    kinds = {
        "log left at half a line": log.half_a_line,
        "rotation by rename": log.rename,
        "rotation by rename and gzip": partial(log.rename_and_compress, "gzip"),
        "rotation by rename and zstd": partial(log.rename_and_compress, "zstd"),
        "rotation by copy and truncate": log.copy_and_truncate,
        "rotation by copy, truncate and gzip": log.copy_truncate_and_gzip,
    }
    if isinstance(log, ContainerLog):
        kinds["rotation between the parts of a line"] = log.rotate_between_parts
    else:
        kinds["rotation by date suffix"] = log.date_suffix
    return [Fault(kind, name, inject) for kind, inject in kinds.items()]
