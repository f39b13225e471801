"""Connections to whichever of the hosts in `DB_URL` takes writes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote

import asyncpg

from headrace.errors import TryAgain, describe
from headrace.runtime.flow import Turns
from headrace.settings import Address
from headrace.sql.commits import CommitInDoubt
from headrace.sql.crate.dialect import Crate
from headrace.sql.postgres.dialect import Postgres
from headrace.sql.session import Session
from headrace.sql.settings import SERVER_SETTINGS, DatabaseEndpoint


class Pool:
    """Connections are opened on demand, and one is dropped after any error.

    Not asyncpg's pool: that resets a connection with statements that CrateDB lacks, and waits
    on a stalled link to take one back. Nor its list of hosts: one silent host would use up the
    time of all, and CrateDB cannot answer its question about a standby.
    """

    def __init__(self, endpoint: DatabaseEndpoint) -> None:
        self._endpoint = endpoint
        self.turns = Turns(1)  # for all the routes that share the pool
        self._tls = endpoint.tls()
        self._addresses = list(endpoint.addresses)
        self._idle: list[Session] = []
        # After each new connection, another server may be answering, with an older state.
        self.connects = 0

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Session]:
        """A session that only reads is given if no host takes writes, unless the URL forbids it."""
        async with self.turns.turn():
            session = await self._take()
            try:
                yield session
            except BaseException as error:
                session.connection.terminate()
                if isinstance(error, OSError | CommitInDoubt | asyncpg.ReadOnlySQLTransactionError):
                    self.close()  # the others lead to the same server
                raise
            if session.read_only:  # so that the next try looks for the primary again
                session.connection.terminate()
            else:
                session.last_commit = None
                self._idle.append(session)

    async def _take(self) -> Session:
        self._idle = [each for each in self._idle if not each.connection.is_closed()]
        if self._idle:
            return self._idle.pop()
        session = await self._find_host()
        self.connects += 1
        return session

    def close(self) -> None:
        """Drop the idle connections. The pool can still be used."""
        while self._idle:
            self._idle.pop().connection.terminate()

    async def _find_host(self) -> Session:
        problems, readable = [], []
        for address in list(self._addresses):
            try:
                session = await self._connect(address)
            except (TryAgain, OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
                if len(self._addresses) == 1 and not isinstance(error, ConnectionError):
                    raise  # `check` has a remedy for each kind
                problems.append(f"cannot reach {address}: {describe(error)}")
                continue
            if not session.read_only:
                # Stay with it: a former primary that comes back would take writes as well.
                self._addresses.sort(key=lambda each: each is not address)
                return session
            session.connection.terminate()
            readable.append(address)
            problems.append(f"{address} {session.read_only}, and takes no writes")
        if not readable or self._endpoint.needs_primary:
            raise TryAgain("; ".join(problems))
        session = await self._connect(readable[0])
        session.read_only = session.read_only and "; ".join(problems)
        return session

    async def _connect(self, address: Address) -> Session:
        async with asyncio.timeout(self._endpoint.connect_timeout):
            connection = await self._log_in(address)
            announced = connection.get_settings()
            dialect = Crate() if hasattr(announced, Crate.version_setting) else Postgres()
            session = Session(connection, dialect, self._endpoint.timeout, _path(address))
            try:
                await dialect.greet(session)
            except BaseException:
                connection.terminate()
                raise
        return session

    async def _log_in(self, address: Address) -> "asyncpg.Connection[Any]":
        user, password = self._endpoint.credentials
        given = {key: value for key, value in address.query.items() if key in SERVER_SETTINGS}
        options: dict[str, Any] = {"ssl": self._tls}
        try:
            connection: asyncpg.Connection[Any] = await asyncpg.connect(
                host=address.host,
                port=address.port,
                user=user,
                password=password or "",  # one from ~/.pgpass would escape the TLS rule
                database=_path(address) or None,
                statement_cache_size=0,  # a cached plan outlives a table that is made anew
                server_settings={"application_name": "headrace"} | given,
                **options,
            )
        except ConnectionError as error:
            if self._endpoint.guards_password and "rejected SSL" in str(error):
                raise TryAgain(
                    f"{address} offers no TLS, so the password was not sent: turn TLS on there, "
                    "or add ?sslmode=disable to DB_URL on a network that you trust"
                ) from None
            raise
        return connection


def _path(address: Address) -> str:
    return unquote(address.path.strip("/"))
