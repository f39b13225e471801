"""A host's one connection, which all routes with the same login share.

They share its one SFTP session too, since a server limits the sessions of a connection: OpenSSH
to `MaxSessions`, which is 10. Requests carry numbers, so those of several routes mix freely.
"""

import asyncio
import time
from contextlib import ExitStack

from headrace.runtime.lifecycle import Process
from headrace.runtime.series import current_route
from headrace_harvester.hosts.sources import Host
from headrace_harvester.sftp.login import HostAway, Refused
from headrace_harvester.sftp.sftp import Sftp, start_session

PAUSE_AFTER_REFUSAL = 15.0  # quick retries of a wrong password get an address banned


class Link:
    def __init__(self, host: Host) -> None:
        self.timeouts: dict[str, float] = {}  # of each route that uses it
        self._host = host
        self._connecting = asyncio.Lock()
        self._cleanup = ExitStack()
        self._sftp: Sftp | None = None
        self._failure = HostAway()
        self._failure_holds_until = 0.0

    async def sftp(self) -> Sftp:
        """It waits for a login if there is no session, or raises `HostAway`. Ask at each poll.

        A login that fails answers all who waited for it, or each route would make a try.
        """
        asked_at = time.monotonic()
        async with self._connecting:
            if not self._sftp or self._sftp.is_broken:
                if asked_at < self._failure_holds_until:
                    raise type(self._failure)(str(self._failure))
                self._sftp = await self._log_in()
            self._sftp.is_shared = len(self.timeouts) > 1
            return self._sftp

    async def _log_in(self) -> Sftp:
        self.close()
        try:
            return await start_session(self._host, max(self.timeouts.values()), self._cleanup)
        except HostAway as error:
            self.close()
            pause = PAUSE_AFTER_REFUSAL if isinstance(error, Refused) else 0
            self._failure, self._failure_holds_until = error, time.monotonic() + pause
            raise

    def close(self) -> None:
        self._sftp = None
        self._cleanup.close()


def link_to(host: Host, timeout: float, process: Process) -> Link:
    """It lasts as long as the process, and waits as long as its most patient route."""

    def make() -> Link:
        process.cleanup.callback((link := Link(host)).close)
        return link

    link = process.shared((Link, host.login), make)
    link.timeouts[current_route()] = timeout
    return link
