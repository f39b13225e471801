"""The connections to the database, and units of work that are retried as a whole."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar
from urllib.parse import unquote

import asyncpg

from headrace.errors import TryAgain, describe
from headrace.runtime.lifecycle import Run
from headrace.sql.session import Session
from headrace.sql.settings import SERVER_SETTINGS, DatabaseEndpoint

Result = TypeVar("Result")

CONNECT_DEADLINE = 10.0


class Database:
    """Connections are opened on demand, up to a limit, and dropped after any error.

    Not asyncpg's pool: that resets a connection with statements that CrateDB lacks, and waits
    on a stalled link to take one back.
    """

    def __init__(self, endpoint: DatabaseEndpoint, run: Run, connections: int = 1) -> None:
        self.backend = run.backend("database")
        self._endpoint = endpoint
        self._tls = endpoint.tls()
        self._slots = asyncio.Semaphore(connections)
        self._idle: list[Session] = []
        # After each new connection, another server may be answering, with an older state.
        self.connects = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().connection.terminate()

    async def call(self, work: Callable[[Session], Awaitable[Result]]) -> Result:
        """Do the work and commit it, starting over after any error but `Stop`.

        A commit whose reply is lost is tried again too, so the work must be safe to repeat.
        """

        async def attempt() -> Result:
            async with self.session() as session:
                return await work(session)

        return await self.backend.call(attempt, deadline=None)

    async def watch(self) -> None:
        """Keep `/readyz` true to the database while there is nothing to write."""

        async def probe() -> None:
            async with self.session() as session, asyncio.timeout(CONNECT_DEADLINE):
                await session.fetch("SELECT 1")

        await self.backend.watch(probe)

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """One try, with no retry."""
        async with self._slots:
            self._idle = [each for each in self._idle if not each.connection.is_closed()]
            session = self._idle.pop() if self._idle else await self._connect()
            try:
                if not session.is_crate:
                    await session.execute(_begin(session.timeout))
                yield session
                if not session.is_crate:
                    await _commit(session)
            except BaseException:
                session.connection.terminate()
                raise
            self._idle.append(session)

    async def _connect(self) -> Session:
        address, (user, password) = self._endpoint.address, self._endpoint.credentials
        name = unquote(address.path.strip("/"))
        given = {key: value for key, value in address.query.items() if key in SERVER_SETTINGS}
        options: dict[str, Any] = {"ssl": self._tls}
        try:
            connection = await asyncpg.connect(
                host=address.host,
                port=address.port,
                user=user,
                password=password
                or "",  # never one from ~/.pgpass, which would escape the TLS rule
                database=name or None,
                timeout=CONNECT_DEADLINE,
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
            raise TryAgain(f"cannot reach {address}: {describe(error)}") from None
        self.connects += 1
        return Session(connection, self._endpoint.timeout, name)


def _begin(timeout: float) -> str:
    # The time limits free our locks when the link stalls. Deferred constraints are checked at
    # once, so that the row at fault is known. A commit that is not on disk is no commit.
    return f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL statement_timeout = {timeout * 1000:.0f};
        SET LOCAL idle_in_transaction_session_timeout = {timeout * 1000:.0f};
        SET CONSTRAINTS ALL IMMEDIATE;
        SELECT set_config('synchronous_commit', 'local', true)
        WHERE current_setting('synchronous_commit') = 'off'
    """


async def _commit(session: Session) -> None:
    async with asyncio.timeout(session.timeout):
        status = await session.connection.execute("COMMIT")
    if status != "COMMIT":  # after an error that was caught, the server answers ROLLBACK
        raise TryAgain("the transaction was rolled back")
